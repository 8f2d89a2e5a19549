package provider

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Classic webhooks and the newer Events send the same headers under different prefixes.
const (
	shopifyClassic = "X-Shopify-"
	shopifyEvents  = "Shopify-"
)

var shopifyScheme = scheme{sha256.New, base64Encoding,
	textKey("the app's client secret or the store's webhook secret", "shpat_", "shpca_", "shppa_", "shprt_", "whsec_")}

// shopify reads both header families. Only the body is signed: not the id, topic, shop or time.
type shopify struct {
	plainJSON
	*signer
}

func newShopify(s Settings) (Sender, error) {
	sg, err := newSigner(shopifyScheme, s)
	if err != nil {
		return nil, err
	}
	return withShopifyAPI(&shopify{signer: sg}, s)
}

func shopifyHeader(m Message, name string) string {
	return cmp.Or(m.Header.Get(shopifyClassic+name), m.Header.Get(shopifyEvents+name))
}

// withShopifyHeader sets a header in each family that the message came with.
func withShopifyHeader(m Message, name, value string) Message {
	events := m.Header.Get(shopifyEvents+"Topic") != ""
	if events {
		m = m.withHeader(shopifyEvents+name, value)
	}
	if !events || m.Header.Get(shopifyClassic+"Topic") != "" {
		m = m.withHeader(shopifyClassic+name, value)
	}
	return m
}

func (s *shopify) Verify(m Message, _ time.Time) error {
	signature := shopifyHeader(m, "Hmac-Sha256")
	if signature == "" {
		return errMissingSignature
	}
	return s.verify(content{body: m.Body}, signature)
}

func (s *shopify) Sign(m Message, secret, _ string, _ time.Time) (Message, error) {
	signature, err := s.sign(secret, content{body: m.Body})
	return withShopifyHeader(m, "Hmac-Sha256", signature), err
}

func (*shopify) Keep(m Message) Message { return m.keepingPrefixed(shopifyClassic, shopifyEvents) }

var (
	shopifyLookups = strings.Fields("customer.id customer_id customer.email email contact_email email_address")
	// shopifyIDs is where the object's id may be, best first. Some topics wrap their object.
	shopifyIDs = strings.Fields(`id admin_graphql_api_id fulfillment_order.id original_fulfillment_order.id
		order_edit.order_id app_subscription.admin_graphql_api_id app_purchase_one_time.admin_graphql_api_id
		collection_listing.collection_id product_listing.product_id scheduled_product_listing.product_id`)
	// shopifyOwners names the object of a payload that has no id of its own.
	shopifyOwners = strings.Fields("subscription_contract_id order_id product_id collection_id customer_id")
	shopifyFields = newFieldSet(shopifyLookups, shopifyIDs, shopifyOwners, strings.Fields("inventory_item_id location_id updated_at"))
)

func (*shopify) Parse(m Message) (Event, error) {
	f, err := shopifyFields.read(withoutBOM(m.Body))
	if err != nil {
		return Event{}, err
	}
	topic := shopifyHeader(m, "Topic")
	e := Event{
		ID:         shopifyHeader(m, "Webhook-Id"),
		Account:    strings.ToLower(shopifyHeader(m, "Shop-Domain")),
		Type:       topic,
		ObjectID:   shopifyID(cmp.Or(m.Header.Get(shopifyEvents+"Resource-Id"), f.text(shopifyIDs...))),
		OccurredAt: parseTime(cmp.Or(shopifyHeader(m, "Triggered-At"), f.text("updated_at"))),
	}
	if strings.Trim(e.ObjectID, "0123456789") != "" {
		e.ObjectID = opaque(e.ObjectID) // such as a cart's, which is the token that opens it
	}
	if action := m.Header.Get(shopifyEvents + "Action"); action != "" && topic != "" {
		e.Type = topic + "/" + action
	}
	kind := shopifyKind(topic)
	if item := f.text("inventory_item_id"); kind == "inventory_level" && item != "" {
		e.ObjectID = item + ":" + f.text("location_id")
	}
	for _, owner := range shopifyOwners {
		if e.ObjectID == "" {
			kind, e.ObjectID = strings.TrimSuffix(owner, "_id"), f.text(owner)
		}
	}
	if e.ObjectID != "" {
		e.ObjectKind = kind
	}
	if kind == "customer" {
		e.addLookup(e.ObjectID)
	}
	return f.event(e, shopifyLookups)
}

// shopifyKind is the singular of a topic's resource. Deletions carry nothing else to tell it by.
func shopifyKind(topic string) string {
	resource, _, _ := strings.Cut(strings.ToLower(topic), "/")
	if stem, ok := strings.CutSuffix(resource, "ies"); ok {
		return stem + "y"
	}
	if strings.HasSuffix(resource, "sses") {
		return strings.TrimSuffix(resource, "es")
	}
	return strings.TrimSuffix(resource, "s")
}

// shopifyID reduces "gid://shopify/Order/1" to "1", so that an object has one id under every topic.
func shopifyID(id string) string {
	if !strings.HasPrefix(id, "gid://shopify/") {
		return id
	}
	return id[strings.LastIndex(id, "/")+1:]
}

func (*shopify) WithEventID(m Message, id string) Message {
	m = withShopifyHeader(m, "Webhook-Id", id)
	if shopifyHeader(m, "Event-Id") != "" { // older applications deduplicate by this one
		m = withShopifyHeader(m, "Event-Id", id)
	}
	return m
}

func (*shopify) LookupPaths() []string { return shopifyLookups }

func (*shopify) SafePaths() []string {
	const leaves = `admin_graphql_api_id order_id product_id variant_id customer_id location_id inventory_item_id
		line_item_id fulfillment_id collection_id checkout_id subscription_contract_id status kind type test
		financial_status fulfillment_status shipment_status request_status cancel_reason error_code restock_type
		currency currency_code presentment_currency amount price total_price subtotal_price total_tax total_discounts
		total_outstanding current_total_price subtotal quantity available inventory_quantity sku
		created_at updated_at processed_at cancelled_at closed_at completed_at published_at due_at initiated_at`
	return slices.Concat(
		strings.Fields(leaves+" id:digits order_number number shop_id confirmed customer.id"),
		under(`line_items.# variants.# fulfillments.# refunds.# transactions.# refund_line_items.# fulfillment_order
			original_fulfillment_order order_edit app_subscription app_purchase_one_time product_listing
			collection_listing scheduled_product_listing`, leaves+" id"),
	)
}

func (*shopify) sample(eventType string, now time.Time) Message {
	at := now.Format(time.RFC3339)
	body := fmt.Appendf(nil, `{"id":%s,"email":"customer@example.com","total_price":"20.00","currency":"USD","updated_at":%q}`, sampleNumber(now), at)
	return newMessage(jsonType, body).
		withHeader(shopifyClassic+"Topic", cmp.Or(eventType, "orders/create")).
		withHeader(shopifyClassic+"Webhook-Id", sampleID("")).
		withHeader(shopifyClassic+"Shop-Domain", "example.myshopify.com").
		withHeader(shopifyClassic+"Api-Version", shopifyVersion).
		withHeader(shopifyClassic+"Triggered-At", at)
}
