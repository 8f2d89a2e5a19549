package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// stripeVersion is for samples and for /v2, which has no account default; thin events name no version.
	stripeVersion  = "2026-12-16.endive"
	stripeMaxTypes = 20
)

type stripeAPI struct {
	*stripe
	fetcher
}

func withStripeAPI(sender *stripe, s Settings) (Sender, error) {
	spec := apiSpec{url: "https://api.stripe.com", rate: 20, header: bearer, refine: refineStripe}
	otherMode := []string{"sk_test_", "rk_test_"}
	if !s.Livemode {
		spec.rate, otherMode = 10, []string{"sk_live_", "rk_live_"}
	}
	client, err := newAPIClient(spec, s)
	switch key := strings.TrimSpace(s.APIKey); {
	case err != nil:
		return nil, err
	case client == nil:
		return sender, nil
	case !hasAnyPrefix(key, "rk_", "sk_"):
		return nil, &SettingError{"api_key", "must be a restricted or secret key, which begins with rk_ or sk_"}
	case hasAnyPrefix(key, otherMode...):
		return nil, &SettingError{"api_key", fmt.Sprintf("belongs to the other mode than livemode = %t", s.Livemode)}
	}
	return &stripeAPI{sender, fetcher{client, locateStripe}}, nil
}

func refineStripe(e *APIError, a answer) {
	if e.Class == Invalid && (a.header.Get("Stripe-Should-Retry") == "true" || e.Status == http.StatusFailedDependency) {
		e.Class = Down
	}
}

// stripePaths has each kind's path, with fields of the object in braces.
var stripePaths = func() map[string]string {
	paths := map[string]string{
		"balance":             "/v1/balance",
		"capability":          "/v1/accounts/{account}/capabilities/{id}",
		"cash_balance":        "/v1/customers/{customer}/cash_balance",
		"fee_refund":          "/v1/application_fees/{fee}/refunds/{id}",
		"person":              "/v1/accounts/{account}/persons/{id}",
		"scheduled_query_run": "/v1/sigma/scheduled_query_runs/{id}",
		"tax_id":              "/v1/customers/{customer}/tax_ids/{id}",
	}
	for kind := range strings.FieldsSeq(`account application_fee billing.credit_grant billing.meter
		billing_portal.configuration charge checkout.session climate.order coupon credit_note customer dispute file
		financial_connections.account identity.verification_session invoice invoice_payment invoiceitem
		issuing.authorization issuing.card issuing.cardholder issuing.dispute issuing.transaction mandate
		payment_intent payment_link payment_method payout plan price product promotion_code quote
		radar.early_fraud_warning refund reporting.report_run review setup_intent source subscription
		subscription_schedule tax_rate terminal.reader test_helpers.test_clock topup transfer
		treasury.financial_account treasury.inbound_transfer treasury.outbound_payment treasury.outbound_transfer
		treasury.received_credit treasury.received_debit`) {
		paths[kind] = "/v1/" + strings.ReplaceAll(kind, ".", "/") + "s/{id}"
	}
	return paths
}()

var (
	stripeName        = regexp.MustCompile(`^[\w./-]{1,255}$`) // an account, context or version
	stripeRelatedPath = regexp.MustCompile(`^/v[12](/[\w-][\w.-]*)+$`)
)

// stripeHeader sets those of the name and value pairs whose value is not empty.
func stripeHeader(pairs ...string) (http.Header, error) {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] == "" {
			continue
		}
		if !stripeName.MatchString(pair[1]) {
			return nil, errUnsafeName
		}
		header.Set(pair[0], pair[1])
	}
	return header, nil
}

func locateStripe(_ Message, e Event) (t target, err error) {
	field := fromDocument(e, "")
	if field("object") == "v2.core.event" {
		return locateThin(e, field("related_object.url"))
	}
	template, known := stripePaths[e.ObjectKind]
	switch {
	case e.ObjectKind == "" || e.Type == "invoice.upcoming": // only a preview
		return t, errNoObject
	case !known:
		return t, errors.New("this kind of Stripe object cannot be retrieved by its id")
	}
	if t.path, err = fillPath(template, fromDocument(e, "data.object.")); err != nil {
		return t, err
	}
	t.id = field("data.object.id")
	t.header, err = stripeHeader("Stripe-Account", e.Account, "Stripe-Version", field("api_version"))
	return t, err
}

func locateThin(e Event, related string) (t target, err error) {
	if related == "" {
		return t, errNoObject
	}
	path, query, _ := strings.Cut(related, "?")
	if t.query, err = url.ParseQuery(query); err != nil || !stripeRelatedPath.MatchString(path) {
		return t, errUnsafeName
	}
	version := ""
	if strings.HasPrefix(path, "/v2/") {
		version = stripeVersion
	}
	t.path, t.id = path, e.ObjectID
	t.header, err = stripeHeader("Stripe-Context", e.Account, "Stripe-Version", version)
	return t, err
}

// WithObject gives a thin event, which has no object, one where a snapshot would have it.
func (*stripeAPI) WithObject(m Message, object []byte) (Message, error) {
	return m.withJSON("data.object", object)
}

