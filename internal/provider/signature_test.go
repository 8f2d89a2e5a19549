package provider_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
)

var signatureHeaders = map[string]string{
	"stripe": "Stripe-Signature", "github": "X-Hub-Signature-256", "shopify": "X-Shopify-Hmac-Sha256", "paddle": "Paddle-Signature",
	"slack": "X-Slack-Signature", "twilio": "X-Twilio-Signature", "standard": "Webhook-Signature", "hmac": "X-Seal",
}

func signed(name string, m provider.Message, secret int, at time.Time) provider.Message {
	return assert.Must(sender(name).Sign(m, settingsFor(name).Secrets[secret], appURL, at))
}

func TestEitherSecretOfARotationPasses(t *testing.T) {
	eachProvider(t, func(t *testing.T, name string, s provider.Sender) {
		m := sample(name)
		assert.Equal(t, "unsigned", reason(s.Verify(m, now)), provider.ReasonMissingSignature)
		assert.Equal(t, "first secret", reason(s.Verify(signed(name, m, 0, now), now)), "")
		assert.Equal(t, "second secret", reason(s.Verify(signed(name, m, 1, now), now)), "")

		retired := settingsFor(name)
		retired.Secrets = retired.Secrets[1:]
		s = assert.Must(provider.New(name, retired))
		byOtherSecret := assert.Must(s.Sign(m, settingsFor(name).Secrets[0], appURL, now))
		assert.Equal(t, "a secret that only signs", reason(s.Verify(byOtherSecret, now)), provider.ReasonWrongSignature)

		m.Header.Set(signatureHeaders[name], "!")
		assert.Equal(t, "nonsense", reason(s.Verify(m, now)), provider.ReasonMalformedSignature)
	})
}

func TestTheGoodSignatureMayComeLast(t *testing.T) {
	for name, wrong := range map[string]string{"stripe": "v0=00, v1=zz,v1=00, ", "paddle": "h1=00;", "standard": "v1a,AAAA v1,AAAA ", "hmac": "v1=00,"} {
		m := signed(name, sample(name), 1, now)
		m.Header.Set(signatureHeaders[name], wrong+m.Header.Get(signatureHeaders[name]))
		assert.Equal(t, name, reason(sender(name).Verify(m, now)), "")
	}
}

func TestTimestampsMustBeFresh(t *testing.T) {
	for _, name := range []string{"stripe", "paddle", "slack", "standard", "hmac"} {
		for age, want := range map[time.Duration]string{
			300 * time.Second: "", 301 * time.Second: provider.ReasonStaleTimestamp,
			-300 * time.Second: "", -301 * time.Second: provider.ReasonFutureTimestamp,
		} {
			assert.Equal(t, name+" at "+age.String(), reason(sender(name).Verify(signed(name, sample(name), 0, now.Add(-age)), now)), want)
			assert.Equal(t, "has a hint", provider.RejectionHint(want) != "", want != "")
		}
		strict := settingsFor(name)
		strict.Tolerance = 5 * time.Second
		late := signed(name, sample(name), 0, now.Add(-6*time.Second))
		assert.Equal(t, name+" with a tolerance", reason(assert.Must(provider.New(name, strict)).Verify(late, now)), provider.ReasonStaleTimestamp)
	}
}

func TestKeepDropsCredentialsAndLeavesEnoughToSignLater(t *testing.T) {
	eachProvider(t, func(t *testing.T, name string, s provider.Sender) {
		received := signed(name, sample(name), 0, now)
		for _, header := range []string{"Authorization", "Cookie", "X-Hub-Signature", "X-Shopify-Access-Token", "X-Slack-Retry-Num", "X-Forwarded-For"} {
			received.Header.Set(header, "private")
		}
		kept := s.Keep(received)
		for header, values := range kept.Header {
			if header == signatureHeaders[name] || values[0] == "private" {
				t.Errorf("kept %s", header)
			}
		}
		assert.Equal(t, "event", assert.Must(s.Parse(kept)), assert.Must(s.Parse(received)))

		header, body, later := kept.Header.Clone(), slices.Clone(kept.Body), now.Add(72*time.Hour)
		assert.Equal(t, "days later", reason(s.Verify(signed(name, kept, 0, later), later)), "")
		forced := s.WithEventID(kept, "forced-1")
		assert.Equal(t, "forced", reason(s.Verify(signed(name, forced, 0, later), later)), "")
		assert.Equal(t, "the kept header afterwards", kept.Header, header)
		assert.Equal(t, "the kept body afterwards", kept.Body, body)
		if name == "twilio" {
			assert.Equal(t, "token", forced.Header.Get("I-Twilio-Idempotency-Token"), "forced-1")
		} else {
			assert.Equal(t, "forced id", assert.Must(s.Parse(forced)).ID, "forced-1")
		}
	})
}

func TestStandardReadsTheIDThatWasVerified(t *testing.T) {
	m := signed("standard", message(`{}`, "svix-id", "msg_1"), 0, now)
	m.Header.Set("Webhook-Id", "msg_forged")
	assert.Equal(t, "rejection", reason(sender("standard").Verify(m, now)), provider.ReasonMissingSignature)
}

