package auth_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"redrive/internal/testkit/assert"
	"redrive/web/auth"
)

// user adds its own JSON claims to a valid ID token, and answers UserInfo with more.
type user struct{ idToken, userInfo string }

func (user) ID() string { return "sub-1" }

func (u user) Userinfo([]string) ([]byte, error) {
	return []byte(`{"sub": "sub-1"` + strings.TrimSuffix(", "+u.userInfo, ", ") + `}`), nil
}

func (u user) Claims(_ []string, standard *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	base, err := json.Marshal(standard)
	if err != nil {
		return nil, err
	}
	all := jwt.MapClaims{}
	if err := json.Unmarshal(base, &all); err != nil {
		return nil, err
	}
	return all, json.Unmarshal([]byte("{"+u.idToken+"}"), &all)
}

type provider struct {
	*mockoidc.MockOIDC
	down atomic.Bool
}

func newOIDCSite(t *testing.T, settings string) (*site, *provider) {
	mock, err := mockoidc.NewServer(nil)
	assert.NoError(t, err)
	mock.ClientID = "redrive"
	p := &provider{MockOIDC: mock}
	assert.NoError(t, mock.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if p.down.Load() {
				http.Error(w, "down", http.StatusBadGateway)
				return
			}
			next.ServeHTTP(w, r)
		})
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	assert.NoError(t, mock.Start(listener, nil))
	t.Cleanup(func() { _ = mock.Server.Close() })
	return newSite(t, "", fmt.Sprintf(`
[oidc]
issuer = %q
client_id = "redrive"
client_secret = %q
%s
[[grants]]
role = "operator"
groups = ["oncall", "/ops/oncall"]
[[grants]]
role = "auditor"
emails = ["audit@example.com"]
`, mock.Issuer(), mock.ClientSecret, settings)), p
}

func TestClaimShapes(t *testing.T) {
	const email = `"email": "audit@example.com"`
	type outcome struct {
		user   user
		status int
		words  string
	}
	for settings, cases := range map[string]map[string]outcome{
		"": {
			"array":                  {user{idToken: `"groups": ["x", "oncall"], "name": "On call"`}, 200, "for On call with roles operator."},
			"one string":             {user{idToken: `"groups": "oncall"`}, 200, "roles operator."},
			"Keycloak group path":    {user{idToken: `"groups": ["/ops/oncall"]`}, 200, "roles operator."},
			"Okta, only in UserInfo": {user{userInfo: `"groups": ["oncall"]`}, 200, "roles operator."},
			"no claim":               {user{}, 200, `roles none. The identity provider sent no "groups" claim`},
			"Entra overage":          {user{idToken: `"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": "http://127.0.0.1:9/groups"}}`}, 200, "roles none. The identity provider left out your groups"},
			"Entra hasgroups":        {user{idToken: `"hasgroups": true`}, 200, "too many"},
			"verified email":         {user{idToken: email + `, "email_verified": true`}, 200, "roles auditor."},
			"verified as a string":   {user{userInfo: email + `, "email_verified": "true"`}, 200, "roles auditor."},
			"unverified email":       {user{idToken: email + `, "email_verified": "false"`}, 200, "roles none."},
			"Entra email":            {user{idToken: email, userInfo: email}, 200, "roles none."},
			"another one verified":   {user{idToken: email, userInfo: `"email": "x@example.com", "email_verified": true`}, 200, "roles none."},
			"verified, no address":   {user{idToken: email, userInfo: `"email_verified": true`}, 200, "roles none."},
			"UserInfo of another":    {user{userInfo: `"sub": "sub-2", "groups": ["oncall"]`}, 401, "could not be verified"},
			"wrong nonce":            {user{idToken: `"nonce": "other"`}, 401, "could not be verified"},
			"wrong audience":         {user{idToken: `"aud": "other"`}, 401, "could not be verified"},
			"wrong party":            {user{idToken: `"aud": ["redrive", "other"], "azp": "other"`}, 401, "could not be verified"},
			"right party":            {user{idToken: `"aud": ["redrive", "other"], "azp": "redrive"`}, 200, "for sub-1"},
			"expired":                {user{idToken: `"exp": 1`}, 401, "could not be verified"},
		},
		`groups_claim = "resource_access.ops.example.com.roles"`: {
			"Keycloak client roles": {user{idToken: `"resource_access": {"ops.example.com": {"roles": ["oncall"]}}`}, 200, "roles operator."},
		},
		`groups_claim = "https://example.com/roles"`: {
			"Auth0": {user{idToken: `"https://example.com/roles": ["oncall"]`}, 200, "roles operator."},
		},
		`hosted_domain = "example.com"`: {
			"Google Workspace": {user{idToken: email + `, "email_verified": true, "hd": "example.com"`}, 200, "roles auditor."},
			"personal account": {user{idToken: email + `, "email_verified": true`}, 401, "belongs to example.com"},
		},
	} {
		s, p := newOIDCSite(t, settings)
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				s.t = t
				p.QueueUser(c.user)
				s.expect(s.visitor(), "GET", auth.OIDCPath, c.status, c.words)
			})
		}
	}
}

