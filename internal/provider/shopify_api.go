package provider

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
)

// shopifyVersion is for requests that no event gives a version for.
const shopifyVersion = "2026-07"

var shopifyVersionName = regexp.MustCompile(`^(\d{4}-\d{2}|unstable)$`)

// shopifyAPI fetches from one shop's REST Admin API, whose objects have the shape of classic webhooks.
type shopifyAPI struct {
	*shopify
	fetcher
}

func withShopifyAPI(sender *shopify, s Settings) (Sender, error) {
	header := func(key string) http.Header { return http.Header{"X-Shopify-Access-Token": {key}} }
	client, err := newAPIClient(apiSpec{rate: 1, header: header, refine: refineShopify}, s)
	if err != nil {
		return nil, err
	}
	if client == nil {
		return sender, nil
	}
	if strings.Contains(client.base.Path+"/", "/admin/") {
		return nil, &SettingError{"api_url", `must be the shop alone, such as "https://example.myshopify.com"`}
	}
	api := &shopifyAPI{shopify: sender}
	api.fetcher = fetcher{client, api.locate}
	return api, nil
}

func refineShopify(e *APIError, _ answer) {
	if e.Status == http.StatusPaymentRequired || e.Status == http.StatusLocked {
		e.Class, e.Detail = Forbidden, "the shop is frozen or locked"
	}
}

// shopifyResources has each kind's path, with payload fields in braces, and the key that wraps the answer.
var shopifyResources = map[string]struct{ path, within string }{
	"order":             {"orders/{id}", "order"},
	"product":           {"products/{id}", "product"},
	"customer":          {"customers/{id}", "customer"},
	"draft_order":       {"draft_orders/{id}", "draft_order"},
	"collection":        {"collections/{id}", "collection"},
	"inventory_item":    {"inventory_items/{id}", "inventory_item"},
	"location":          {"locations/{id}", "location"},
	"theme":             {"themes/{id}", "theme"},
	"dispute":           {"shopify_payments/disputes/{id}", "dispute"},
	"fulfillment":       {"orders/{order_id}/fulfillments/{id}", "fulfillment"},
	"refund":            {"orders/{order_id}/refunds/{id}", "refund"},
	"order_transaction": {"orders/{order_id}/transactions/{id}", "transaction"},
}

func (a *shopifyAPI) locate(m Message, e Event) (t target, err error) {
	resource, known := shopifyResources[e.ObjectKind]
	version := cmp.Or(shopifyHeader(m, "Api-Version"), shopifyVersion)
	host := strings.ToLower(a.base.Hostname())
	field := fromDocument(e, "")
	switch {
	case e.ObjectID == "":
		return t, errNoObject
	case m.Header.Get(shopifyClassic+"Topic") == "":
		return t, errors.New("a Shopify Events payload is shaped by its subscription's query, which Redrive cannot repeat")
	case !known || field("id") == "":
		return t, errors.New("this topic's payload is not an object that Shopify's REST API returns")
	case strings.HasSuffix(host, ".myshopify.com") && host != e.Account:
		return t, errors.New("the event is from another shop than the one in api_url")
	case !shopifyVersionName.MatchString(version):
		return t, errUnsafeName
	}
	t.path, err = fillPath("/admin/api/"+version+"/"+resource.path+".json", field)
	t.within, t.id = resource.within, e.ObjectID
	return t, err
}

// WithObject replaces the whole body: Shopify's envelope is its headers.
func (*shopifyAPI) WithObject(m Message, object []byte) (Message, error) {
	m.Body = object
	return m, checkJSON(object)
}

func (a *shopifyAPI) probe(ctx context.Context) error {
	_, err := a.get(ctx, apiRequest{path: "/admin/api/" + shopifyVersion + "/shop.json"})
	return err
}