func (a *stripeAPI) probe(ctx context.Context) error {
	_, err := a.get(ctx, apiRequest{path: "/v1/events", query: url.Values{"limit": {"1"}}})
	return err
}

func (*stripeAPI) cannotList() error    { return nil }
func (*stripeAPI) Keeps() time.Duration { return 30 * 24 * time.Hour }

// Interval spends 2,880 of the 10,000 reads that the smallest account may make in 30 days.
func (*stripeAPI) Interval() time.Duration { return 15 * time.Minute }

// List covers snapshot events and then thin ones, and reads only the list that a routed type can
// be in. Its cursor is "v1:" and an event id, or "v2:" and the next page's query.
func (a *stripeAPI) List(ctx context.Context, r ListRequest) (Page, error) {
	patterns := r.Types
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	var snapshot, thin []string
	for _, pattern := range slices.Compact(slices.Sorted(slices.Values(patterns))) {
		if a.thinEvents || isThinType(pattern) {
			thin = append(thin, pattern)
		} else {
			snapshot = append(snapshot, pattern)
		}
	}
	list, position, _ := strings.Cut(r.Cursor, ":")
	if list == "v2" {
		return a.listThin(ctx, r, thin, position)
	}
	if len(snapshot) == 0 {
		return a.listThin(ctx, r, thin, "")
	}
	page, err := a.listSnapshots(ctx, r, snapshot, position)
	if err == nil && page.Next == "" && len(thin) > 0 {
		page.Next = "v2:"
	}
	return page, err
}

func (a *stripeAPI) listSnapshots(ctx context.Context, r ListRequest, patterns []string, after string) (Page, error) {
	query := stripeListQuery(patterns, unixText(r.From), unixText(r.To))
	if len(patterns) == 1 && patterns[0] != "*" && strings.Contains(patterns[0], "*") {
		query.Set("type", patterns[0]) // only this parameter takes a wildcard
	}
	if after != "" {
		query.Set("starting_after", after)
	}
	header, err := stripeHeader("Stripe-Account", r.Account)
	if err != nil {
		return Page{}, invalid(err.Error())
	}
	page, list, err := a.listPage(ctx, r, apiRequest{"/v1/events", query, header}, "account")
	if err != nil || !list.json().Get("has_more").Bool() {
		return page, err
	}
	ids := list.json().Get("data.#.id").Array()
	if len(ids) == 0 || Text(ids[len(ids)-1]) == after || !stripeName.MatchString(Text(ids[len(ids)-1])) {
		return Page{}, errNotAList
	}
	page.Next = "v1:" + Text(ids[len(ids)-1])
	return page, nil
}

func (a *stripeAPI) listThin(ctx context.Context, r ListRequest, patterns []string, position string) (Page, error) {
	query := stripeListQuery(patterns, r.From.UTC().Format(time.RFC3339), r.To.Add(time.Second).UTC().Format(time.RFC3339))
	if position != "" {
		query, _ = url.ParseQuery(position) // encoded below
	}
	header, err := stripeHeader("Stripe-Context", r.Account, "Stripe-Version", stripeVersion)
	if err != nil {
		return Page{}, invalid(err.Error())
	}
	page, list, err := a.listPage(ctx, r, apiRequest{"/v2/core/events", query, header}, "context")
	if err != nil {
		return Page{}, err
	}
	if link := Text(list.json().Get("next_page_url")); link != "" {
		// Only the link's query is used: its host and path are not the API's to choose.
		next, err := url.Parse(link)
		if err != nil || len(next.Query()) == 0 || next.Query().Encode() == position {
			return Page{}, errNotAList
		}
		page.Next = "v2:" + next.Query().Encode()
	}
	return page, nil
}

// stripeListQuery filters by type where Stripe can: for up to twenty exact names.
func stripeListQuery(patterns []string, from, to string) url.Values {
	query := url.Values{"limit": {"100"}, "created[gte]": {from}, "created[lte]": {to}}
	if len(patterns) <= stripeMaxTypes && !strings.Contains(strings.Join(patterns, ""), "*") {
		for i, eventType := range patterns {
			query.Set("types["+strconv.Itoa(i)+"]", eventType)
		}
	}
	return query
}

// listPage makes sure that each event names its account, as its webhook would: that is part of its identity.
func (a *stripeAPI) listPage(ctx context.Context, r ListRequest, request apiRequest, accountField string) (Page, answer, error) {
	list, err := a.getPaced(ctx, r, request)
	if err != nil {
		return Page{}, list, err
	}
	events := list.json().Get("data")
	if !events.IsArray() {
		return Page{}, list, errNotAList
	}
	var page Page
	for event := range events.Values() {
		if !r.wants(Text(event.Get("type"))) || !r.covers(parseTime(Text(event.Get("created")))) {
			continue
		}
		m := newMessage(jsonType, []byte(event.Raw))
		if r.Account != "" && Text(event.Get(accountField)) == "" {
			m = m.withText(accountField, r.Account)
		}
		page.Messages = append(page.Messages, m)
	}
	return page, list, nil
}