func TestTwilioSignsTheURL(t *testing.T) {
	s, secret, m := sender("twilio"), settingsFor("twilio").Secrets[0], form("MessageSid=SM1&Media=b&Media=a")
	for address, want := range map[string]string{
		appURL: "", "https://app.example.com:443/hook": "", "https://user:pw@app.example.com/hook?a=1#rc=5": "",
		"https://app.example.com/other": provider.ReasonWrongSignature, "http://app.example.com/hook": provider.ReasonWrongSignature,
	} {
		assert.Equal(t, address, reason(s.Verify(assert.Must(s.Sign(m, secret, address, now)), now)), want)
	}
	forwarded := assert.Must(s.Sign(withQuery(m, "order=7"), secret, appURL+"?tenant=a", now))
	assert.Equal(t, "query", forwarded.Query, "tenant=a&order=7")
	assert.Equal(t, "another query", reason(s.Verify(withQuery(forwarded, "tenant=a&order=8"), now)), provider.ReasonWrongSignature)
}

func TestHMACSignsIDsAndOtherTimeFormats(t *testing.T) {
	for stamp, want := range map[string]string{"{timestamp}": "1800000000", "{timestamp_ms}": "1800000000000", "{timestamp_iso}": "2027-01-15T08:00:00Z"} {
		s := assert.Must(provider.New("hmac", provider.Settings{
			Secrets: []string{"secret"}, SignatureHeader: "X-Seal", TimestampHeader: "X-Time", Algorithm: "sha512",
			SignedContent: "{id}{body}" + stamp, IDField: "header:x-id",
		}))
		m := assert.Must(s.Sign(message("{}", "X-Id", "1"), "secret", appURL, now))
		assert.Equal(t, "timestamp", m.Header.Get("X-Time"), want)
		assert.Equal(t, "rejection", reason(s.Verify(m, now)), "")
		assert.Equal(t, "another id", reason(s.Verify(s.WithEventID(m, "2"), now)), provider.ReasonWrongSignature)
		m.Header.Set("X-Time", "1800000001")
		assert.Equal(t, "another time", reason(s.Verify(m, now)), provider.ReasonWrongSignature)
	}
}

func TestHandshakes(t *testing.T) {
	reply, isHandshake := sender("slack").Handshake(message(`{"type":"url_verification","challenge":"a\"<b"}`))
	assert.Equal(t, "Slack's challenge", []any{isHandshake, reply.Status, string(reply.Body)}, []any{true, http.StatusOK, `{"challenge":"a\"<b"}`})
	_, isHandshake = sender("github").Handshake(message(`{"zen":"."}`, "X-GitHub-Event", "ping"))
	assert.Equal(t, "GitHub's ping", isHandshake, true)
	eachProvider(t, func(t *testing.T, name string, s provider.Sender) {
		_, isHandshake := s.Handshake(sample(name))
		assert.Equal(t, "an event is a handshake", isHandshake, false)
		assert.Equal(t, "acknowledgement", s.Acknowledge().Status, http.StatusOK)
		assert.Equal(t, "TwiML", bytes.Contains(s.Acknowledge().Body, []byte("<Response/>")), name == "twilio")
	})
}

// A header that passes must hold the right signature, whatever surrounds it.
func FuzzSignatureHeader(f *testing.F) {
	names := provider.Names()
	senders, messages, proofs := make([]provider.Sender, len(names)), make([]provider.Message, len(names)), make([]string, len(names))
	for i, name := range names {
		settings := settingsFor(name)
		settings.Secrets = settings.Secrets[:1]
		senders[i] = assert.Must(provider.New(name, settings))
		messages[i] = signed(name, form("a=1", "Webhook-Id", "msg_1"), 0, now)
		header := messages[i].Header.Get(signatureHeaders[name])
		proofs[i] = header[len(header)-hex.EncodedLen(32)*min(1, len(header)/64):]
		if proofs[i] == "" { // base64, whose last characters have bits to spare
			proofs[i] = header[len(header)-base64.StdEncoding.EncodedLen(20) : len(header)-2]
		}
		f.Add(uint8(i), header)
		f.Add(uint8(i), "t=,v1=;ts=99999999999999999999;h1= v1, "+header)
	}
	f.Fuzz(func(t *testing.T, which uint8, header string) {
		i := int(which) % len(names)
		m := messages[i]
		m.Header = m.Header.Clone()
		m.Header.Set(signatureHeaders[names[i]], header)
		plain := strings.ToLower(strings.NewReplacer("\r", "", "\n", "").Replace(header))
		switch why := reason(senders[i].Verify(m, now)); {
		case why == "" && !strings.Contains(plain, strings.ToLower(proofs[i])):
			t.Errorf("%s accepted %q", names[i], header)
		case why != "" && provider.RejectionHint(why) == "":
			t.Errorf("%s gave the reason %q", names[i], why)
		}
	})
}
