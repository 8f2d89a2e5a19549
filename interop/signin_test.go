//go:build interop

package interop

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/proctest"
)

// toProvider asks for a page, is sent to sign in, and ends at the provider's own form.
func (s *site) toProvider(t *testing.T, browser *proctest.Browser, path string) proctest.Page {
	t.Helper()
	page := browser.Open(s.consoleURL + path).Follow(`a[href*="/auth/oidc"]`).Shows(http.StatusOK)
	if !strings.HasPrefix(page.URL.String(), s.issuerURL) {
		t.Fatalf("single sign-on led to %s", page.URL)
	}
	return page
}

func signInAs(login string, form proctest.Page) proctest.Page {
	consent := form.Submit("form", url.Values{"login": {login}, "password": {"any"}})
	return consent.Submit("form", nil)
}

func TestSignInThroughARealProvider(t *testing.T) {
	s := startSite(t, "")
	provider := s.startProvider(t)
	auditor := s.API(s.plainURL+prefix, "auditor")
	operator := proctest.NewBrowser(t, s.transport)

	t.Run("a group, known only to UserInfo, grants a role", func(t *testing.T) {
		page := signInAs("on-call", s.toProvider(t, operator, "/events?state=failed")).Shows(http.StatusOK)
		assert.Equal(t, "the page after sign-in", page.URL.String(), s.consoleURL+"/events?state=failed")
		operator.Open(s.consoleURL+"/me").Shows(http.StatusOK, "the-on-call", "operator")
		operator.Open(s.consoleURL + "/audit").Shows(http.StatusForbidden)
		assert.Equal(t, "sign-ins in the trail", auditor.Get("/audit?action=sign_in&actor=the-on-call").Get("records.#").Int(), 1)
		// Browsers accept this name only with the Secure attribute.
		isSession := func(cookie *http.Cookie) bool { return cookie.Name == "__Secure-redrive_session" }
		assert.Equal(t, "the session's cookie goes to the console", slices.ContainsFunc(operator.Jar.Cookies(page.URL), isSession), true)
		assert.Equal(t, "it goes outside the prefix", slices.ContainsFunc(operator.Jar.Cookies(page.Resolve("/other")), isSession), false)
	})

	t.Run("an address grants a role only if it is verified", func(t *testing.T) {
		signInAs("agent", s.toProvider(t, proctest.NewBrowser(t, s.transport), "/me")).Shows(http.StatusOK, "support")
		signInAs("unverified", s.toProvider(t, proctest.NewBrowser(t, s.transport), "/events")).Shows(http.StatusForbidden)
	})

	t.Run("cancelling at the provider signs nobody in", func(t *testing.T) {
		s.toProvider(t, proctest.NewBrowser(t, s.transport), "/").Follow(`a[href$="/abort"]`).Shows(http.StatusUnauthorized, "access_denied")
	})

	t.Run("a callback works once", func(t *testing.T) {
		browser, callback := proctest.NewBrowser(t, s.transport), ""
		browser.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
			if strings.HasSuffix(next.URL.Path, "/auth/callback") {
				callback = next.URL.String()
			}
			return nil
		}
		signInAs("lead", s.toProvider(t, browser, "/audit")).Shows(http.StatusOK)
		browser.Open(callback).Shows(http.StatusUnauthorized)
		proctest.NewBrowser(t, s.transport).Open(callback).Shows(http.StatusUnauthorized)
	})

	t.Run("a session outlasts the provider, and ends at sign-out", func(t *testing.T) {
		provider.Kill()
		page := operator.Open(s.consoleURL+"/me").Shows(http.StatusOK, "the-on-call")
		cookies := operator.Jar.Cookies(page.URL)
		page.Submit(`form[action$="/auth/sign-out"]`, nil)
		operator.Jar.SetCookies(page.URL, cookies)
		assert.Equal(t, "where the old cookie leads", operator.Open(s.consoleURL+"/me").URL.Path, prefix+"/auth/sign-in")
	})
}
