package provider_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
)

type vector struct {
	source, provider, secret, url string
	at                            int64
	message                       provider.Message
}

func withQuery(m provider.Message, query string) provider.Message {
	m.Query = query
	return m
}

// Each vector names its publisher. Stripe and Shopify publish none, so theirs were computed apart from this code.
var vectors = []vector{
	{
		source: "GitHub's documentation", provider: "github", secret: "It's a Secret to Everybody",
		message: message("Hello, World!", "X-Hub-Signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"),
	},
	{
		source: "Svix's documentation", provider: "standard", secret: "whsec_plJ3nmyCDGBKInavdOK15jsl", at: 1731705121,
		message: message(`{"event_type":"ping","data":{"success":true}}`, "svix-id", "msg_loFOjxBNrRLzqYUf",
			"svix-timestamp", "1731705121", "svix-signature", "v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0="),
	},
	{
		source: "Slack's documentation", provider: "slack", secret: "8f742231b10e8888abcd99yyyzzz85a5", at: 1531420618,
		message: form("token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V"+
			"&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text="+
			"&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN"+
			"&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c",
			"X-Slack-Request-Timestamp", "1531420618",
			"X-Slack-Signature", "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"),
	},
	{
		source: "Twilio's documentation", provider: "twilio", secret: "12345", url: "https://example.com/myapp.php",
		message: withQuery(form("Digits=1234&To=%2B18005551212&From=%2B14158675310&Caller=%2B14158675310&CallSid=CA1234567890ABCDE",
			"X-Twilio-Signature", "L/OH5YylLD5NRKLltdqwSvS0BnU="), "foo=1&bar=2"),
	},
	{
		source: "twilio-go's tests", provider: "twilio", secret: "12345", url: "https://mycompany.com/myapp.php",
		message: withQuery(message(`{"property": "value", "boolean": true}`, "X-Twilio-Signature", "y77kIzt2vzLz71DgmJGsen2scGs="),
			"bodySHA256=0a1ff7634d9ab3b95db5c9a2dfe9416e41502b283a80c7cf19632632f96e6620"),
	},
	{
		source: "paddle-go-sdk's tests", provider: "paddle", at: 1710929255,
		secret: "pdl_ntfset_01hsdn8d43dt7mezr1ef2jtbaw_hKkRiCGyyRhbFwIUuqiTBgI7gnWoV0Gr",
		message: message(`{"data":{"id":"pri_01hsdn96k2hxjzsq5yerecdj9j","name":null,"status":"active","quantity":{"maximum":999999,`+
			`"minimum":1},"tax_mode":"account_setting","product_id":"pro_01hsdn8qp7yydry3x1yeg6a9rv","unit_price":{"amount":"1000",`+
			`"currency_code":"USD"},"custom_data":null,"description":"testing","import_meta":null,"trial_period":null,"billing_cycle":`+
			`{"interval":"month","frequency":1},"unit_price_overrides":[]},"event_id":"evt_01hsdn97563968dy0szkmgjwh3","event_type":`+
			`"price.created","occurred_at":"2024-03-20T10:07:35.590857Z","notification_id":"ntf_01hsdn977e920kbgzt6r6c9rqc"}`,
			"Paddle-Signature", "ts=1710929255;h1=6c05ef8fa83c44d751be6d259ec955ce5638e2c54095bf128e408e2fce1589c8"),
	},
	{
		source: "computed for Stripe", provider: "stripe", secret: "whsec_example", at: 1700000000,
		message: message(`{"id":"evt_1","object":"event"}`,
			"Stripe-Signature", "t=1700000000,v1=74edc608579d3c4222ae14e910b76a882c2b9245a39d3c40a75152d97cad8a1b"),
	},
	{
		source: "computed for Shopify", provider: "shopify", secret: "example-secret",
		message: message(`{"id":1}`, "X-Shopify-Hmac-Sha256", "UkUx5xUgbE1mZtNvzMqP/UoPHjWVcjUfSphHLwSIbqU="),
	},
	{
		source: "computed for Shopify Events", provider: "shopify", secret: "example-secret",
		message: message(`{"id":1}`, "Shopify-Topic", "Order", "Shopify-Hmac-Sha256", "UkUx5xUgbE1mZtNvzMqP/UoPHjWVcjUfSphHLwSIbqU="),
	},
}

// check verifies the vector, fails it with any one byte changed, and reproduces it by signing.
func (v vector) check(t *testing.T, settings provider.Settings) {
	s, at := assert.Must(provider.New(v.provider, settings)), time.Unix(v.at, 0)
	assert.Equal(t, "rejection", reason(s.Verify(v.message, at)), "")
	for i := range v.message.Body {
		changed := v.message
		changed.Body = slices.Clone(changed.Body)
		changed.Body[i] ^= 1
		assert.Equal(t, "rejection of a changed byte", reason(s.Verify(changed, at)), provider.ReasonWrongSignature)
	}
	assert.Equal(t, "signed afresh", assert.Must(s.Sign(s.Keep(v.message), v.secret, v.url, at)), v.message)
}

func TestPublishedVectors(t *testing.T) {
	for _, v := range vectors {
		t.Run(v.source, func(t *testing.T) { v.check(t, provider.Settings{Secrets: []string{v.secret}, PublicURL: v.url}) })
	}
}

func TestHMACCanDescribeOtherProvidersSchemes(t *testing.T) {
	described := map[string]provider.Settings{
		"GitHub's documentation": {SignatureHeader: "x-hub-signature-256", SignatureFormat: "sha256={signature}"},
		"computed for Shopify":   {SignatureHeader: "X-Shopify-Hmac-Sha256", Encoding: " Base64", Algorithm: "SHA-256"},
		"computed for Stripe":    {SignatureHeader: "Stripe-Signature", SignatureFormat: "t={timestamp},v1={signature}", SignedContent: "{timestamp}.{body}"},
		"paddle-go-sdk's tests":  {SignatureHeader: "Paddle-Signature", SignatureFormat: "ts={timestamp};h1={signature}", SignedContent: "{timestamp}:{body}"},
		"Slack's documentation": {
			SignatureHeader: "X-Slack-Signature", SignatureFormat: "v0={signature}",
			TimestampHeader: "X-Slack-Request-Timestamp", SignedContent: "v0:{timestamp}:{body}",
		},
	}
	for source, settings := range described {
		v := vectors[slices.IndexFunc(vectors, func(v vector) bool { return v.source == source })]
		v.provider, settings.Secrets = "hmac", []string{v.secret}
		t.Run(source, func(t *testing.T) { v.check(t, settings) })
	}
}

// The vector is from the Standard Webhooks specification's endpoint verification extension.
func TestStandardAnswersAChallenge(t *testing.T) {
	s := assert.Must(provider.New("standard", provider.Settings{Secrets: []string{"whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"}}))
	reply, isHandshake := s.Handshake(message("", "webhook-challenge", "0njH7N3kV5eXPB+/eh+eoA2Ahvz2JgNp0iC/BLOl6yM="))
	assert.Equal(t, "handshake", isHandshake, true)
	assert.Equal(t, "status", reply.Status, http.StatusNoContent)
	assert.Equal(t, "response", reply.Header.Get("Webhook-Challenge-Response"), "v1,2WoO4Z1kjgoudcvk4PX/8LDD6FNJDEUHMtYqZpNx/FA=")
}
