package auth

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

func TestClientAddress(t *testing.T) {
	trusted := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	for _, c := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"192.0.2.1:4000", []string{"198.51.100.1"}, "192.0.2.1"},
		{"10.0.0.1:4000", nil, "10.0.0.1"},
		{"10.0.0.1:4000", []string{"198.51.100.1, 192.0.2.1 , 10.0.0.2"}, "192.0.2.1"},
		{"10.0.0.1:4000", []string{"198.51.100.1", "192.0.2.1:555"}, "192.0.2.1"},
		{"[::ffff:10.0.0.1]:4000", []string{"[2001:db8::1]:555"}, "2001:db8::1"},
		{"10.0.0.1:4000", []string{"192.0.2.1, <script>"}, "10.0.0.1"},
	} {
		r := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": c.forwarded}}
		if got := clientAddress(r, trusted); got != c.want {
			t.Errorf("%s forwarding %q: got %s, want %s", c.peer, c.forwarded, got, c.want)
		}
	}
}

func TestReturnToKeepsAFilteredPage(t *testing.T) {
	for _, target := range []string{"/ops/events?state=failed&type=invoice.%2A", "/ops/?window=1h"} {
		if got := LocalPage("/ops", target); got != target {
			t.Errorf("got %s, want %s", got, target)
		}
	}
}

func TestReturnToNeverLeavesTheConsole(t *testing.T) {
	piece := rapid.SampledFrom([]string{"/", "/", "/ops/", `\`, "..", ".", "%2e", "%2f", "%5c", "\t", "\r\n", "@", "?", "#", "https:", "other.example.com", "events"})
	property.Check(t, func(t *rapid.T) {
		prefix := rapid.SampledFrom([]string{"", "/ops"}).Draw(t, "prefix")
		got := LocalPage(prefix, strings.Join(rapid.SliceOfN(piece, 0, 6).Draw(t, "target"), ""))
		// These are the liberties that a browser takes with a Location header.
		asBrowser := strings.NewReplacer(`\`, "/", "%2e", ".", "\t", "", "\r", "", "\n", "").Replace(got)
		landed, err := (&url.URL{Scheme: "https", Host: "ops.example.com", Path: prefix + "/auth/callback"}).Parse(asBrowser)
		if err != nil || landed.Host != "ops.example.com" || !strings.HasPrefix(landed.Path, prefix+"/") {
			t.Fatalf("%q lands on %v (%v)", got, landed, err)
		}
	})
}
