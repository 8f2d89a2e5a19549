package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
)

// invoiceEvent is 2.5 kB in Stripe's own order and indentation.
func invoiceEvent() provider.Message {
	var fields strings.Builder
	for n := range 11 {
		fmt.Fprintf(&fields, "      \"amount_%d\": %d,\n      \"description_%d\": \"Subscription renewal, seat %d\",\n"+
			"      \"discount_%d\": null,\n      \"period_%d\": {\n        \"end\": 1800000000,\n        \"open\": false\n      },\n", n, 1000*n, n, n, n, n)
	}
	return message(`{
  "id": "evt_1QbenchBENCHbenchBENCH01",
  "object": "event",
  "api_version": "2026-12-16.endive",
  "created": 1800000000,
  "data": {
    "object": {
      "id": "in_1QbenchBENCHbenchBENCH01",
      "object": "invoice",
      "customer": "cus_benchBENCH0001",
      "customer_email": "customer@example.com",
`+fields.String()+`      "status": "paid"
    }
  },
  "livemode": true,
  "pending_webhooks": 1,
  "request": {
    "id": null,
    "idempotency_key": null
  },
  "type": "invoice.paid"
}`, "User-Agent", "Stripe/1.0")
}

func benchmarkReceive(b *testing.B, name string, m provider.Message) {
	s := sender(name)
	m = signed(name, m, 0, now)
	b.SetBytes(int64(len(m.Body)))
	b.ReportAllocs()
	for b.Loop() {
		if err := s.Verify(m, now); err != nil {
			b.Fatal(err)
		}
		assert.Must(s.Parse(s.Keep(m)))
	}
}

func BenchmarkStripeReceive(b *testing.B) { benchmarkReceive(b, "stripe", invoiceEvent()) }

func BenchmarkStripeSign(b *testing.B) {
	s, m, secret := sender("stripe"), invoiceEvent(), settingsFor("stripe").Secrets[0]
	b.ReportAllocs()
	for b.Loop() {
		assert.Must(s.Sign(m, secret, appURL, now))
	}
}

func BenchmarkSampleReceive(b *testing.B) {
	for _, name := range provider.Names() {
		b.Run(name, func(b *testing.B) { benchmarkReceive(b, name, sample(name)) })
	}
}

func BenchmarkGitHubLargePush(b *testing.B) {
	commits := strings.Repeat(`{"id":"0123456789abcdef0123456789abcdef01234567","added":["docs/a.md"],"message":"Add a page"},`, 5000)
	benchmarkReceive(b, "github", github("push", `{"ref":"refs/heads/main","commits":[`+commits+`{}],`+repository+`}`))
}
