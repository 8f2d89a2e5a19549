package provider_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"redrive/internal/provider"
	"redrive/internal/provider/apimock"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/providermock"
)

type source struct {
	provider.Sender
	provider.Fetcher
}

func newSource(name string, settings provider.Settings) source {
	s := assert.Must(provider.New(name, settings))
	fetcher, _ := provider.FetcherOf(s)
	return source{s, fetcher}
}

func (s source) fetch(ctx context.Context, m provider.Message) ([]byte, error) {
	return s.Fetch(ctx, m, assert.Must(s.Parse(m)))
}

// refetched is the document that a handler would be given.
func (s source) refetched(t *testing.T, m provider.Message) gjson.Result {
	fresh := assert.Must(s.WithObject(m, assert.Must(s.fetch(t.Context(), m))))
	before, after := assert.Must(s.Parse(m)), assert.Must(s.Parse(fresh))
	assert.Equal(t, "identities", []string{after.ID, after.Type, after.ObjectID}, []string{before.ID, before.Type, before.ObjectID})
	return gjson.ParseBytes(after.Document)
}

func class(err error) provider.APIClass {
	if refusal, ok := errors.AsType[*provider.APIError](err); ok {
		return refusal.Class
	}
	return ""
}

func stripeEvent(envelope, object string) provider.Message {
	return message(`{"id":"evt_1","object":"event","type":"a.updated",` + envelope + `"data":{"object":` + object + `}}`)
}

func thinEvent(relatedURL string) provider.Message {
	return message(`{"id":"evt_1","object":"v2.core.event","type":"v2.a","context":"acct_1",
		"related_object":{"id":"acct_2","type":"v2.core.account","url":` + strconv.Quote(relatedURL) + `}}`)
}

func paddleEvent(eventType, data string) provider.Message {
	return message(`{"event_id":"evt_1","event_type":"` + eventType + `","data":` + data + `}`)
}

const subscription = `{"id":"sub_1","object":"subscription"}`

// serve answers every request of a source with handler.
func serve(t *testing.T, name string, handler http.HandlerFunc) provider.Settings {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	settings := settingsFor(name)
	settings.APIKey, settings.APIURL = "rk_live_1", server.URL+"/api/"
	return settings
}

func TestStripeFetchesInTheEventsAccountAndVersion(t *testing.T) {
	api := providermock.NewStripe(t)
	s := newSource("stripe", api.Settings())
	api.SetObject("", []byte(`{"id":"sub_1","object":"subscription","status":"own"}`))
	api.SetObject("acct_1", []byte(`{"id":"sub_1","object":"subscription","status":"connected"}`))
	connected := stripeEvent(`"account":"acct_1","api_version":"2020-03-02",`, subscription)
	assert.Equal(t, "connected", s.refetched(t, connected).Get("data.object.status").Str, "connected")
	assert.Equal(t, "version", api.Requests()[0].Header.Get("Stripe-Version"), "2020-03-02")
	assert.Equal(t, "own", s.refetched(t, stripeEvent("", subscription)).Get("data.object.status").Str, "own")

	api.SetObject("", []byte(`{"id":"cus_1","object":"customer","deleted":true}`))
	assert.Equal(t, "tombstone", s.refetched(t, stripeEvent("", `{"id":"cus_1","object":"customer"}`)).Get("data.object.deleted").Bool(), true)

	api.SetResource("acct_1", "/v2/core/accounts/acct_2", []byte(`{"id":"acct_2","closed":true}`))
	assert.Equal(t, "thin", s.refetched(t, thinEvent("/v2/core/accounts/acct_2?include=identity")).Get("data.object.closed").Bool(), true)

	keys := map[string]bool{}
	for _, m := range []provider.Message{
		connected, s.WithEventID(connected, "evt_2"), stripeEvent(`"account":"acct_1",`, subscription),
		stripeEvent("", subscription), stripeEvent("", `{"id":"sub_2","object":"subscription"}`),
	} {
		keys[s.FetchKey(m, assert.Must(s.Parse(m)))] = true
	}
	assert.Equal(t, "distinct fetches", len(keys), 4)
}

func TestGitHubFetches(t *testing.T) {
	const path = "/repos/example/shop/issues/7"
	api := providermock.NewGitHub(t)
	s := newSource("github", api.Settings())
	api.SetResource(path, []byte(`{"id":9007199254740993,"state":"a&b"}`))
	assert.Equal(t, "JSON", s.refetched(t, github("issues", issueEvent)).Get("issue.state").Str, "a&b")
	assert.Equal(t, "form", s.refetched(t, githubForm("issues", issueEvent)).Get("issue.state").Str, "a&b")

	api.Move(path, api.URL+"/repositories/5/issues/7")
	api.SetResource("/repositories/5/issues/7", []byte(`{"id":9007199254740993,"state":"renamed"}`))
	assert.Equal(t, "renamed", s.refetched(t, github("issues", issueEvent)).Get("issue.state").Str, "renamed")

	api.SetResource("/repositories/5/issues/7", []byte(`{"id":1}`))
	_, err := s.fetch(t.Context(), github("issues", issueEvent))
	assert.Equal(t, "transferred", class(err), provider.Invalid)

	api.DeleteIssue(path)
	assert.Equal(t, "deleted", s.refetched(t, github("issues", issueEvent)).Get("issue").Raw, `{"id":9007199254740993,"number":7,"deleted":true}`)
}

