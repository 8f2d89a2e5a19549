package provider_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/property"
)

func TestBadSettingsNameTheKeyAndNotTheValue(t *testing.T) {
	type settings = provider.Settings
	secret := func(value string) func(*settings) { return func(s *settings) { s.Secrets = append(s.Secrets, value) } }
	for i, c := range []struct {
		provider, key string
		change        func(*settings)
	}{
		{"private", "provider", func(*settings) {}},
		{"github", "secrets", func(s *settings) { s.Secrets = nil }},
		{"hmac", "secrets", secret(" \r\n")},
		{"hmac", "secrets", secret("private\nprivate")},
		{"stripe", "secrets", secret("sk_live_private")},
		{"stripe", "secrets", secret("whsec_")},
		{"standard", "secrets", secret("whsec_private!")},
		{"standard", "secrets", secret("whpk_private")},
		{"paddle", "secrets", secret("pdl_live_apikey_private")},
		{"github", "secrets", secret("ghp_private")},
		{"shopify", "secrets", secret("shpat_private")},
		{"slack", "secrets", secret("xoxb-private")},
		{"twilio", "secrets", secret("AC" + strings.Repeat("0", 32))},
		{"twilio", "public_url", func(s *settings) { s.PublicURL = "" }},
		{"slack", "api_key", func(s *settings) { s.APIKey = "private" }},
		{"github", "tolerance", func(s *settings) { s.Tolerance = time.Minute }},
		{"stripe", "tolerance", func(s *settings) { s.Tolerance = -time.Minute }},
		{"stripe", "api_rate", func(s *settings) { s.APIRate = -1 }},
		{"stripe", "api_key", func(s *settings) { s.APIKey = "pk_live_private" }},
		{"stripe", "api_key", func(s *settings) { s.APIKey = "rk_test_private" }},
		{"stripe", "api_url", func(s *settings) { s.APIURL = "http://private.example.com" }},
		{"stripe", "api_url", func(s *settings) { s.APIURL = "http://127.0.0.1.private.example.com" }},
		{"stripe", "api_url", func(s *settings) { s.APIURL = "https://user:private@example.com" }},
		{"shopify", "api_url", func(s *settings) { s.APIKey = "private" }},
		{"github", "hook", func(s *settings) { s.APIKey, s.Hook = "private", "repos/private/../hooks/1" }},
		{"github", "hook", func(s *settings) { s.Hook = "orgs/private/hooks/1" }},
		{"standard", "id_field", func(s *settings) { s.IDField = "private" }},
		{"standard", "type_field", func(s *settings) { s.TypeField = "private..type" }},
		{"standard", "keep_headers", func(s *settings) { s.KeepHeaders = []string{"authorization"} }},
		{"standard", "fetch_path", func(s *settings) { s.FetchPath = "/private/{object_id}" }},
		{"standard", "fetch_path", func(s *settings) {
			s.APIKey, s.APIURL, s.FetchPath = "private", "https://example.com", "https://{account}/private"
		}},
		{"hmac", "id_field", func(s *settings) { s.IDField = "header:x-seal" }},
		{"hmac", "signature_header", func(s *settings) { s.SignatureHeader = "" }},
		{"hmac", "algorithm", func(s *settings) { s.Algorithm = "md5" }},
		{"hmac", "encoding", func(s *settings) { s.Encoding = "private" }},
		{"hmac", "signature_format", func(s *settings) { s.SignatureFormat = "private" }},
		{"hmac", "signed_content", func(s *settings) { s.SignedContent = "{timestamp}" }},
		{"hmac", "signed_content", func(s *settings) { s.SignedContent = "{body}" }},
		{"hmac", "signed_content", func(s *settings) { s.SignedContent = "{id}{timestamp}{body}" }},
		{"hmac", "timestamp_header", func(s *settings) { s.SignatureFormat = "" }},
	} {
		s := settingsFor(c.provider)
		c.change(&s)
		_, err := provider.New(c.provider, s)
		if problem, ok := errors.AsType[*provider.SettingError](err); !ok || problem.Key != c.key || strings.Contains(err.Error(), "private") {
			t.Errorf("case %d, %s %s: %v", i, c.provider, c.key, err)
		}
	}
}

func TestSecretsMayHaveStraySpace(t *testing.T) {
	eachProvider(t, func(t *testing.T, name string, _ provider.Sender) {
		settings := settingsFor(name)
		settings.Secrets = []string{" " + settings.Secrets[0] + "\r\n"}
		assert.Equal(t, "rejection", reason(assert.Must(provider.New(name, settings)).Verify(signed(name, sample(name), 0, now), now)), "")
	})
}

func TestSafePathsNameNothingPrivate(t *testing.T) {
	private := regexp.MustCompile(`(?i)(email|name|phone|address|line\d|city|zip|postal|metadata|custom_data|url|token|secret|login|` +
		`description|title|body|\btext|\bnote|\bfrom|\bto)(\.|$)`)
	eachProvider(t, func(t *testing.T, _ string, s provider.Sender) {
		for _, path := range s.SafePaths() {
			if private.MatchString(path) {
				t.Errorf("%s is shown", path)
			}
		}
	})
}

func TestMatchTypeAgreesWithARegularExpression(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		pattern, eventType := rapid.StringMatching(`[a.[?*]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[a.[?]{0,6}`).Draw(t, "type")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(eventType)
		if provider.MatchType(pattern, eventType) != want {
			t.Fatalf("want %t", want)
		}
	})
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-1": 0, "NaN": 0, "Inf": 0, "0": time.Second, " 7 ": 7 * time.Second, "2.5": 2500 * time.Millisecond,
		"31536000": provider.MaxRetryAfter, strings.Repeat("9", 30): provider.MaxRetryAfter,
		"Fri, 15 Jan 2027 08:01:00 GMT": time.Minute, "Fri, 15 Jan 2027 07:00:00 GMT": time.Second,
	} {
		assert.Equal(t, fmt.Sprintf("%q", header), provider.RetryAfter(header, now), want)
	}
}
