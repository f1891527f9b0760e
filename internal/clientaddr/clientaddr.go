// Package clientaddr says which addresses count as one client, for a guard and
// for the replay of its access log alike.
package clientaddr

import "net/netip"

// Key returns an IPv4 address as itself, also if it is mapped into IPv6, and any
// other as its /64, since one subscriber has all of that. addr must be valid.
func Key(addr netip.Addr) string {
	if addr = addr.Unmap(); addr.Is4() {
		return addr.String()
	}
	// Behind a NAT64 gateway, all of IPv4 arrives from one /64.
	if b := addr.As16(); [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b} {
		return netip.AddrFrom4([4]byte(b[12:])).String()
	}
	var room [32]byte
	return string(netip.PrefixFrom(addr, 64).Masked().AppendTo(room[:0]))
}
