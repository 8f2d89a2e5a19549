package provider

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"
	"time"
)

const stripeSignatureHeader = "Stripe-Signature"

var stripeScheme = scheme{sha256.New, hexEncoding, prefixedKey("whsec_", "the endpoint's signing secret")}

// stripe reads snapshot events (object "event") and thin events (object "v2.core.event").
type stripe struct {
	plainJSON
	listsWithKey
	*signer
	livemode, thinEvents bool
}

func newStripe(s Settings) (Sender, error) {
	sg, err := newSigner(stripeScheme, s)
	if err != nil {
		return nil, err
	}
	return withStripeAPI(&stripe{signer: sg, livemode: s.Livemode, thinEvents: s.ThinEvents}, s)
}

func (s *stripe) Verify(m Message, now time.Time) error {
	header := m.Header.Get(stripeSignatureHeader)
	if header == "" {
		return errMissingSignature
	}
	timestamp := tagged(header, ",", "t=")
	claimed := appendTagged(make([]string, 0, 2), header, ",", "v1=")
	return s.verifyAt(timestamp, now, content{before: timestamp + ".", body: m.Body}, claimed...)
}

func (s *stripe) Sign(m Message, secret, _ string, now time.Time) (Message, error) {
	timestamp := unixText(now)
	signature, err := s.sign(secret, content{before: timestamp + ".", body: m.Body})
	return m.withHeader(stripeSignatureHeader, "t="+timestamp+",v1="+signature), err
}

var (
	stripeLookups = under("data.object",
		"customer customer.id customer_email email receipt_email customer_details.email billing_details.email")
	stripeFields = newFieldSet(stripeLookups, strings.Fields(`id type created livemode account context
		data.object.id data.object.object related_object.id related_object.type`))
)

func (s *stripe) Parse(m Message) (Event, error) {
	f, err := stripeFields.read(withoutBOM(m.Body))
	if err != nil {
		return Event{}, err
	}
	e := Event{
		ID:         f.text("id"),
		Account:    f.text("account", "context"),
		Type:       f.text("type"),
		ObjectKind: f.text("data.object.object", "related_object.type"),
		ObjectID:   f.text("data.object.id", "related_object.id"),
		OccurredAt: f.time("created"),
	}
	switch livemode := f.raw("livemode"); {
	case s.livemode && livemode == "false":
		e.Unsupported = "This is a test-mode event, and the source takes only live ones (livemode = true)."
	case !s.livemode && livemode == "true":
		e.Unsupported = "This is a live event, and the source takes only test-mode ones (livemode = false)."
	}
	switch e.ObjectKind {
	case "customer":
		e.addLookup(e.ObjectID)
	case "entitlements.active_entitlement_summary", "cash_balance":
		e.ObjectID = f.text("data.object.customer") // one for each customer, with no id of its own
	}
	return f.event(e, stripeLookups)
}

func (*stripe) WithEventID(m Message, id string) Message { return m.withText("id", id) }

func (*stripe) LookupPaths() []string { return stripeLookups }

func (*stripe) SafePaths() []string {
	const (
		common = `id object type status created livemode currency amount quantity active deleted`
		object = common + ` account customer subscription invoice charge payment_intent setup_intent
			payment_method default_payment_method latest_invoice latest_charge balance_transaction
			product price default_price schedule subscription_item refund transfer payout application
			credit_note review dispute on_behalf_of parent.type parent.subscription_details.subscription
			amount_due amount_paid amount_remaining amount_received amount_capturable amount_captured
			amount_refunded amount_reversed amount_subtotal amount_total amount_off percent_off
			application_fee_amount subtotal total tax balance starting_balance ending_balance unit_amount
			paid captured refunded disputed delinquent attempted attempt_count auto_advance open actionable
			mode payment_status billing_reason collection_method capture_method cancellation_reason reason
			failure_code failure_reason fraud_type end_behavior usage payment_method_types.#
			interval interval_count recurring.interval recurring.interval_count billing_scheme
			charges_enabled payouts_enabled details_submitted requirements.disabled_reason
			updated period_start period_end current_period_start current_period_end billing_cycle_anchor
			start_date trial_start trial_end cancel_at cancel_at_period_end canceled_at ended_at expires_at
			due_date next_payment_attempt arrival_date effective_at voided_at completed_at released_at
			status_transitions.* evidence_details.due_by cancellation_details.reason pause_collection.behavior
			outcome.type outcome.network_status outcome.reason outcome.risk_level next_action.type
			payment_method_details.type last_payment_error.type last_payment_error.code
			last_payment_error.decline_code last_setup_error.type last_setup_error.code
			available.#.amount available.#.currency pending.#.amount pending.#.currency`
		item = common + ` subscription subscription_item proration period.start period.end
			current_period_start current_period_end amount_subtotal amount_total feature lookup_key
			price.id price.product price.unit_amount price.currency price.recurring.interval
			plan.id plan.product plan.amount plan.interval pricing.price_details.price pricing.price_details.product`
	)
	paths := slices.Concat(
		strings.Fields(`id object type created livemode api_version account context pending_webhooks
			request request.id related_object.id related_object.type reason.type reason.request.id`),
		under("data.object data.previous_attributes", object),
	)
	for _, root := range []string{"data.object", "data.previous_attributes"} {
		lists := under(root, "items.data.# lines.data.# line_items.data.# refunds.data.# entitlements.data.#")
		paths = slices.Concat(paths, under(strings.Join(lists, " "), item), under(root+".plan", common+" product interval"))
	}
	return paths
}

func (s *stripe) sample(eventType string, now time.Time) Message {
	livemode := strconv.FormatBool(s.livemode)
	if s.thinEvents || isThinType(eventType) {
		id := sampleID("acct_")
		return newMessage(jsonType, jsonf(`{"id":%s,"object":"v2.core.event","type":%s,"created":%s,"livemode":`+livemode+
			`,"related_object":{"id":%s,"type":"v2.core.account","url":%s}}`,
			sampleID("evt_"), cmp.Or(eventType, "v2.core.account.updated"), now.Format(time.RFC3339), id, "/v2/core/accounts/"+id))
	}
	eventType = cmp.Or(eventType, "invoice.paid")
	kind := eventType[:max(0, strings.LastIndex(eventType, "."))]
	if kind != "checkout.session" {
		kind = kind[strings.LastIndex(kind, ".")+1:]
	}
	return newMessage(jsonType, jsonf(`{"id":%s,"object":"event","api_version":"`+stripeVersion+`","type":%s,"created":`+unixText(now)+
		`,"livemode":`+livemode+`,"data":{"object":{"id":%s,"object":%s,"customer":"cus_sample","customer_email":"customer@example.com",`+
		`"amount":2000,"currency":"usd"}}}`, sampleID("evt_"), eventType, sampleID("obj_"), kind))
}

func isThinType(eventType string) bool { return hasAnyPrefix(eventType, "v1.", "v2.") }
