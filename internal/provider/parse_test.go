package provider_test

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/property"
)

const (
	nowText    = "2027-01-15T08:00:00Z"
	repository = `"repository":{"id":5,"name":"shop","pushed_at":1800000000,"owner":{"id":9,"login":"example"}}`
	issueEvent = `{"action":"closed","issue":{"id":9007199254740993,"number":7,"updated_at":"` + nowText + `"},` + repository + `}`
)

func github(event, body string) provider.Message {
	return message(body, "X-GitHub-Event", event, "X-GitHub-Delivery", "d1")
}

func githubForm(event, body string) provider.Message {
	return form("payload="+url.QueryEscape(body), "X-GitHub-Event", event, "X-GitHub-Delivery", "d1")
}

func shopify(topic, body string, headers ...string) provider.Message {
	return message(body, append([]string{"X-Shopify-Topic", topic, "X-Shopify-Webhook-Id", "w1", "X-Shopify-Event-Id", "shared",
		"X-Shopify-Shop-Domain", "Example.myshopify.com", "X-Shopify-Triggered-At", nowText, "X-Shopify-Api-Version", "2026-01"}, headers...)...)
}

func TestIdentities(t *testing.T) {
	for _, c := range []struct {
		name, provider string
		message        provider.Message
		want           string // id, account, type, kind, object and lookups
	}{
		{"Connect", "stripe", message(`{"id":"evt_1","account":"acct_1","type":"invoice.paid","created":1800000000,"request":"req_1",
			"data":{"object":{"id":"in_1","object":"invoice","customer":"cus_1","customer_email":"a@example.com"}}}`),
			"evt_1|acct_1|invoice.paid|invoice|in_1|cus_1,a@example.com"},
		{"a customer, with a BOM", "stripe", message("\ufeff" + `{"data":{"previous_attributes":{"id":"x"},"object":{"id":"cus_1","object":"customer",
			"email":"a@example.com"}},"request":{"id":"req_1"},"id":"evt_1","type":"customer.updated","created":1800000000}` + "\r\n"),
			"evt_1||customer.updated|customer|cus_1|cus_1,a@example.com"},
		{"no object id", "stripe", message(`{"id":"evt_1","type":"balance.available","request":null,"created":1800000000,"data":{"object":{"object":"balance"}}}`),
			"evt_1||balance.available|balance||"},
		{"thin", "stripe", message(`{"id":"evt_1","object":"v2.core.event","type":"v2.core.account[identity].updated","context":"acct_1",
			"created":"` + nowText + `","related_object":{"id":"acct_2","type":"v2.core.account"}}`),
			"evt_1|acct_1|v2.core.account[identity].updated|v2.core.account|acct_2|"},
		{"JSON", "github", github("issues", issueEvent), "d1|9|issues.closed|issue|9007199254740993|"},
		{"form", "github", githubForm("issues", issueEvent), "d1|9|issues.closed|issue|9007199254740993|"},
		{"push", "github", github("push", `{"ref":"refs/heads/main","pusher":{"email":"a@example.com"},`+repository+`}`),
			"d1|9|push|ref|5:f921bd05e68b03740c450e565e0e6173|a@example.com"},
		{"alert", "github", github("dependabot_alert", `{"action":"fixed","alert":{"number":2,"updated_at":"`+nowText+`"},`+repository+`}`),
			"d1|9|dependabot_alert.fixed|dependabot_alert|5:2|"},
		{"classic", "shopify", shopify("orders/paid", `{"id":820982911946154508,"email":"a@example.com","customer":{"id":3,"email":"a@example.com"}}`),
			"w1|example.myshopify.com|orders/paid|order|820982911946154508|3,a@example.com"},
		{"only a global id", "shopify", shopify("companies/update", `{"admin_graphql_api_id":"gid://shopify/Company/4"}`),
			"w1|example.myshopify.com|companies/update|company|4|"},
		{"only an owner", "shopify", shopify("product_publications/create", `{"id":null,"product_id":4}`),
			"w1|example.myshopify.com|product_publications/create|product|4|"},
		{"inventory", "shopify", shopify("inventory_levels/update", `{"inventory_item_id":1,"location_id":2}`),
			"w1|example.myshopify.com|inventory_levels/update|inventory_level|1:2|"},
		{"Events", "shopify", message(`{}`, "Shopify-Topic", "Product", "Shopify-Action", "update", "Shopify-Webhook-Id", "w1",
			"Shopify-Resource-Id", "gid://shopify/Product/4", "Shopify-Triggered-At", nowText), "w1||Product/update|product|4|"},
		{"subscription", "paddle", message(`{"event_id":"evt_1","notification_id":"ntf_1","event_type":"subscription.past_due",
			"occurred_at":"` + nowText + `","data":{"id":"sub_1","customer_id":"ctm_1"}}`), "evt_1||subscription.past_due|subscription|sub_1|ctm_1"},
		{"standard", "standard", message(`{"type":"user.created","timestamp":"`+nowText+`","data":{"id":1}}`, "webhook-id", "m1"), "m1||user.created||1|"},
		{"Svix", "standard", message(`{"event_type":"ping","timestamp":1800000000000}`, "svix-id", "m1"), "m1||ping|||"},
		{"an edit", "slack", message(`{"type":"event_callback","event_id":"Ev1","team_id":"T1","event":{"type":"message","channel":"C1",
			"ts":"2.0","event_ts":"1800000000.000000","message":{"ts":"1.0"}}}`), "Ev1|T1|message|message|C1:1.0|"},
		{"status", "twilio", form("AccountSid=AC1&MessageSid=SM1&MessageStatus=delivered&To=%2B15005550006&Timestamp=" + url.QueryEscape(now.Format(time.RFC1123Z))),
			"SM1:delivered|AC1|message.delivered|message|SM1|+15005550006"},
		{"form", "hmac", form("id=e1&timestamp=1800000000"), "e1||untyped|||"},
		{"JSON labelled as a form", "hmac", form(`{"id":"e1","type":"a","timestamp":"2027-01-15 08:00:00"}`), "e1||a|||"},
	} {
		t.Run(c.provider+" "+c.name, func(t *testing.T) {
			s := sender(c.provider)
			e := assert.Must(s.Parse(s.Keep(c.message)))
			assert.Equal(t, "identities", strings.Join([]string{e.ID, e.Account, e.Type, e.ObjectKind, e.ObjectID, strings.Join(e.Lookups, ",")}, "|"), c.want)
			assert.Equal(t, "time", e.OccurredAt, now)
			assert.Equal(t, "document", e.Document, assert.Must(s.Document(c.message)))
		})
	}
}

