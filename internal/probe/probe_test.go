package probe_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"redrive/internal/config"
	"redrive/internal/probe"
	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/providermock"
	"redrive/internal/vault"
)

const source = "[sources.billing]\nprovider = 'stripe'\nowner = 'Payments'\nsecrets = ['whsec_c2FtcGxlLXNlY3JldC1mb3ItdGVzdHMtMDAw']\n"

func route(name, key, value string) string {
	return fmt.Sprintf("[[routes]]\nname = %q\nsource = 'billing'\ntypes = [%[1]q]\nordering = 'independent'\n%s = %q\n", name, key, value)
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("redrive.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// expect takes a word of each result's fix, or "ok" and a word of its detail.
func expect(t *testing.T, results []probe.Result, want ...string) {
	t.Helper()
	if len(results) != len(want) {
		t.Fatalf("got %v, want %q", results, want)
	}
	for i, r := range results {
		detail, ok := strings.CutPrefix(want[i], "ok ")
		if ok && (r.Failed() || !strings.Contains(r.Detail, detail)) || !ok && !strings.Contains(r.Fix, want[i]) {
			t.Errorf("got %+v, want %q", r, want[i])
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestHandlersAreReachedButNeverCalled(t *testing.T) {
	var calls atomic.Int32
	count := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	up, untrusted, down := serve(t, count), httptest.NewUnstartedServer(count), serve(t, count)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	down.Close()
	cfg := parse(t, source+route("up", "url", up.URL)+route("down", "url", down.URL)+
		route("untrusted", "url", untrusted.URL)+route("plain", "url", "https://"+up.Listener.Addr().String()))
	expect(t, probe.Network(t.Context(), cfg), "ok accepts connections", "Start the server", "valid certificate", "does not speak TLS")
	if calls.Load() != 0 {
		t.Error("a handler was called")
	}
}

func TestIssuer(t *testing.T) {
	issuer := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/.well-known/openid-configuration" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"issuer":"http://%s/"}`, r.Host)
	})
	for suffix, want := range map[string]string{"/": "ok answers discovery", "": `exactly "` + issuer.URL + `/"`, "/realm": "openid-configuration"} {
		expect(t, probe.Network(t.Context(), parse(t, fmt.Sprintf("[oidc]\nclient_id = 'a'\nissuer = %q", issuer.URL+suffix))), want)
	}
}

func TestAPIKey(t *testing.T) {
	api := providermock.NewStripe(t)
	with := func(key string) []probe.Result {
		return probe.Network(t.Context(), parse(t, source+fmt.Sprintf("api_url = %q\napi_key = %q", api.URL, key)))
	}
	expect(t, with(api.Key), "ok accepts the API key")
	expect(t, with("rk_live_revoked0000000"), "sources.billing.api_key")
	api.SetDown(true)
	expect(t, with(api.Key), "sources.billing.api_url")
}

func TestDatabase(t *testing.T) {
	url, key := pgtest.URL(t), vault.GenerateKey()
	pool := pgtest.Open(t, url)
	master, _ := vault.ParseKey(key)
	if _, err := vault.Open(t.Context(), pool, master); err != nil {
		t.Fatal(err)
	}
	if _, err := pool.Exec(t.Context(), `
		CREATE FUNCTION public.book(jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'called'; END $$;
		CREATE FUNCTION public.other(text) RETURNS void LANGUAGE sql AS ''`); err != nil {
		t.Fatal(err)
	}
	cfg := parse(t, source+route("a", "function", "public.book")+route("b", "function", "public.other")+route("c", "function", "absent.f"))
	expect(t, probe.Database(t.Context(), cfg, url, key), "ok schema is up to date", "ok matches", "ok exists", "CREATE FUNCTION", "CREATE FUNCTION")
	expect(t, probe.Database(t.Context(), parse(t, source), url, vault.GenerateKey()), "ok PostgreSQL", "REDRIVE_KEY")
}

func TestProbingCreatesNothing(t *testing.T) {
	url, private := pgtest.EmptyURL(t), parse(t, fmt.Sprintf("data_dir = %q", filepath.Join(t.TempDir(), "data")))
	for range 2 {
		expect(t, probe.Database(t.Context(), parse(t, ""), url, vault.GenerateKey()), "ok will bring the schema")
		expect(t, probe.Database(t.Context(), private, "", ""), "ok will create")
	}
}

func TestADataDirThatCannotBeCreated(t *testing.T) {
	// A link to a missing volume refuses root too, which permissions would not.
	volume := filepath.Join(t.TempDir(), "volume")
	assert.NoError(t, os.Symlink("unmounted", volume))
	cfg := parse(t, fmt.Sprintf("data_dir = %q\n", filepath.Join(volume, "redrive", "data"))+source)
	expect(t, probe.Database(t.Context(), cfg, "", ""), "make "+volume+" one")
}

func TestEachProvidersStarterAcceptsItsSample(t *testing.T) {
	for _, name := range provider.Names() {
		starter := config.Starter{Provider: name, Source: "in", Owner: "Ops", URL: "http://127.0.0.1:3000/hook"}
		switch name {
		case "hmac":
			starter.SignatureHeader = "X-Signature"
		case "twilio":
			starter.PublicURL = "https://hooks.example.com/hooks/in"
		}
		path := filepath.Join(t.TempDir(), "redrive.toml")
		if _, err := starter.Write(path); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		cfg, err := config.Load(path)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		cfg.Hooks.Listen = serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.URL.Path != "/hooks/in" || cfg.Sources["in"].Sender.Verify(provider.Message{Header: r.Header, Query: r.URL.RawQuery, Body: body}, time.Now()) != nil {
				w.WriteHeader(http.StatusUnauthorized)
			}
			_, _ = w.Write(cfg.Sources["in"].Sender.Acknowledge().Body)
		}).Listener.Addr().String()
		if event, err := probe.Send(t.Context(), cfg, probe.Sample{}); err != nil || event.ID == "" || event.Unsupported != "" {
			t.Errorf("%s: %+v, %v", name, event, err)
		}
	}
}

func TestSendExplainsFailures(t *testing.T) {
	cfg := parse(t, source)
	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	redirecting := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, refusing.URL, http.StatusFound) })
	website := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<h1>Welcome</h1>") })
	down := serve(t, nil)
	down.Close()
	for want, sample := range map[string]probe.Sample{
		"another secret":              {URL: refusing.URL},
		"not with Redrive's":          {URL: website.URL},
		"302":                         {URL: redirecting.URL},
		"is `redrive serve` running":  {URL: down.URL},
		"one of the sources: billing": {URL: down.URL, Source: "outbox"},
		"not a readable stripe event": {URL: down.URL, Body: []byte("{")},
	} {
		if _, err := probe.Send(t.Context(), cfg, sample); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