func TestShopifyFetchesFromItsOwnShop(t *testing.T) {
	api := providermock.NewShopify(t)
	api.SetResource("orders/1/transactions/2", []byte(`{"id":2,"status":"success"}`))
	m := shopify("order_transactions/create", `{"id":2,"order_id":1}`)
	assert.Equal(t, "body", newSource("shopify", api.Settings()).refetched(t, m).Raw, `{"id":2,"status":"success"}`)
	assert.Equal(t, "path", api.Requests()[0].Path, "/admin/api/2026-01/orders/1/transactions/2.json")

	for shop, canFetch := range map[string]bool{"example": true, "other": false} {
		settings := api.Settings()
		settings.APIURL = "https://" + shop + ".myshopify.com" // only compared, never called
		s := newSource("shopify", settings)
		assert.Equal(t, shop, s.CanFetch(m, assert.Must(s.Parse(m))) == nil, canFetch)
	}
}

func TestPaddleFetches(t *testing.T) {
	api := providermock.NewPaddle(t)
	for eventType, path := range map[string]string{
		"subscription.updated": "/subscriptions/x_1", "address.updated": "/customers/ctm_1/addresses/x_1", "adjustment.updated": "/adjustments/x_1",
	} {
		api.SetResource(path, []byte(`{"id":"x_1","status":"`+eventType+`"}`))
		fresh := newSource("paddle", api.Settings()).refetched(t, paddleEvent(eventType, `{"id":"x_1","customer_id":"ctm_1"}`))
		assert.Equal(t, "status", fresh.Get("data.status").Str, eventType)
	}
}

func TestTemplateFetches(t *testing.T) {
	settings := serve(t, "standard", func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "/api/shops/3/orders/a%20b%3F?expand=all" || r.Header.Get("X-Api-Key") != "rk_live_1" {
			http.NotFound(w, r)
			return
		}
		apimock.Reply(w, http.StatusOK, `{"order":{"id":"a b?","status":"paid"}}`)
	})
	settings.FetchPath, settings.APIKeyHeader = "/shops/{data.shop}/orders/{object_id}?expand=all#order", "x-api-key"
	s := newSource("standard", settings)
	assert.Equal(t, "status", s.refetched(t, message(`{"data":{"id":"a b?","shop":3}}`, "webhook-id", "m1")).Get("data.status").Str, "paid")
	assert.Equal(t, "probe", provider.Probe(t.Context(), s.Sender), nil)
}

func TestEachProviderClassesItsTrouble(t *testing.T) {
	stripe, hub, shop, paddle := providermock.NewStripe(t), providermock.NewGitHub(t), providermock.NewShopify(t), providermock.NewPaddle(t)
	for name, c := range map[string]struct {
		*apimock.Controls
		settings  provider.Settings
		message   provider.Message
		namesWait bool
	}{
		"stripe":  {stripe.Controls, stripe.Settings(), stripeEvent("", subscription), false},
		"github":  {hub.Controls, hub.Settings(), github("issues", issueEvent), true},
		"shopify": {shop.Controls, shop.Settings(), shopify("orders/paid", `{"id":1}`), true},
		"paddle":  {paddle.Controls, paddle.Settings(), paddleEvent("price.updated", `{"id":"pri_1"}`), true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSource(name, c.settings)
			expect := func(want provider.APIClass) (wait time.Duration) {
				_, err := s.fetch(t.Context(), c.message)
				assert.Equal(t, "class", class(err), want)
				if refusal, ok := errors.AsType[*provider.APIError](err); ok {
					wait = refusal.RetryAfter
				}
				return wait
			}
			assert.Equal(t, "probe", provider.Probe(t.Context(), s.Sender), nil)
			expect(provider.NotFound)
			c.SetThrottled(true)
			assert.Equal(t, "names a wait", expect(provider.Throttled) > 0, c.namesWait)
			c.SetThrottled(false)
			c.SetDown(true)
			expect(provider.Down)
			c.SetDown(false)
			c.settings.APIKey = "rk_live_wrong"
			s = newSource(name, c.settings)
			expect(provider.Forbidden)
			assert.Equal(t, "probe with a wrong key", class(provider.Probe(t.Context(), s.Sender)), provider.Forbidden)

			_, canFetch := provider.FetcherOf(sender(name))
			assert.Equal(t, "fetches without a key", canFetch, false)
			assert.Equal(t, "probe without a key", provider.Probe(t.Context(), sender(name)), provider.ErrNoAPIKey)
		})
	}
}

