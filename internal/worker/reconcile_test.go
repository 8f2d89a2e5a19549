package worker_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"redrive/internal/server"
	"redrive/internal/testkit/providermock"
	"redrive/internal/testkit/servertest"
)

const day = 24 * time.Hour

func apiKeys(e providermock.Endpoint) string {
	return fmt.Sprintf("api_key = %q\napi_url = %q\n", e.Key, e.URL)
}

// listingRig is a rig whose source billing can list the mock's events. It also returns its configuration.
func listingRig(t *testing.T, config ...string) (*rig, *providermock.Stripe, string) {
	mock := providermock.NewStripe(t)
	text := apiKeys(mock.Endpoint) + strings.Join(config, "\n")
	return newRig(t, text), mock, text
}

// onRecord is a Stripe event of some time ago. All concern one invoice.
func onRecord(id, eventType, account string, ago time.Duration) []byte {
	if account != "" {
		account = fmt.Sprintf(`"account":%q,`, account)
	}
	return fmt.Appendf(nil, `{"id":%q,"object":"event",%s"created":%d,"livemode":true,"type":%q,"data":{"object":{"id":"in_1","object":"invoice"}}}`,
		id, account, time.Now().Add(-ago).Unix(), eventType)
}

func numbered(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("%s%03d", prefix, i))
	}
	return ids
}

func (r *rig) firstRan(ago time.Duration) {
	r.t.Helper()
	r.exec(fmt.Sprintf(`update redrive.reconcile_sources set first_ran_at = now() - interval '%d seconds', retry_at = null`, int(ago.Seconds())))
}

func (r *rig) becomes(query, want string) {
	r.t.Helper()
	servertest.Until(r.t, query+" gives "+want, func() bool { return r.value(query) == want })
}

// askToReconcile takes further JSON fields, each after a comma.
func (r *rig) askToReconcile(source, fields string) (seq string) {
	r.t.Helper()
	reply := r.API("operator", http.MethodPost, "/sources/"+source+"/reconcile", `{"reason":"outage"`+fields+`}`)
	same(r.t, "the answer "+reply.Body, reply.Status, http.StatusAccepted)
	return reply.Get("seq").String()
}

func (r *rig) runOf(seq string) gjson.Result {
	r.t.Helper()
	r.becomes(`select finished_at is not null from redrive.reconcile_runs where seq = `+seq, "true")
	return gjson.Parse(r.value(`select to_json(r) from redrive.reconcile_runs r where seq = ` + seq))
}

func (r *rig) reconcile(source, fields string) gjson.Result {
	r.t.Helper()
	return r.runOf(r.askToReconcile(source, fields))
}

// applied waits until nothing is pending, and lists the ids that the application got, sorted.
func (r *rig) applied() []string {
	r.t.Helper()
	r.becomes(`select count(*) from redrive.queue`, "0")
	return slices.Sorted(slices.Values(r.called("id")))
}

func (r *rig) standing() gjson.Result {
	return r.API("support", http.MethodGet, "/overview", "").Get(`sources.#(name=="billing").reconciliation`)
}

func TestReconciliationFindsOnlyWhatWasMissed(t *testing.T) {
	r, mock, _ := listingRig(t, `ignore = ["invoice.upcoming"]`, billingRoute("invoices", `types = ["invoice.*"]`))
	mock.AddEvent(onRecord("evt_before_redrive", "invoice.paid", "", 2*time.Minute))
	mock.AddEvent(onRecord("evt_not_routed", "charge.succeeded", "", 0))
	mock.AddEvent(onRecord("evt_ignored", "invoice.upcoming", "", 0))
	ids := numbered("evt_", 130)
	for i, id := range ids {
		if mock.AddEvent(onRecord(id, "invoice.paid", "", 0)); i < 20 {
			r.send(onRecord(id, "invoice.paid", "", 0))
		}
	}

	run := r.reconcile("billing", "")
	same(t, "missing", run.Get("missing").Int(), 110)
	same(t, "applied", r.applied(), ids)
	same(t, "stored", r.value(`select (count(*), count(*) filter (where origin = 'reconciliation'), max(deliveries)) from redrive.events`), "(130,110,1)")
	same(t, "the outcome", r.API("auditor", http.MethodGet, "/audit?action=reconcile", "").Get("records.0.outcome").String(), "finished")
	says(t, r.standing().Get("status"), "Checked through")
	same(t, "recovered", r.standing().Get("recovered").Int(), 110)

	r.send(onRecord("evt_129", "invoice.paid", "", 0))
	same(t, "deliveries after a late webhook", r.event("evt_129").Get("deliveries").Int(), 2)
	same(t, "missing the second time", r.reconcile("billing", "").Get("missing").Int(), 0)
	same(t, "applied in the end", r.applied(), ids)
}

