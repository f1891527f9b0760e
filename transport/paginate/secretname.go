package paginate

import (
	"slices"
	"strings"
	"unicode"
)

// surelySecret reports a name that can only be a credential's, whoever set it.
func surelySecret(name string) bool {
	name = squash(name)
	return slices.Contains([]string{"auth", "sig", "jwt", "pass", "pwd", "appid"}, name) || hasSuffix(name,
		"apikey", "appkey", "accesskey", "accesskeyid", "authkey", "secretkey", "privatekey", "subscriptionkey", "consumerkey",
		"apitoken", "accesstoken", "authtoken", "bearertoken", "privatetoken", "refreshtoken", "securitytoken", "sessiontoken",
		"secret", "password", "passwd", "signature", "credential", "credentials", "authorization", "cookie")
}

// maybeSecret reports a name that is taken for a credential's when the caller sets
// it. From a server, a "token" or a "key" is as likely to be a cursor. Fingerprints
// depend on the answer, so a change here makes saved resume points unusable.
func maybeSecret(name string) bool {
	if surelySecret(name) {
		return true
	}
	name = squash(name)
	positional := slices.ContainsFunc([]string{
		"page", "paging", "pagination", "next", "cursor", "continu", "skip", "start", "after", "last",
		"sync", "delta", "sort", "order", "partition", "project", "idempotency",
	}, func(word string) bool { return strings.Contains(name, word) })
	return !positional && hasSuffix(name, "key", "token", "auth", "session", "sessionid")
}

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// squash drops the case and punctuation of a name.
func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}
