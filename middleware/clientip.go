package middleware

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/weirkit/weir/internal/clientaddr"
)

// ClientIP is the client's address: "203.0.113.7", or for IPv6 its network, as
// in "2001:db8::/64", since one subscriber has all of that. Ports and zones are
// dropped, and an IPv4 address mapped into IPv6 counts as itself.
//
// With no arguments it is the address of the connection's peer, and forwarding
// headers, which anyone can write, are ignored. Behind proxies, list them as
// addresses, CIDR ranges, or "unix" for a peer on a Unix socket. When the peer is
// one of them, X-Forwarded-For is read from the right, and the first address
// that is not is the client. Gin's and echo's proxy settings play no part.
func ClientIP(trustedProxies ...string) Key {
	var trusted proxies
	for _, text := range trustedProxies {
		if !trusted.add(strings.TrimSpace(text)) {
			return invalidKey(`middleware.ClientIP has the proxy %q; it must be an address, a CIDR range such as 10.0.0.0/8, or "unix"`, text)
		}
	}
	return Key{&keySource{name: "the client's address", read: trusted.client}}
}

type proxies struct {
	ranges []netip.Prefix
	unix   bool
}

func (p *proxies) add(text string) bool {
	if text == "unix" {
		p.unix = true
		return true
	}
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	p.ranges = append(p.ranges, prefix)
	return err == nil && prefix.IsValid()
}

func (p *proxies) contains(addr netip.Addr) bool {
	return slices.ContainsFunc(p.ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

func (p *proxies) client(r *Request) (string, *Refusal) {
	addr, text := parseAddress(r.RemoteAddr)
	if p.contains(addr) || p.unix && onUnixSocket(r) {
		lines := r.Header["X-Forwarded-For"]
	hops:
		for _, line := range slices.Backward(lines) {
			for line != "" {
				comma := strings.LastIndexByte(line, ',')
				hop := strings.Trim(line[comma+1:], " \t")
				if line = line[:max(comma, 0)]; hop == "" {
					continue
				}
				if addr, text = parseAddress(hop); !addr.IsValid() {
					return "", badRequest("the X-Forwarded-For header has an entry that is not an IP address")
				}
				if !p.contains(addr) {
					break hops
				}
			}
		}
	}
	return addressKey(addr, text), nil
}

func onUnixSocket(r *Request) bool {
	_, ok := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	return ok
}

// parseAddress reads an address that may have brackets and a port. It also
// returns the address's own text, or the zero Addr if there is none.
func parseAddress(text string) (netip.Addr, string) {
	var port string
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		var closed bool
		if text, port, closed = strings.Cut(inner, "]"); !closed {
			return netip.Addr{}, ""
		}
	} else if colon := strings.IndexByte(text, ':'); colon >= 0 && strings.IndexByte(text[colon+1:], ':') < 0 {
		text, port = text[:colon], text[colon:]
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || port != "" && !isPort(port) {
		return netip.Addr{}, ""
	}
	if addr.Is4() {
		return addr, text
	}
	return addr.WithZone("").Unmap(), text
}

func isPort(text string) bool {
	for i := 1; i < len(text); i++ {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return len(text) > 1 && text[0] == ':'
}

func addressKey(addr netip.Addr, text string) string {
	switch {
	case !addr.IsValid():
		return ""
	case addr.Is4() && strings.IndexByte(text, ':') < 0: // netip accepts only one spelling of the dotted form
		return text
	}
	return clientaddr.Key(addr)
}