func TestScheduleOverlapsTheLastCheck(t *testing.T) {
	r, mock, _ := listingRig(t, `reconcile_every = "1s"`, billingRoute("all"))
	r.becomes(`select count(checked_through) from redrive.reconciliations`, "1")
	r.exec(`update redrive.reconcile_cursors set starts_at = now() - interval '1 day'`)
	mock.AddEvent(onRecord("evt_checked_long_ago", "invoice.paid", "", time.Hour))
	mock.AddEvent(onRecord("evt_listed_late", "invoice.paid", "", 5*time.Minute))
	r.Reaches("evt_listed_late", "done")
	same(t, "applied", r.applied(), []string{"evt_listed_late"})
}

func TestRestartGoesOnWithTheListingAndKeepsTheOrder(t *testing.T) {
	r, mock, config := listingRig(t, billingRoute("ledger", `ordering = "history"`))
	ids := numbered("evt_", 310)
	for i, id := range ids {
		mock.AddEvent(onRecord(id, "invoice.paid", "", time.Duration(400-i/3)*time.Second))
	}
	mock.SetLatency(time.Second)
	r.firstRan(10 * time.Minute)
	seq := r.askToReconcile("billing", "")
	r.becomes(`select count(*) >= 100 from redrive.reconcile_finds`, "true")
	r.Stop()
	mock.SetLatency(0)

	r = r.beside(config)
	r.beside(config)
	same(t, "missing", r.runOf(seq).Get("missing").Int(), 310)
	r.applied()
	same(t, "the order of calls", r.called("id"), ids)
	firstPages := 0
	for _, request := range mock.Requests() {
		if !request.Query.Has("starting_after") {
			firstPages++
		}
	}
	same(t, "listings begun: the one cut short, and one up to the present", firstPages, 2)
	same(t, "outcomes", r.value(`select count(*) from redrive.audit where request = `+seq), "1")
	same(t, "finds left", r.value(`select count(*) from redrive.reconcile_finds`), "0")
}

func TestRequestWaitsForAnotherProcessesLease(t *testing.T) {
	r, _, _ := listingRig(t, billingRoute("all"))
	r.firstRan(0)
	until := r.value(`select now() + interval '2 seconds'`)
	r.exec(`update redrive.reconcile_sources set lease = 1, lease_until = '` + until + `'`)
	r.reconcile("billing", "")
	same(t, "begun after the lease ran out", r.value(`select started_at > $1::timestamptz from redrive.reconcile_runs`, until), "true")
}

func TestProviderTroubleIsShownAndMadeUpFor(t *testing.T) {
	for name, words := range map[string]string{"down": "API is unavailable", "throttled": "limiting requests"} {
		t.Run(name, func(t *testing.T) {
			r, mock, _ := listingRig(t, billingRoute("all"))
			trouble := map[string]func(bool){"down": mock.SetDown, "throttled": mock.SetThrottled}[name]
			r.firstRan(time.Minute)
			mock.AddEvent(onRecord("evt_lost", "invoice.paid", "", 0))
			trouble(true)
			says(t, r.reconcile("billing", "").Get("error"), words)
			says(t, r.standing().Get("status"), words)
			same(t, "the outcome", r.API("auditor", http.MethodGet, "/audit?action=reconcile", "").Get("records.0.outcome").String(), "failed")
			same(t, "the next check is soon", r.value(`select retry_at < now() + interval '1 minute' from redrive.reconcile_sources`), "true")

			trouble(false)
			r.exec(`update redrive.reconcile_sources set retry_at = now(); update redrive.provider_budgets set blocked_until = null`)
			r.Reaches("evt_lost", "done")
			r.becomes(`select problem = '' and checked_through is not null from redrive.reconciliations`, "true")
		})
	}
}