func TestConfiguredFields(t *testing.T) {
	settings := settingsFor("hmac")
	settings.IDField, settings.TypeField, settings.AccountField = "header:x-request-id", "events.0.name", "shop.id"
	settings.ObjectField, settings.ObjectKindField, settings.TimeField = ".", "header:X-Kind", "at"
	s := assert.Must(provider.New("hmac", settings))
	m := message(`{"id":4,"events":[{"name":"sold"}],"shop":{"id":2},"at":1800000000.25}`, "X-Request-Id", "r1", "X-Kind", "order")
	assert.Equal(t, "event", assert.Must(s.Parse(s.Keep(m))), provider.Event{
		ID: "r1", Account: "2", Type: "sold", ObjectKind: "order", ObjectID: "4", OccurredAt: now.Add(time.Second / 4), Document: m.Body,
	})
}

func TestEventsWithoutAnIDAreToldApartByContent(t *testing.T) {
	settings := settingsFor("hmac")
	settings.IDField = ""
	for s, body := range map[provider.Sender]string{
		assert.Must(provider.New("hmac", settings)): "id=1&status=",
		sender("twilio"): "CallSid=CA1&CallStatus=in-progress&Digits=",
		sender("slack"):  "command=%2Fship&trigger_id=",
	} {
		id := func(suffix string) string { return assert.Must(s.Parse(form(body + suffix))).ID }
		if first, repeat, second := id("1"), id("1"), id("2"); first != repeat || first == second {
			t.Errorf("%s: ids %q, %q and %q", body, first, repeat, second)
		}
	}
}

