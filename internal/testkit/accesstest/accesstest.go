// Package accesstest gives tests real credentials. Each holder is named "the-" and the role.
package accesstest

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"testing"
	"time"

	"redrive/internal/access"
	"redrive/internal/audit"
)

func recipient(role string, sources []string) access.Recipient {
	return access.Recipient{Name: "the-" + role, Role: role, Sources: sources}
}

// Token returns the secret of a new API token. No sources means all of them.
func Token(t testing.TB, service *access.Service, role string, sources ...string) string {
	t.Helper()
	token, err := service.IssueToken(t.Context(), audit.System, recipient(role, sources), time.Hour)
	if err != nil {
		t.Fatalf("issue a token: %v", err)
	}
	return token.Secret
}

// Principal returns the holder of a new API token.
func Principal(t testing.TB, service *access.Service, role string, sources ...string) *access.Principal {
	t.Helper()
	p, err := service.Authenticate(t.Context(), access.Presented{
		Kind: access.Token, Secret: Token(t, service, role, sources...), Address: "192.0.2.1",
	})
	if err != nil {
		t.Fatalf("present a new token: %v", err)
	}
	return p
}

// Link returns the secret of a new sign-in link.
func Link(t testing.TB, service *access.Service, role string, sources ...string) string {
	t.Helper()
	link, err := service.IssueLink(t.Context(), audit.System, recipient(role, sources))
	if err != nil {
		t.Fatalf("issue a link: %v", err)
	}
	return link.Secret
}

// SignIn returns a client that is signed in to the console at consoleURL, which includes any path prefix.
func SignIn(t testing.TB, service *access.Service, consoleURL, role string, sources ...string) *http.Client {
	t.Helper()
	jar, err := cookiejar.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	once := &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := once.PostForm(consoleURL+"/auth/link", url.Values{"token": {Link(t, service, role, sources...)}})
	if err != nil {
		t.Fatalf("sign in: %v", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusSeeOther {
		t.Fatalf("sign in: %s", reply.Status)
	}
	return &http.Client{Jar: jar}
}