func TestRefusedKeyIsShown(t *testing.T) {
	mock := providermock.NewStripe(t)
	r := newRig(t, apiKeys(providermock.Endpoint{URL: mock.URL, Key: "rk_live_revoked"}), billingRoute("all"))
	r.reconcile("billing", "")
	says(t, r.standing().Get("status"), "refused the API key")
	same(t, "requests", len(mock.Requests()), 1)
}

func TestGapOlderThanTheProviderKeepsIsShown(t *testing.T) {
	r, mock, _ := listingRig(t, billingRoute("all"))
	mock.AddEvent(onRecord("evt_forgotten", "invoice.paid", "", 35*day))
	mock.AddEvent(onRecord("evt_kept", "invoice.paid", "", 29*day))
	r.firstRan(40 * day)
	r.reconcile("billing", "")
	same(t, "applied", r.applied(), []string{"evt_kept"})
	says(t, r.standing().Get("status"), "older than the provider keeps")
	gap := r.standing().Get("gap_to").Time().Sub(r.standing().Get("gap_from").Time())
	same(t, "the gap", gap.Round(time.Hour), 10*day)
}

func TestGoingBackIsCountedFirst(t *testing.T) {
	r, mock, _ := listingRig(t, billingRoute("all"))
	mock.AddEvent(onRecord("evt_earlier", "invoice.paid", "", 3*day))
	mock.AddEvent(onRecord("evt_wanted", "invoice.paid", "", day))
	since := func(ago time.Duration) string {
		return fmt.Sprintf(`,"since":%q`, time.Now().Add(-ago).Format(time.RFC3339))
	}
	all := r.reconcile("billing", since(60*day)+`,"dry_run":true`)
	same(t, "missing in all", all.Get("missing").Int(), 2)
	says(t, all.Get("note"), "30 days")

	twoDays := since(2 * day)
	same(t, "counted", r.reconcile("billing", twoDays+`,"dry_run":true`).Get("missing").Int(), 1)
	same(t, "stored by dry runs", r.value(`select count(*) from redrive.events`), "0")
	same(t, "cursors moved by dry runs", r.value(`select count(checked_through) from redrive.reconciliations`), "0")
	r.reconcile("billing", twoDays)
	same(t, "applied", r.applied(), []string{"evt_wanted"})
}

func TestAccountsAreThoseAllowedOrSeen(t *testing.T) {
	for name, c := range map[string]struct {
		keys string
		seen []string
		want []string
	}{
		"none seen":       {want: []string{"evt_"}},
		"seen":            {seen: []string{"acct_a"}, want: []string{"evt_acct_a"}},
		"seen with own":   {seen: []string{"", "acct_b"}, want: []string{"evt_", "evt_acct_b"}},
		"allowed":         {keys: `accounts = ["acct_b"]`, seen: []string{"acct_a"}, want: []string{"evt_acct_b"}},
		"allowed and own": {keys: `accounts = ["acct_b"]`, seen: []string{""}, want: []string{"evt_", "evt_acct_b"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, mock, _ := listingRig(t, c.keys, billingRoute("paid", `types = ["invoice.paid"]`))
			r.firstRan(time.Minute)
			for _, account := range []string{"", "acct_a", "acct_b"} {
				mock.AddEvent(onRecord("evt_"+account, "invoice.paid", account, 0))
			}
			for _, account := range c.seen {
				r.send(onRecord("evt_seen"+account, "invoice.sent", account, 0))
			}
			same(t, "the error", r.reconcile("billing", "").Get("error").String(), "")
			same(t, "applied", r.applied(), c.want)
		})
	}
}

func TestSourceWithoutRoutesListsNothing(t *testing.T) {
	r, mock, _ := listingRig(t)
	mock.AddEvent(onRecord("evt_1", "invoice.paid", "", 0))
	same(t, "missing", r.reconcile("billing", "").Get("missing").Int(), 0)
	same(t, "requests", len(mock.Requests()), 0)
}

