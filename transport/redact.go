package transport

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/weirkit/weir/internal/credential"
)

// redact takes a request's query string and credentials out of text that someone
// else wrote, which may quote them. Unlike the quota key, it errs toward too many.
func redact(text string, req *http.Request) string {
	// A shorter secret would match ordinary words and numbers.
	const shortest = 6
	secrets := credentials(nil, req)
	for name, values := range req.Header {
		if credential.RankOf(name) >= credential.Lookalike {
			secrets = append(secrets, values...)
		}
	}
	for name, values := range req.URL.Query() {
		if credential.RankOf(name) >= credential.Lookalike {
			secrets = append(secrets, values...)
		}
	}
	for _, secret := range secrets {
		if _, token, ok := strings.Cut(secret, " "); ok { // after a scheme such as Bearer
			secrets = append(secrets, token)
		}
	}
	// With no password, the user name is the key.
	if user, password, ok := req.BasicAuth(); ok {
		secrets = append(secrets, cmp.Or(password, user))
	}
	password, _ := req.URL.User.Password()
	secrets = append(secrets, cmp.Or(password, req.URL.User.Username()))
	for _, cookie := range req.Cookies() {
		secrets = append(secrets, cookie.Value)
	}
	if query := req.URL.RawQuery; query != "" {
		text, secrets = strings.ReplaceAll(text, "?"+query, ""), append(secrets, query)
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if len(secret) >= shortest {
			text = strings.NewReplacer(secret, "[redacted]", url.QueryEscape(secret), "[redacted]").Replace(text)
		}
	}
	return text
}

// withoutSecrets returns err, or one that matches it and has a safer text.
func withoutSecrets(err error, req *http.Request) error {
	if text := redact(err.Error(), req); text != err.Error() {
		return &redactedError{text, err}
	}
	return err
}

// A redactedError has no Unwrap, since some loggers print every error in a chain.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string        { return e.text }
func (e *redactedError) Is(target error) bool { return errors.Is(e.cause, target) }
func (e *redactedError) As(target any) bool   { return errors.As(e.cause, target) }

func (e *redactedError) Timeout() bool {
	cause, ok := errors.AsType[net.Error](e.cause)
	return ok && cause.Timeout()
}
