// Package probe tries an installation from outside: whether what its configuration names can be
// reached, and whether it accepts a sample event. Nothing but Send changes anything.
package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"redrive/internal/config"
	"redrive/internal/provider"
)

const timeout = 10 * time.Second

// Result is the outcome of one probe.
type Result struct {
	Subject string // such as "route fulfilment"
	Detail  string
	Fix     string // empty if all is well
}

// Failed reports whether something needs fixing.
func (r Result) Failed() bool { return r.Fix != "" }

// Network probes the OIDC issuer, each source's API key and each HTTP handler, all at once.
func Network(ctx context.Context, cfg *config.Config) []Result {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var probes []func() Result
	if cfg.OIDC != nil {
		probes = append(probes, func() Result { return issuer(ctx, cfg.OIDC) })
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Sources)) {
		if source := cfg.Sources[name]; source.Settings.APIKey != "" {
			probes = append(probes, func() Result { return apiKey(ctx, source) })
		}
	}
	for _, route := range cfg.Routes {
		if route.URL != "" {
			probes = append(probes, func() Result { return endpoint(ctx, route) })
		}
	}
	results := make([]Result, len(probes))
	var running sync.WaitGroup
	for i, probe := range probes {
		running.Go(func() {
			results[i] = probe()
			results[i].Detail = cfg.Scrubber.Text(results[i].Detail)
		})
	}
	running.Wait()
	return results
}

func issuer(ctx context.Context, settings *config.OIDC) Result {
	_, err := oidc.NewProvider(ctx, settings.Issuer)
	if err == nil {
		return Result{"oidc", settings.Issuer + " answers discovery; only a sign-in can try the client id and secret", ""}
	}
	if mismatch, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok {
		return Result{"oidc", "the provider gives its issuer differently", fmt.Sprintf("Set oidc.issuer to exactly %q.", mismatch.Discovered)}
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return Result{"oidc", err.Error(), connectionFix(err, "oidc.issuer")}
	}
	return Result{"oidc", settings.Issuer + " has no discovery document", "Set oidc.issuer to the URL under which /.well-known/openid-configuration is found."}
}

func apiKey(ctx context.Context, source *config.Source) Result {
	subject, section := "source "+source.Name, "sources."+source.Name
	err := provider.Probe(ctx, source.Sender)
	refusal, _ := errors.AsType[*provider.APIError](err)
	switch {
	case err == nil:
		return Result{subject, "the provider accepts the API key", ""}
	case refusal != nil && refusal.Class == provider.Forbidden:
		return Result{subject, err.Error(), "Set " + section + ".api_key to a current key that may read events and the objects they concern."}
	case refusal != nil && refusal.Class == provider.Throttled:
		return Result{subject, err.Error(), "Try again in a minute. If it lasts, lower " + section + ".api_rate."}
	}
	return Result{subject, err.Error(), "Check " + section + ".api_url, and that this machine may connect to it."}
}

// endpoint connects and hangs up. Any request at all could be one that the application acts on.
func endpoint(ctx context.Context, route *config.Route) Result {
	subject := "route " + route.Name
	target, _ := url.Parse(route.URL) // the configuration has parsed it
	verdict := " accepts connections; no request was sent"
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: target}); proxy != nil {
		target, verdict = proxy, ", the proxy that calls go through, accepts connections; what lies beyond was not tried"
	}
	port, dial := target.Port(), new(net.Dialer).DialContext
	if port == "" {
		port = target.Scheme
	}
	if target.Scheme == "https" {
		dial = new(tls.Dialer).DialContext
	}
	connection, err := dial(ctx, "tcp", net.JoinHostPort(target.Hostname(), port))
	if err != nil {
		return Result{subject, err.Error(), connectionFix(err, "the route's url")}
	}
	_ = connection.Close()
	return Result{subject, target.Host + verdict, ""}
}

func connectionFix(err error, setting string) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "Correct the host name in " + setting + "."
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "Give the server a valid certificate for that name, or point SSL_CERT_FILE at the authority that signed it."
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "That port does not speak TLS: use http:// or another port in " + setting + "."
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "Start the server, or correct the host and port in " + setting + "."
	}
	return "Check " + setting + ", and that no firewall stands between this machine and that address."
}