func TestCursorStartsWhenReceivingDid(t *testing.T) {
	t.Parallel()
	mock := providermock.NewStripe(t)
	config := apiKeys(mock.Endpoint) + billingRoute("all")
	r := &rig{t: t, Server: servertest.Start(t, servertest.Options{Config: servertest.Billing + config, Only: []server.Part{server.Hooks}})}
	same(t, "sources noted before any webhook", r.value(`select count(*) from redrive.reconcile_sources`), "1")
	r.firstRan(time.Hour)
	mock.AddEvent(onRecord("evt_before", "invoice.paid", "", 62*time.Minute))
	mock.AddEvent(onRecord("evt_lost", "invoice.paid", "", 58*time.Minute))
	r = r.restart(config)
	r.Reaches("evt_lost", "done")
	same(t, "applied", r.applied(), []string{"evt_lost"})
}

func TestRemovedEventsDoNotComeBack(t *testing.T) {
	r, mock, _ := listingRig(t, `keep_events = "1d"`, billingRoute("all"))
	for _, id := range []string{"evt_expired", "evt_lost"} {
		mock.AddEvent(onRecord(id, "invoice.paid", "", 3*day))
	}
	r.send(onRecord("evt_expired", "invoice.paid", "", 3*day))
	r.applied()
	r.age(3 * day)
	r.expire()
	same(t, "rows", r.value(`select count(*) from redrive.events`), "0")

	r.firstRan(4 * day)
	r.reconcile("billing", "")
	same(t, "applied once each", r.applied(), []string{"evt_expired", "evt_lost"})

	r.age(40 * day)
	_, err := r.inbox().ForgetExpired(t.Context())
	same(t, "the error", err, nil)
	same(t, "remembered after the provider has forgotten", r.value(`select count(*) from redrive.expired_events`), "0")
}

func otherSource(provider string, e providermock.Endpoint, more string) string {
	return fmt.Sprintf("[sources.other]\nprovider = %q\nowner = \"Platform\"\nsecrets = [%q]\n%s%s\n", provider, e.Secret, apiKeys(e), more)
}

func TestGitHubDeliveriesAreRecovered(t *testing.T) {
	mock := providermock.NewGitHub(t)
	r := newRig(t, otherSource("github", mock.Endpoint, fmt.Sprintf("hook = %q", providermock.GitHubHook)),
		billingRoute("issues", `source = "other"`, `types = ["issues.*"]`, `ordering = "history"`))
	r.firstRan(time.Minute)
	issue := func(action string) []byte {
		return fmt.Appendf(nil, `{"action":%q,"issue":{"id":1,"number":7},"repository":{"id":2,"name":"shop","owner":{"login":"example"}}}`, action)
	}
	for _, d := range []providermock.Delivery{
		{GUID: "before", Event: "issues", At: time.Now().Add(-time.Hour), Payload: issue("pinned")},
		{GUID: "first", Event: "issues", At: time.Now(), Payload: issue("opened")},
		{GUID: "first", Event: "issues", At: time.Now(), Payload: issue("opened")},
		{GUID: "not-routed", Event: "star", At: time.Now(), Payload: []byte(`{"action":"created"}`)},
		{GUID: "second", Event: "issues", At: time.Now(), Payload: issue("closed")},
	} {
		mock.AddDelivery(d)
	}
	same(t, "missing", r.reconcile("other", "").Get("missing").Int(), 2)
	r.applied()
	same(t, "actions", r.called("action"), []string{"opened", "closed"})
	same(t, "the delivery id", r.App.Calls()[0].Header.Get("X-Github-Delivery"), "first")

	before := len(mock.Requests())
	r.reconcile("other", "")
	same(t, "requests when nothing is missing", len(mock.Requests())-before, 1)
}

func TestPaddleEventsAreRecovered(t *testing.T) {
	mock := providermock.NewPaddle(t)
	r := newRig(t, otherSource("paddle", mock.Endpoint, ""), billingRoute("access", `source = "other"`, `ordering = "history"`))
	r.firstRan(2 * time.Minute)
	ids := numbered("evt_", 210)
	event := func(i int) []byte {
		return fmt.Appendf(nil, `{"event_id":%q,"event_type":"subscription.updated","occurred_at":%q,"data":{"id":"sub_1"}}`,
			ids[i], time.Now().Add(-time.Minute).UTC().Format(time.RFC3339Nano))
	}
	same(t, "the acknowledgement", r.Deliver("other", event(0)).Status, http.StatusOK)
	for i := range ids {
		mock.AddEvent(event(i))
	}
	same(t, "missing", r.reconcile("other", "").Get("missing").Int(), 209)
	r.applied()
	same(t, "the order of calls", r.called("event_id"), ids)
}
