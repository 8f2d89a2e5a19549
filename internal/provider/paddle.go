package provider

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"
	"time"
)

const paddleSignatureHeader = "Paddle-Signature"

var paddleScheme = scheme{sha256.New, hexEncoding, prefixedKey("pdl_ntfset_", "the notification destination's secret key")}

// paddle reads Paddle Billing notifications.
type paddle struct {
	plainJSON
	listsWithKey
	*signer
}

func newPaddle(s Settings) (Sender, error) {
	sg, err := newSigner(paddleScheme, s)
	if err != nil {
		return nil, err
	}
	return withPaddleAPI(&paddle{signer: sg}, s)
}

func (p *paddle) Verify(m Message, now time.Time) error {
	header := m.Header.Get(paddleSignatureHeader)
	if header == "" {
		return errMissingSignature
	}
	timestamp := tagged(header, ";", "ts=")
	return p.verifyAt(timestamp, now, content{before: timestamp + ":", body: m.Body}, appendTagged(nil, header, ";", "h1=")...)
}

func (p *paddle) Sign(m Message, secret, _ string, now time.Time) (Message, error) {
	timestamp := unixText(now)
	signature, err := p.sign(secret, content{before: timestamp + ":", body: m.Body})
	return m.withHeader(paddleSignatureHeader, "ts="+timestamp+";h1="+signature), err
}

var (
	paddleLookups = under("data", "customer_id email")
	paddleFields  = newFieldSet(paddleLookups, strings.Fields("event_id event_type occurred_at data.id"))
)

func (*paddle) Parse(m Message) (Event, error) {
	f, err := paddleFields.read(withoutBOM(m.Body))
	if err != nil {
		return Event{}, err
	}
	e := Event{ID: f.text("event_id"), Type: f.text("event_type"), ObjectID: f.text("data.id"), OccurredAt: f.time("occurred_at")}
	e.ObjectKind, _, _ = strings.Cut(e.Type, ".")
	if e.ObjectKind == "customer" {
		e.addLookup(e.ObjectID)
	}
	return f.event(e, paddleLookups)
}

func (*paddle) WithEventID(m Message, id string) Message {
	if view(withoutBOM(m.Body)).Get("notification_id").Exists() { // some applications deduplicate by this one
		m = m.withText("notification_id", id)
	}
	return m.withText("event_id", id)
}

func (*paddle) LookupPaths() []string { return paddleLookups }

func (*paddle) SafePaths() []string {
	return slices.Concat(
		strings.Fields("event_id event_type occurred_at notification_id"),
		under("data data.items.# data.items.#.price data.items.#.product data.details.line_items.# data.payments.#",
			`id type status action origin collection_mode currency_code amount quantity recurring error_code
			customer_id address_id business_id subscription_id transaction_id invoice_id invoice_number discount_id
			product_id price_id item_id payment_attempt_id unit_price.amount unit_price.currency_code totals.*
			billing_cycle.interval billing_cycle.frequency method_details.type
			created_at updated_at started_at billed_at first_billed_at next_billed_at previously_billed_at
			captured_at paused_at canceled_at`),
		under("data", `details.totals.* payout_totals.total payout_totals.currency_code billing_period.starts_at
			billing_period.ends_at current_billing_period.starts_at current_billing_period.ends_at
			scheduled_change.action scheduled_change.effective_at scheduled_change.resume_at`),
	)
}

func (*paddle) sample(eventType string, now time.Time) Message {
	return newMessage(jsonType, jsonf(`{"event_id":%s,"event_type":%s,"occurred_at":%s,"notification_id":%s,`+
		`"data":{"id":%s,"customer_id":"ctm_sample","currency_code":"USD"}}`,
		sampleID("evt_"), cmp.Or(eventType, "transaction.completed"), now.Format(time.RFC3339Nano), sampleID("ntf_"), sampleID("obj_")))
}