func TestStripeModeMustMatch(t *testing.T) {
	for _, live := range []bool{true, false} {
		settings := settingsFor("stripe")
		settings.Livemode = live
		for text, eventIsLive := range map[string]bool{"true": true, "false": false} {
			e := assert.Must(assert.Must(provider.New("stripe", settings)).Parse(message(`{"id":"evt_1","type":"a","livemode":` + text + `}`)))
			assert.Equal(t, "unsupported", e.Unsupported != "", live != eventIsLive)
		}
	}
}

func TestAwkwardIDsAreKeptExactly(t *testing.T) {
	for raw, want := range map[string]string{
		`"a\u0000b"`: "a\x00b", "\"a\xff\"": "a\xff", "\"a\xfe\\n\"": "a\xfe\n", `"\ufffd"`: "\ufffd", `"\ud83d\ude00"`: "😀",
		`"\ud800"`: "\xed\xa0\x80", `"\ud801"`: "\xed\xa0\x81", `"\udc00\ud800\u0041"`: "\xed\xb0\x80\xed\xa0\x80A", `"\\ud800"`: `\ud800`,
		`123456789012345678901234567890`: "123456789012345678901234567890", `1.50e+400`: "1.50e+400",
	} {
		e := assert.Must(sender("stripe").Parse(message(`{"id":` + raw + `,"type":"a","data":{"object":{"id":` + raw + `}}}`)))
		assert.Equal(t, raw, []string{e.ID, e.ObjectID}, []string{want, want})
	}
}

func TestAnyIDSurvivesBeingWritten(t *testing.T) {
	stripe, hmac, outbox := sender("stripe"), sender("hmac"), provider.Builtin("outbox")
	property.Check(t, func(t *rapid.T) {
		id := string(rapid.SliceOfN(rapid.Byte(), 1, 20).Draw(t, "id"))
		for _, e := range []provider.Event{
			assert.Must(stripe.Parse(stripe.WithEventID(message(`{"id":"a","type":"b"}`), id))),
			assert.Must(hmac.Parse(hmac.WithEventID(form("id=a&list=1&list=2"), id))),
			assert.Must(outbox.Parse(outbox.Keep(provider.BuiltinMessage(id, "a", now, nil)))),
		} {
			if e.ID != id {
				t.Fatalf("got %q", e.ID)
			}
		}
	})
}

func TestTextAgreesWithEncodingJSON(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		if got := provider.Text(gjson.ParseBytes(assert.Must(json.Marshal(text)))); got != text {
			t.Fatalf("got %q", got)
		}
	})
}

func TestForcingChangesOnlyTheID(t *testing.T) {
	const rest = `, "z":1.0, "a":"<\u00e9>", "data":{"id":"evt_1"} }` + "\n"
	assert.Equal(t, "body", string(sender("stripe").WithEventID(message(`{ "id" : "evt_1"`+rest), "evt_2").Body), `{ "id" : "evt_2"`+rest)
	assert.Equal(t, "an unreadable body", string(sender("stripe").WithEventID(message("text"), "evt_2").Body), "text")
}

func TestEventStringsDoNotShareTheBody(t *testing.T) {
	eachProvider(t, func(t *testing.T, name string, s provider.Sender) {
		m := sample(name)
		copied := m
		copied.Body = bytes.Clone(m.Body)
		e, want := assert.Must(s.Parse(m)), assert.Must(s.Parse(copied))
		clear(m.Body)
		e.Document, want.Document = nil, nil
		assert.Equal(t, "after the body is overwritten", e, want)
	})
}

func TestUnreadableBodiesAreRefusedWithoutBeingQuoted(t *testing.T) {
	eachProvider(t, func(t *testing.T, name string, s provider.Sender) {
		m := sample(name)
		for mediaType, bodies := range map[string][]string{
			"application/json": {"", "private", `{"id":"private"`, `{"id":"private"} x`, strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)},
			formType:           {"private=%zz"},
		} {
			for _, body := range bodies {
				m.Body = []byte(body)
				m.Header.Set("Content-Type", mediaType)
				if _, err := s.Parse(m); err == nil || strings.Contains(err.Error(), "private") {
					t.Errorf("%.20s: %v", m.Body, err)
				}
			}
		}
	})
}

func TestGitHubNeedsAnObject(t *testing.T) {
	if e, err := sender("github").Parse(github("0", `"[[ "`)); err == nil {
		t.Errorf("read %+v", e)
	}
}

