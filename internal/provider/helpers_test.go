package provider_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
)

const (
	appURL   = "https://app.example.com/hook"
	formType = "application/x-www-form-urlencoded"
)

var now = time.Unix(1_800_000_000, 0).UTC()

// settingsFor returns working settings with two secrets, as during a rotation.
func settingsFor(name string) provider.Settings {
	s := provider.Settings{Secrets: []string{"first-secret", "second-secret"}, Livemode: true}
	switch name {
	case "stripe", "standard":
		s.Secrets = []string{"whsec_Zmlyc3Qtc2VjcmV0", "whsec_c2Vjb25kLXNlY3JldA=="}
	case "paddle":
		s.Secrets = []string{"pdl_ntfset_first", "pdl_ntfset_second"}
	case "twilio":
		s.PublicURL = appURL
	case "hmac":
		s.SignatureHeader, s.SignatureFormat, s.SignedContent = "X-Seal", "t={timestamp},v1={signature}", "{timestamp}.{body}"
		s.IDField = "id"
	}
	return s
}

func sender(name string) provider.Sender { return assert.Must(provider.New(name, settingsFor(name))) }

// message takes header names and values in pairs.
func message(body string, headers ...string) provider.Message {
	m := provider.Message{Header: http.Header{"Content-Type": {"application/json"}}, Body: []byte(body)}
	for pair := range slices.Chunk(headers, 2) {
		m.Header.Set(pair[0], pair[1])
	}
	return m
}

func form(body string, headers ...string) provider.Message {
	return message(body, append(headers, "Content-Type", formType)...)
}

// reason is "" for a request that verified.
func reason(err error) string {
	if rejection, ok := errors.AsType[*provider.Rejection](err); ok {
		return rejection.Reason
	}
	if err != nil {
		return "not a Rejection: " + err.Error()
	}
	return ""
}

func eachProvider(t *testing.T, test func(t *testing.T, name string, s provider.Sender)) {
	for _, name := range provider.Names() {
		t.Run(name, func(t *testing.T) { test(t, name, sender(name)) })
	}
}

func sample(name string) provider.Message {
	return assert.Must(provider.Sample(name, settingsFor(name), ""))
}
