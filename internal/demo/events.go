package demo

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"
	"time"
)

// stripeID looks random, and is the same for the same name, so that a resumed script repeats its ids.
func stripeID(prefix, name string) string {
	digest := sha256.Sum256([]byte(prefix + name))
	text := base32.StdEncoding.EncodeToString(digest[:])
	return prefix + "_1" + text[:2] + strings.ToLower(text[2:7]) + text[7:10] + strings.ToLower(text[10:15])
}

// event is a Stripe snapshot event.
type event struct {
	name      string // decides the id
	eventType string
	at        time.Time
	object    string
	testMode  bool
}

func newEvent(name, eventType string, at time.Time, object string) event {
	return event{name: name, eventType: eventType, at: at, object: object}
}

func (e event) id() string { return stripeID("evt", e.name) }

func (e event) body() []byte {
	return fmt.Appendf(nil, `{"id":%q,"object":"event","api_version":"2026-12-16.endive","created":%d,"data":{"object":%s},`+
		`"livemode":%t,"pending_webhooks":1,"request":{"id":%q,"idempotency_key":null},"type":%q}`,
		e.id(), e.at.Unix(), e.object, !e.testMode, stripeID("req", e.name), e.eventType)
}

// customer makes the Stripe objects of one customer, who has one order, subscription, invoice and charge.
type customer struct {
	number int
	email  string // made from the number if empty
	inSale bool
}

func (c customer) id(prefix string) string { return stripeID(prefix, fmt.Sprint(c.number)) }

func (c customer) order() string { return fmt.Sprintf("ord_%d", c.number) }

func (c customer) amount() int { return 1900 + c.number%7*500 }

func (c customer) address() string {
	return cmp.Or(c.email, fmt.Sprintf("customer-%d@example.com", c.number))
}

func (c customer) name() string { return fmt.Sprintf("Sample Customer %d", c.number) }

func (c customer) details() string {
	return fmt.Sprintf(`"address":{"city":"Exampleton","country":"US","line1":"%d Placeholder Street","line2":null,`+
		`"postal_code":"94107","state":"CA"},"email":%q,"name":%q,"phone":"+1415555%04d"`,
		1+c.number%900, c.address(), c.name(), 100+c.number%100)
}

func (c customer) metadata() string {
	if c.inSale {
		return fmt.Sprintf(`{"order_id":%q,"campaign":"flash-sale"}`, c.order())
	}
	return fmt.Sprintf(`{"order_id":%q}`, c.order())
}

func (c customer) record() string {
	return fmt.Sprintf(`{"id":%q,"object":"customer",%s,"balance":0,"currency":"usd","delinquent":false,"metadata":%s,`+
		`"preferred_locales":["en-US"],"tax_exempt":"none"}`, c.id("cus"), c.details(), c.metadata())
}

func (c customer) checkout(paymentStatus string) string {
	return fmt.Sprintf(`{"id":%q,"object":"checkout.session","amount_subtotal":%d,"amount_total":%[2]d,"currency":"usd",`+
		`"customer":%q,"customer_details":{%s},"metadata":%s,"mode":"payment","payment_intent":%q,`+
		`"payment_method_types":["card"],"payment_status":%q,"status":"complete","success_url":"https://shop.example.com/thanks"}`,
		c.id("cs_live"), c.amount(), c.id("cus"), c.details(), c.metadata(), c.id("pi"), paymentStatus)
}

func (c customer) subscription(status, price string) string {
	return fmt.Sprintf(`{"id":%q,"object":"subscription","cancel_at_period_end":false,"collection_method":"charge_automatically",`+
		`"currency":"usd","customer":%q,"items":{"object":"list","data":[{"id":%q,"object":"subscription_item",`+
		`"price":{"id":%q,"currency":"usd","recurring":{"interval":"month"},"unit_amount":%d},"quantity":1}]},`+
		`"latest_invoice":%q,"metadata":{},"status":%q}`,
		c.id("sub"), c.id("cus"), c.id("si"), price, c.amount(), c.id("in"), status)
}

func (c customer) invoice() string {
	return fmt.Sprintf(`{"id":%q,"object":"invoice","amount_due":%d,"amount_paid":%[2]d,"amount_remaining":0,"attempt_count":1,`+
		`"billing_reason":"subscription_create","currency":"usd","customer":%q,"customer_email":%q,"customer_name":%q,`+
		`"parent":{"type":"subscription_details","subscription_details":{"subscription":%q}},"status":"paid","total":%[2]d}`,
		c.id("in"), c.amount(), c.id("cus"), c.address(), c.name(), c.id("sub"))
}

func (c customer) charge(currency string, refunded bool) string {
	return fmt.Sprintf(`{"id":%q,"object":"charge","amount":%d,"billing_details":{%s},"captured":true,"currency":%q,"customer":%q,`+
		`"outcome":{"network_status":"approved_by_network","risk_level":"normal","type":"authorized"},"paid":true,"payment_intent":%q,`+
		`"payment_method_details":{"type":"card","card":{"brand":"visa","last4":"4242"}},"refunded":%t,"status":"succeeded"}`,
		c.id("ch"), c.amount(), c.details(), currency, c.id("cus"), c.id("pi"), refunded)
}

func (c customer) dispute() string {
	return fmt.Sprintf(`{"id":%q,"object":"dispute","amount":%d,"charge":%q,"currency":"usd","reason":"product_not_received",`+
		`"status":"needs_response"}`, c.id("du"), c.amount(), c.id("ch"))
}
