package sdk

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	"github.com/slack-go/slack"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stripe/stripe-go/v87/webhook"
	twilio "github.com/twilio/twilio-go/client"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
)

const (
	appURL    = "https://app.example.com/hook"
	whsec     = "whsec_c2RrLXRlc3Qtc2VjcmV0"
	plainText = "sdk-test-secret"
)

func withBody(m provider.Message, contentType, body string) provider.Message {
	m.Header = m.Header.Clone()
	m.Header.Set("Content-Type", contentType)
	m.Body = []byte(body)
	return m
}

func stripeAccepts(m provider.Message) bool {
	_, err := webhook.ConstructEvent(m.Body, m.Header.Get("Stripe-Signature"), whsec)
	return err == nil
}

func githubAccepts(m provider.Message) bool {
	r := httptest.NewRequest(http.MethodPost, appURL, bytes.NewReader(m.Body))
	r.Header = m.Header
	payload, err := github.ValidatePayload(r, []byte(plainText))
	if err == nil {
		_, err = github.ParseWebHook(github.WebHookType(r), payload)
	}
	return err == nil
}

func standardAccepts(m provider.Message) bool {
	return assert.Must(standardwebhooks.NewWebhook(whsec)).Verify(m.Body, m.Header) == nil
}

func slackAccepts(m provider.Message) bool {
	verifier := assert.Must(slack.NewSecretsVerifier(m.Header, plainText))
	assert.Must(verifier.Write(m.Body))
	return verifier.Ensure() == nil
}

func twilioAccepts(m provider.Message) bool {
	validator := twilio.NewRequestValidator(plainText)
	return validator.ValidateBody(appURL+"?"+m.Query, m.Body, m.Header.Get("X-Twilio-Signature"))
}

func TestSDKsAcceptWhatRedriveSigns(t *testing.T) {
	same := func(m provider.Message) provider.Message { return m }
	for _, c := range []struct {
		name, provider, secret string
		change                 func(provider.Message) provider.Message
		accepts                func(provider.Message) bool
	}{
		{"stripe-go", "stripe", whsec, same, stripeAccepts},
		{"go-github", "github", plainText, same, githubAccepts},
		{"go-github, form", "github", plainText, func(m provider.Message) provider.Message {
			return withBody(m, "application/x-www-form-urlencoded", "payload="+url.QueryEscape(string(m.Body)))
		}, githubAccepts},
		{"standard-webhooks", "standard", whsec, same, standardAccepts},
		{"standard-webhooks, outbox", "standard", whsec, func(provider.Message) provider.Message {
			return provider.BuiltinMessage("ship 1", "ship", time.Now(), []byte(`{}`))
		}, standardAccepts},
		{"slack-go", "slack", plainText, same, slackAccepts},
		{"twilio-go", "twilio", plainText, same, twilioAccepts},
		{"twilio-go, JSON", "twilio", plainText, func(m provider.Message) provider.Message {
			m.Query = "bodySHA256=stale&order=7"
			return withBody(m, "application/json", `{"a": 1}`)
		}, twilioAccepts},
	} {
		t.Run(c.name, func(t *testing.T) {
			settings := provider.Settings{Secrets: []string{c.secret}}
			if c.provider == "twilio" {
				settings.PublicURL = "https://hooks.example.com/hooks/sms"
			}
			s := assert.Must(provider.New(c.provider, settings))
			kept := s.Keep(c.change(assert.Must(provider.Sample(c.provider, settings, ""))))
			m := assert.Must(s.Sign(kept, c.secret, appURL+"?tenant=a", time.Now()))
			if !c.accepts(m) {
				t.Error("refused")
			}
			if m.Body = append(m.Body, ' '); c.accepts(m) {
				t.Error("accepted a changed body, so the check proves nothing")
			}
		})
	}
}
