package config

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// Hooks is the public listener, which providers call.
type Hooks struct {
	Listen  string
	MaxBody int64 // bytes
}

// Console is the private listener: pages, API, health and metrics.
type Console struct {
	Listen         string
	URL            *url.URL // as browsers reach it, without a final slash; never nil
	TrustedProxies []netip.Prefix
	SessionIdle    time.Duration
	SessionMax     time.Duration
}

// Prefix is the path under which the console is served: "" or, say, "/redrive".
func (c Console) Prefix() string { return c.URL.Path }

// URL is where a program on this machine reaches a source's endpoint.
func (h Hooks) URL(source string) string {
	return localURL(h.Listen).JoinPath("hooks", source).String()
}

func localURL(listen string) *url.URL {
	host, port, _ := net.SplitHostPort(listen)
	if address, err := netip.ParseAddr(host); host == "" || err == nil && address.IsUnspecified() {
		host = "localhost"
	}
	return &url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
}

var prefixPattern = regexp.MustCompile(`^(/[\w~-][\w.~-]*)*$`)

func readHooks(t *table) Hooks {
	return Hooks{Listen: readListen(t, ":8080"), MaxBody: t.size("max_body", 25<<20, 256<<20)}
}

func readConsole(t *table, hooks Hooks) Console {
	c := Console{Listen: readListen(t, "127.0.0.1:8081"), SessionMax: t.duration("session_max", 12*time.Hour, 90*day)}
	if overlap(c.Listen, hooks.Listen) {
		t.fail("listen", "needs another port than hooks.listen: that one is public, and the console is not")
	}
	if c.SessionIdle = t.duration("session_idle", min(2*time.Hour, c.SessionMax), 90*day); c.SessionIdle > c.SessionMax {
		t.fail("session_idle", "is longer than session_max (%s); shorten it or raise that", FormatDuration(c.SessionMax))
	}
	c.URL = cmp.Or(t.httpURL("url", t.text("url")), localURL(c.Listen))
	c.URL.Host, c.URL.Path = strings.ToLower(c.URL.Host), strings.TrimRight(c.URL.Path, "/")
	if c.URL.User != nil || c.URL.RawQuery != "" || c.URL.Fragment != "" || !prefixPattern.MatchString(c.URL.Path) {
		t.fail("url", `must be only a host and a plain path, such as "https://ops.example.com/redrive"`)
	}
	for _, proxy := range t.texts("trusted_proxies") {
		if address, err := netip.ParseAddr(proxy); err == nil {
			c.TrustedProxies = append(c.TrustedProxies, netip.PrefixFrom(address, address.BitLen()))
		} else if prefix, err := netip.ParsePrefix(proxy); err == nil {
			c.TrustedProxies = append(c.TrustedProxies, prefix.Masked())
		} else {
			t.fail("trusted_proxies", `has %s, which is neither an address nor a range such as "10.0.0.0/8"`, quote(proxy))
		}
	}
	return c
}

func readListen(t *table, fallback string) string {
	value, present := t.get("listen")
	if _, port, err := net.SplitHostPort(literal(value)); err == nil && validPort(port) {
		return literal(value)
	}
	if present {
		t.fail("listen", "must be an address and a port, such as %q", fallback)
	}
	return fallback
}

func overlap(a, b string) bool {
	hostA, portA, _ := net.SplitHostPort(a)
	hostB, portB, _ := net.SplitHostPort(b)
	everywhere := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	return portA == portB && portA != "0" && (hostA == hostB || everywhere(hostA) || everywhere(hostB))
}
