package sdk

import (
	"fmt"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v87"
	"github.com/stripe/stripe-go/v87/webhook"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/providermock"
)

// twins is Redrive and stripe-go, pointed at one mock.
type twins struct {
	api    *providermock.Stripe
	ours   provider.Sender
	theirs *stripe.Client
}

func newTwins(t *testing.T) twins {
	api := providermock.NewStripe(t)
	backends := stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: stripe.String(api.URL), MaxNetworkRetries: stripe.Int64(0), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
	return twins{api, assert.Must(provider.New("stripe", api.Settings())), stripe.NewClient(api.Key, stripe.WithBackends(backends))}
}

// requests describes what Stripe would act on in the requests that call makes.
func (tw twins) requests(call func(), headers ...string) string {
	before := len(tw.api.Requests())
	call()
	var described string
	for _, r := range tw.api.Requests()[before:] {
		described += r.Path + "?" + r.Query.Encode()
		for _, name := range append(headers, "Authorization", "Stripe-Account", "Stripe-Context") {
			described += fmt.Sprintf(" %s=%q", name, r.Header.Get(name))
		}
		described += "\n"
	}
	return described
}

func (tw twins) fetch(t *testing.T, body []byte) func() {
	fetcher, _ := provider.FetcherOf(tw.ours)
	m := provider.Message{Body: body}
	return func() { _, _ = fetcher.Fetch(t.Context(), m, assert.Must(tw.ours.Parse(m))) } // only the request matters
}

func sameRequests(t *testing.T, ours, theirs string) {
	t.Helper()
	if ours != theirs || ours == "" {
		t.Errorf("Redrive requested\n%sand stripe-go\n%s", ours, theirs)
	}
}

func TestFetchesMatchStripeGo(t *testing.T) {
	tw, ctx := newTwins(t), t.Context()
	sc, p, parent := tw.theirs, stripe.Params{StripeAccount: stripe.String("acct_1")}, stripe.String("parent_1")
	for kind, retrieve := range map[string]func(){
		"balance":      func() { _, _ = sc.V1Balance.Retrieve(ctx, &stripe.BalanceRetrieveParams{Params: p}) },
		"customer":     func() { _, _ = sc.V1Customers.Retrieve(ctx, "id_1", &stripe.CustomerRetrieveParams{Params: p}) },
		"invoice":      func() { _, _ = sc.V1Invoices.Retrieve(ctx, "id_1", &stripe.InvoiceRetrieveParams{Params: p}) },
		"invoiceitem":  func() { _, _ = sc.V1InvoiceItems.Retrieve(ctx, "id_1", &stripe.InvoiceItemRetrieveParams{Params: p}) },
		"subscription": func() { _, _ = sc.V1Subscriptions.Retrieve(ctx, "id_1", &stripe.SubscriptionRetrieveParams{Params: p}) },
		"checkout.session": func() {
			_, _ = sc.V1CheckoutSessions.Retrieve(ctx, "id_1", &stripe.CheckoutSessionRetrieveParams{Params: p})
		},
		"person": func() {
			_, _ = sc.V1Persons.Retrieve(ctx, "id_1", &stripe.PersonRetrieveParams{Params: p, Account: parent})
		},
		"capability": func() {
			_, _ = sc.V1Capabilities.Retrieve(ctx, "id_1", &stripe.CapabilityRetrieveParams{Params: p, Account: parent})
		},
		"tax_id": func() {
			_, _ = sc.V1TaxIDs.Retrieve(ctx, "id_1", &stripe.TaxIDRetrieveParams{Params: p, Customer: parent})
		},
		"fee_refund": func() {
			_, _ = sc.V1FeeRefunds.Retrieve(ctx, "id_1", &stripe.FeeRefundRetrieveParams{Params: p, Fee: parent})
		},
		"radar.early_fraud_warning": func() {
			_, _ = sc.V1RadarEarlyFraudWarnings.Retrieve(ctx, "id_1", &stripe.RadarEarlyFraudWarningRetrieveParams{Params: p})
		},
	} {
		body := fmt.Appendf(nil, `{"id":"evt_1","type":"a","account":"acct_1","api_version":%q,"data":{"object":
			{"id":"id_1","object":%q,"account":"parent_1","customer":"parent_1","fee":"parent_1"}}}`, stripe.APIVersion, kind)
		sameRequests(t, tw.requests(tw.fetch(t, body), "Stripe-Version"), tw.requests(retrieve, "Stripe-Version"))
	}
}

func TestThinFetchMatchesStripeGo(t *testing.T) {
	tw := newTwins(t)
	body := []byte(`{"id":"evt_1","object":"v2.core.event","type":"v2.future.kind","context":"acct_1","created":"2027-01-01T00:00:00Z",
		"related_object":{"id":"acct_2","type":"v2.core.account","url":"/v2/core/accounts/acct_2"}}`)
	header := webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: body, Secret: whsec}).Header
	notification := assert.Must(tw.theirs.ParseEventNotification(body, header, whsec)).(*stripe.UnknownEventNotification)
	sameRequests(t, tw.requests(tw.fetch(t, body), "Stripe-Version"),
		tw.requests(func() { _, _ = notification.FetchRelatedObject(t.Context()) }, "Stripe-Version"))
}

func TestListingMatchesStripeGo(t *testing.T) {
	tw, now := newTwins(t), time.Now()
	for n := range 250 {
		tw.api.AddEvent(fmt.Appendf(nil, `{"id":"evt_%d","object":"event","account":"acct_1","type":"invoice.paid","created":%d}`, n, now.Unix()))
	}
	r := provider.ListRequest{From: now.Add(-time.Hour), To: now, Types: []string{"invoice.paid", "plan.created"}, Account: "acct_1"}
	params := &stripe.EventListParams{
		Limit: stripe.Int64(100), StripeAccount: &r.Account,
		CreatedRange: &stripe.RangeQueryParams{GreaterThanOrEqual: r.From.Unix(), LesserThanOrEqual: r.To.Unix()},
		Types:        stripe.StringSlice(r.Types),
	}
	var ours, theirs int
	sameRequests(t, tw.requests(func() {
		for first := true; first || r.Cursor != ""; first = false {
			page := assert.Must(assert.Must(provider.ListerOf(tw.ours)).List(t.Context(), r))
			ours, r.Cursor = ours+len(page.Messages), page.Next
		}
	}), tw.requests(func() {
		for event, err := range tw.theirs.V1Events.List(t.Context(), params).All(t.Context()) {
			assert.Must(event, err)
			theirs++
		}
	}))
	if ours != 250 || theirs != 250 {
		t.Errorf("Redrive found %d events and stripe-go %d, of 250", ours, theirs)
	}
}
