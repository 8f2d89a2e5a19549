package e2e

import (
	"fmt"
	"net"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/oauth2-proxy/mockoidc"

	"redrive/internal/demo"
	"redrive/internal/testkit/assert"
)

// issuer is an OpenID provider at which each role is a group.
type issuer struct{ *mockoidc.MockOIDC }

func startIssuer(t *testing.T) issuer {
	mock, err := mockoidc.NewServer(nil)
	assert.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	assert.NoError(t, mock.Start(listener, nil))
	t.Cleanup(func() { _ = mock.Server.Close() })
	return issuer{mock}
}

func (i issuer) settings() string {
	text := fmt.Sprintf("[oidc]\nissuer = %q\nclient_id = %q\nclient_secret = %q\nscopes = [\"profile\", \"email\", \"groups\"]\n",
		i.Issuer(), i.ClientID, i.ClientSecret)
	for _, role := range demo.Roles {
		text += fmt.Sprintf("[[grants]]\nrole = %q\ngroups = [%[1]q]\n", role)
	}
	return text
}

// signIn starts from the page that is wanted, and ends there.
func (i issuer) signIn(v *visitor, group, page string) {
	v.t.Helper()
	i.QueueUser(&mockoidc.MockUser{
		Subject: group, PreferredUsername: group + "@example.com", Email: group + "@example.com", EmailVerified: true, Groups: []string{group},
	})
	v.open(page)
	v.press("Continue with single sign-on")
	if at := v.location(); at != page {
		v.t.Fatalf("signing in led to %s, not to %s:\n%s", at, page, v.text())
	}
}

func (v *visitor) signOut() {
	v.t.Helper()
	v.open("/me")
	v.press("Sign out")
	v.sees("You are signed out")
}

func TestSupportFindsOperatorReplaysAuditorSees(t *testing.T) {
	for name, scripted := range map[string]bool{"with JavaScript": true, "without JavaScript": false} {
		t.Run(name, func(t *testing.T) {
			sso := startIssuer(t)
			v := startDemo(t, 0, sso.settings()).visit()
			_, err := chromedp.Call(v.tab, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !scripted})
			assert.NoError(t, err)
			const reason, diagnostic = "The carrier is open again", "the carrier is closed for maintenance"

			sso.signIn(v, "support", "/delays")
			if ran := v.evaluate[bool](`document.documentElement.classList.contains("scripted")`); ran != scripted {
				t.Fatalf("the script ran: %t", ran)
			}
			v.reloadsUntil("/delays", "carrier_unavailable")
			v.pressIn("carrier_unavailable", "evt_")
			event, eventID := v.location(), v.evaluate[string](`document.querySelector("h1").innerText`)
			v.sees("Warehouse on-call", "events.replay")
			v.neverSees(diagnostic, demo.LateGiftEmail, "Sample Customer", event+"/replay")
			v.open(event + "/replay")
			v.sees("Not allowed")
			v.signOut()

			sso.signIn(v, "operator", event)
			v.sees(diagnostic)
			v.neverSees(demo.LateGiftEmail, "Sample Customer", "Placeholder Street")
			v.press("Replay")
			v.sees("This can act on the outside world", "Ships a gift box")
			v.fill("Reason", reason)
			v.enter()
			if scripted {
				v.sees("Accepted by the application")
			} else {
				v.reloadsUntil(event, "Accepted by the application")
			}
			v.open("/audit")
			v.sees("Not allowed")
			v.signOut()

			sso.signIn(v, "auditor", "/audit")
			v.reloadsUntil("/audit?action=replay&external=true", "Applied")
			v.sees("operator@example.com", eventID, reason)
			v.signOut()

			sso.signIn(v, "marketing", "/events")
			v.sees("You have no access yet")
			v.neverSees("evt_")
		})
	}
}