func TestUnusualAnswers(t *testing.T) {
	messages := map[string]provider.Message{
		"stripe": stripeEvent("", subscription), "github": github("issues", issueEvent), "shopify": shopify("orders/paid", `{"id":1}`),
	}
	for _, c := range []struct {
		provider     string
		status       int
		header, body string
		want         provider.APIClass
	}{
		{"stripe", 200, "", "<html>private</html>", provider.Invalid},
		{"stripe", 200, "", `{"object":"list","data":[]}`, provider.Invalid},
		{"stripe", 200, "", subscription + strings.Repeat(" ", 32<<20), provider.Invalid},
		{"stripe", 200, "Content-Length: 500", subscription, provider.Down},
		{"stripe", 400, "", `{"error":{"message":"private"}}`, provider.Invalid},
		{"stripe", 409, "Stripe-Should-Retry: true", "{}", provider.Down},
		{"stripe", 302, "Location: /api/loop", "", provider.Invalid},
		{"github", 403, "", `{"message":"Resource not accessible"}`, provider.Forbidden},
		{"github", 403, "", `{"message":"You have exceeded a secondary rate limit"}`, provider.Throttled},
		{"github", 403, "Retry-After: 5", "{}", provider.Throttled},
		{"github", 410, "", `{"message":"Issues are disabled for this repo"}`, provider.NotFound},
		{"shopify", 402, "", "{}", provider.Forbidden},
	} {
		settings := serve(t, c.provider, func(w http.ResponseWriter, _ *http.Request) {
			if name, value, ok := strings.Cut(c.header, ": "); ok {
				w.Header().Set(name, value)
			}
			apimock.Reply(w, c.status, c.body)
		})
		if _, err := newSource(c.provider, settings).fetch(t.Context(), messages[c.provider]); class(err) != c.want || strings.Contains(err.Error(), "private") {
			t.Errorf("%s %d %s %.40s: %v, want %s", c.provider, c.status, c.header, c.body, err, c.want)
		}
	}
}

func TestASilentProviderIsDownUnlessTheCallerLeft(t *testing.T) {
	s := newSource("stripe", serve(t, "stripe", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := s.fetch(ctx, stripeEvent("", subscription))
	assert.Equal(t, "after the deadline", class(err), provider.Down)
	ctx, cancel = context.WithCancel(t.Context())
	cancel()
	_, err = s.fetch(ctx, stripeEvent("", subscription))
	assert.Equal(t, "after cancelling", err, context.Canceled)
}

func TestRedirectsCannotLeadTheKeyAway(t *testing.T) {
	var strayed atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) }))
	defer elsewhere.Close()
	for _, location := range []string{elsewhere.URL + "/api/x", "/outside", "/api-other/x", "/api/%2e%2e/outside"} {
		s := newSource("shopify", serve(t, "shopify", func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.URL.Path, "/api/admin/") {
				strayed.Add(1)
			}
			w.Header().Set("Location", location)
			w.WriteHeader(http.StatusTemporaryRedirect)
		}))
		_, err := s.fetch(t.Context(), shopify("orders/paid", `{"id":1}`))
		assert.Equal(t, location, class(err), provider.Invalid)
	}
	assert.Equal(t, "requests elsewhere", strayed.Load(), 0)
}

func TestWhatCannotBeFetchedMakesNoRequest(t *testing.T) {
	unexpected := func(_ http.ResponseWriter, r *http.Request) { t.Errorf("requested %s", r.RequestURI) }
	elsewhere := httptest.NewServer(http.HandlerFunc(unexpected))
	defer elsewhere.Close()
	host := strings.TrimPrefix(elsewhere.URL, "http://")
	for name, messages := range map[string][]provider.Message{
		"stripe": {
			stripeEvent("", `{"id":"..","object":"invoice"}`), stripeEvent("", `{"id":"../accounts","object":"invoice"}`),
			stripeEvent("", `{"id":"in\u0000","object":"invoice"}`), stripeEvent("", `{"object":"invoice"}`),
			stripeEvent("", `{"id":"a","object":"../secret"}`), stripeEvent(`"account":"a\r\nX: y",`, subscription),
			thinEvent(""), thinEvent(elsewhere.URL + "/v1/a"), thinEvent("//" + host + "/v1/a"), thinEvent("@" + host + "/v1/a"),
			thinEvent("/v1/../../a"), thinEvent("/v1/%2e%2e/a"),
		},
		"github":  {github("issues", strings.Replace(issueEvent, `"shop"`, `".."`, 1)), github("push", `{"ref":"a",`+repository+`}`)},
		"shopify": {shopify("orders/paid", `{"id":1}`, "X-Shopify-Api-Version", "../../a"), shopify("carts/update", `{"id":1}`)},
		"paddle":  {paddleEvent("address.updated", `{"id":"a","customer_id":"a/b"}`), paddleEvent("payout.paid", `{"id":"a"}`)},
	} {
		s := newSource(name, serve(t, name, unexpected))
		for _, m := range messages {
			if _, err := s.fetch(t.Context(), m); class(err) != provider.Invalid || s.CanFetch(m, assert.Must(s.Parse(m))) == nil {
				t.Errorf("%s: %v", m.Body, err)
			}
		}
	}
}
