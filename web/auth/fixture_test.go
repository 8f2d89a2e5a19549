package auth_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/web/auth"
)

const prefix = "/ops"

// site is a console whose pages print what they were given.
type site struct {
	t       *testing.T
	url     string
	cfg     *config.Config
	pool    *pgxpool.Pool
	access  *access.Service
	handler http.Handler
}

func newSite(t *testing.T, publicURL, extra string) *site {
	server := httptest.NewUnstartedServer(nil)
	s := &site{t: t, url: "http://" + server.Listener.Addr().String() + prefix, pool: pgtest.New(t)}
	if publicURL == "" {
		publicURL = s.url
	}
	var err error
	s.cfg, err = config.Parse("redrive.toml", fmt.Appendf(nil, `
[console]
url = %q
[sources.code]
provider = "stripe"
owner = "Platform"
secrets = ["whsec_0000000000000000000000000000"]
%s`, publicURL, extra))
	assert.NoError(t, err)
	v := pgtest.Vault(t, s.pool)
	s.access = access.New(s.pool, s.cfg, v, audit.New(v))
	browser := auth.NewBrowser(s.cfg, s.access, v, auth.Pages{
		SignIn: func(w http.ResponseWriter, _ *http.Request, page auth.SignInPage) {
			w.WriteHeader(page.Status)
			fmt.Fprintf(w, "sign in at [%s] %s", page.OIDCURL, page.Problem)
		},
		Link: func(w http.ResponseWriter, _ *http.Request, page auth.LinkPage) {
			fmt.Fprintf(w, "link for %s as %s", page.Name, page.Role)
		},
		Error: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), fault.CodeOf(err).Status())
		},
	})
	mux := http.NewServeMux()
	for _, route := range browser.Routes() {
		mux.Handle(route.Method+" "+prefix+route.Path, route.Handler)
	}
	mux.Handle(prefix+"/", browser.RequireSession(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := auth.Principal(r.Context())
		fmt.Fprintf(w, "page %s for %s with roles %s. %s", r.RequestURI, p.Actor.Name, access.DescribeGrants(p.Grants), p.Notice)
	})))
	s.handler = browser.Protect(mux)
	server.Config.Handler = s.handler
	server.Start()
	t.Cleanup(server.Close)
	return s
}

func (s *site) visitor() *http.Client {
	jar, err := cookiejar.New(nil)
	assert.NoError(s.t, err)
	return &http.Client{Jar: jar}
}

// expect makes a request and checks the page on which it ends.
func (s *site) expect(client *http.Client, method, target string, status int, words string, header ...string) *http.Response {
	s.t.Helper()
	if strings.HasPrefix(target, "/") {
		target = s.url + target
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, target, nil)
	assert.NoError(s.t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	reply, err := client.Do(request)
	assert.NoError(s.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	assert.NoError(s.t, err)
	if reply.StatusCode != status || !strings.Contains(string(body), words) {
		s.t.Errorf("%s %s: %d %q, want %d with %q", method, target, reply.StatusCode, body, status, words)
	}
	return reply
}

func (s *site) deniedSignIns() (n int) {
	assert.NoError(s.t, s.pool.QueryRow(s.t.Context(), `SELECT count(*) FROM redrive.audit WHERE action = $1 AND NOT allowed`, string(audit.SignIn)).Scan(&n))
	return n
}