func TestManyGroupsSmallCookieAndBackToThePage(t *testing.T) {
	s, p := newOIDCSite(t, "")
	var groups strings.Builder
	for n := range 200 {
		fmt.Fprintf(&groups, `"%0120d", `, n)
	}
	p.QueueUser(user{idToken: `"groups": [` + groups.String() + `"oncall"]`})
	visitor, start := s.visitor(), auth.OIDCPath+"?return_to=%2Fops%2Fevents%3Fstate%3Dfailed"
	s.expect(visitor, "GET", "/events?state=failed", 200, "sign in at ["+prefix+start+"]")
	reply := s.expect(visitor, "GET", start, 200, "page /ops/events?state=failed for sub-1 with roles operator")
	if cookies := visitor.Jar.Cookies(reply.Request.URL); len(cookies) != 1 || len(cookies[0].Value) > 300 {
		t.Errorf("cookies = %v", cookies)
	}
}

// callbackOf takes a visitor as far as the provider's redirect back to the console.
func callbackOf(s *site, visitor *http.Client) *url.URL {
	pausing := &http.Client{Jar: visitor.Jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if strings.HasSuffix(next.URL.Path, auth.CallbackPath) {
			return http.ErrUseLastResponse
		}
		if next.URL.Query().Get("code_challenge_method") != "S256" {
			s.t.Errorf("no PKCE in %s", next.URL)
		}
		return nil
	}}
	callback, err := s.expect(pausing, "GET", auth.OIDCPath, http.StatusFound, "").Location()
	assert.NoError(s.t, err)
	return callback
}

func TestACallbackBelongsToOneBrowserAndOneSignIn(t *testing.T) {
	s, _ := newOIDCSite(t, "")
	visitor := s.visitor()
	firstTab, secondTab, third, fourth := callbackOf(s, visitor), callbackOf(s, visitor), callbackOf(s, visitor), callbackOf(s, visitor)
	s.expect(s.visitor(), "GET", firstTab.String(), 401, "did not begin in this browser")
	s.expect(visitor, "GET", firstTab.String(), 200, "page /ops/")
	s.expect(visitor, "GET", secondTab.String(), 200, "page /ops/")
	s.expect(visitor, "GET", secondTab.String(), 401, "did not begin in this browser")

	mixed := url.Values{"state": {third.Query().Get("state")}, "code": {fourth.Query().Get("code")}}
	s.expect(visitor, "GET", auth.CallbackPath+"?"+mixed.Encode(), 401, "could not be verified")
	s.expect(visitor, "GET", auth.CallbackPath+"?error=access_denied&state="+fourth.Query().Get("state"), 401, "refused the sign-in (access_denied)")
	if n := s.deniedSignIns(); n != 4 {
		t.Errorf("%d failed sign-ins recorded, want 4", n)
	}
}

func TestAnIssuerOutageStopsOnlyNewSignIns(t *testing.T) {
	s, p := newOIDCSite(t, "")
	visitor := s.visitor()
	p.down.Store(true)
	s.expect(visitor, "GET", auth.OIDCPath, 503, "cannot be reached")
	p.down.Store(false)
	s.expect(visitor, "GET", auth.OIDCPath, 200, "page /ops/")
	p.down.Store(true)
	s.expect(visitor, "GET", "/events", 200, "page /ops/events")
}
