package auth_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/testkit/accesstest"
	"redrive/internal/testkit/assert"
	"redrive/web/auth"
)

func TestALinkSurvivesPreviewsAndWorksOnce(t *testing.T) {
	s := newSite(t, "", "")
	secret := accesstest.Link(t, s.access, "support", "code")
	link := auth.LinkURL(s.cfg.Console, secret)
	for range 2 {
		s.expect(s.visitor(), "GET", link, 200, "link for the-support as support (code)")
	}
	for _, want := range []int{200, 401} {
		reply, err := s.visitor().PostForm(s.url+auth.LinkPath, url.Values{"token": {secret}})
		assert.NoError(t, err)
		assert.NoError(t, reply.Body.Close())
		if reply.StatusCode != want {
			t.Errorf("posting the link: %d, want %d", reply.StatusCode, want)
		}
	}
	s.expect(s.visitor(), "GET", link, 401, "already been used")
	if n := s.deniedSignIns(); n != 1 {
		t.Errorf("%d failed sign-ins recorded, want 1", n)
	}
}

func TestACopiedCookieDiesWithItsSession(t *testing.T) {
	s := newSite(t, "", "")
	home, err := url.Parse(s.url + "/")
	assert.NoError(t, err)
	owner, copied := accesstest.SignIn(t, s.access, s.url, "operator"), s.visitor()
	copied.Jar.SetCookies(home, owner.Jar.Cookies(home))
	s.expect(copied, "GET", "/events", 200, "roles operator")
	s.expect(owner, "POST", auth.SignOutPath, 200, "sign in at []")
	s.expect(copied, "GET", "/events", 200, "sign in at []")

	revoked := accesstest.SignIn(t, s.access, s.url, "support")
	_, err = s.access.RevokeSessions(t.Context(), audit.System, "the-support")
	assert.NoError(t, err)
	s.expect(revoked, "GET", "/events", 200, "sign in at []")
	s.expect(revoked, "GET", "/events", 401, "revoked", auth.PollHeader, "1")
	s.expect(s.visitor(), "GET", "/events", 200, "sign in at []", "Cookie", "redrive_session=AAAA")
}

func TestFormsFromOtherSitesAreRefused(t *testing.T) {
	s := newSite(t, "", "")
	operator := accesstest.SignIn(t, s.access, s.url, "operator")
	s.expect(operator, "POST", "/replay", 403, "another site", "Sec-Fetch-Site", "same-site")
	s.expect(operator, "POST", auth.SignOutPath, 403, "another site", "Origin", "https://other.example.com")
	reply := s.expect(operator, "POST", "/replay", 200, "roles operator", "Sec-Fetch-Site", "same-origin")
	policy := reply.Header.Get("Content-Security-Policy")
	if reply.Header.Get("Cache-Control") != "no-store" || !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("headers = %v", reply.Header)
	}
}

func TestCookieBehindAnHTTPSProxy(t *testing.T) {
	s := newSite(t, "https://ops.example.com"+prefix, "")
	request := httptest.NewRequest(http.MethodPost, "http://upstream"+prefix+auth.LinkPath, strings.NewReader("token="+accesstest.Link(t, s.access, "support")))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Origin", "https://ops.example.com")
	reply := httptest.NewRecorder()
	s.handler.ServeHTTP(reply, request)
	cookie, err := http.ParseSetCookie(reply.Header().Get("Set-Cookie"))
	assert.NoError(t, err)
	if !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Path != prefix || cookie.Name != "__Secure-redrive_session" {
		t.Errorf("cookie = %v", cookie)
	}
}