func TestNestingLimit(t *testing.T) {
	s := sender("stripe")
	nested := func(depth int) provider.Message {
		return message(`{"id":"\"` + strings.Repeat("[", 500) + `","type":"a","x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}")
	}
	assert.Must(s.Parse(nested(provider.MaxDepth)))
	_, err := s.Parse(nested(provider.MaxDepth + 1))
	assert.Equal(t, "error", err.Error(), "the body's JSON is nested more than 128 levels deep")
	bomb := nested(1_000_000)
	assert.Equal(t, "allocations, whatever the depth", testing.AllocsPerRun(1, func() { _, _ = s.Parse(bomb) }), 1)
}

func TestTimesThatCannotBeStoredAreAbsent(t *testing.T) {
	for _, created := range []string{`0`, `-5`, `1e400`, `9223372036854775807`, `"soon"`, `"0001-01-01T00:00:00Z"`, `null`, `{}`} {
		assert.Equal(t, created, assert.Must(sender("stripe").Parse(message(`{"id":"a","type":"b","created":`+created+`}`))).OccurredAt, time.Time{})
	}
}

func TestBuiltinMessages(t *testing.T) {
	outbox, m := provider.Builtin("outbox"), provider.BuiltinMessage("ship:1\n", "ship", now, []byte(`{"id": 7}`))
	assert.Equal(t, "body", string(m.Body), `{"type":"ship","timestamp":"`+nowText+`","data":{"id": 7}}`)
	assert.Equal(t, "header", m.Header.Get("Webhook-Id"), "ship:1%0A")
	assert.Equal(t, "event", assert.Must(outbox.Parse(m)), provider.Event{ID: "ship:1\n", Type: "ship", ObjectID: "7", OccurredAt: now, Document: m.Body})
	m = assert.Must(outbox.Sign(m, settingsFor("standard").Secrets[0], appURL, now))
	assert.Equal(t, "at a standard source", reason(sender("standard").Verify(m, now)), "")
	assert.Equal(t, "posted to the outbox", reason(outbox.Verify(m, now)), provider.ReasonWrongSignature)

	alert := provider.AlertMessage(provider.Alert{ID: "a1", Type: "delay", At: now, Text: "<!channel> & \xff", Owner: "R&D", Source: "billing"})
	assert.Equal(t, "alert", string(alert.Body), `{"type":"delay","timestamp":"`+nowText+`","text":"&lt;!channel&gt; &amp; `+"\ufffd"+
		`","owner":"R&D","source":"billing","route":"","url":""}`)
}

func TestSamplesHaveTheAskedTypeAndFreshIDs(t *testing.T) {
	for name, types := range map[string][]string{
		"stripe": {"customer.subscription.updated", "v1.billing.meter.no_meter_found"}, "github": {"push", "pull_request.opened"},
		"shopify": {"products/update"}, "paddle": {"price.created"}, "slack": {"message"}, "twilio": {"call.completed", "other"},
		"standard": {"a.b"}, "hmac": {"a.b"},
	} {
		for _, eventType := range types {
			parse := func() provider.Event {
				return assert.Must(sender(name).Parse(assert.Must(provider.Sample(name, settingsFor(name), eventType))))
			}
			first, second := parse(), parse()
			assert.Equal(t, name, []any{first.Type, first.Unsupported, first.ID == second.ID}, []any{eventType, "", false})
		}
	}
}

func FuzzParse(f *testing.F) {
	var senders []provider.Sender
	for _, name := range provider.Names() {
		senders = append(senders, sender(name))
		f.Add(sample(name).Body, name == "twilio")
	}
	f.Fuzz(func(t *testing.T, body []byte, isForm bool) {
		m := shopify("orders/paid", string(body), "X-GitHub-Event", "issues", "X-GitHub-Delivery", "d1", "Webhook-Id", "m1")
		if isForm {
			m.Header.Set("Content-Type", formType)
		}
		for _, s := range senders {
			s.Handshake(m)
			s.WithEventID(m, "forced")
			if e, err := s.Parse(m); err == nil && (e.ID == "" || e.Type == "" || !json.Valid(e.Document)) {
				t.Errorf("%T gave %+v", s, e)
			}
		}
	})
}
