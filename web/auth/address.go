package auth

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// clientAddress reads X-Forwarded-For from the right for as long as each hop is a trusted proxy.
// Whatever stands further left was written by the client.
func clientAddress(r *http.Request, trusted []netip.Prefix) string {
	client, ok := parseAddress(r.RemoteAddr)
	if !ok {
		return ""
	}
	hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	for _, hop := range slices.Backward(hops) {
		if !slices.ContainsFunc(trusted, func(p netip.Prefix) bool { return p.Contains(client) }) {
			break
		}
		previous, ok := parseAddress(strings.TrimSpace(hop))
		if !ok {
			break
		}
		client = previous
	}
	return client.String()
}

// parseAddress allows a port, which some load balancers add.
func parseAddress(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone(""), addr.IsValid()
}
