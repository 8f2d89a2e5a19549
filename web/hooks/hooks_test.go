package hooks_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v87/webhook"

	"redrive/internal/server"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
)

const routes = servertest.Billing + `
accounts = ["acct_1"]
ignore = ["balance.*"]

[[routes]]
name = "fulfilment"
source = "billing"
types = ["invoice.paid"]
when = { "data.object.status" = "paid" }
operation_key = "ship:{data.object.order}"
ordering = "independent"
url = "$APP"
`

type inbox struct {
	*servertest.Server
	t *testing.T
}

// start runs no worker, so that events stay as they were stored.
func start(t *testing.T, databaseURL string) inbox {
	options := servertest.Options{Config: routes, DatabaseURL: databaseURL, Only: []server.Part{server.Hooks, server.Console}}
	return inbox{servertest.Start(t, options), t}
}

func invoice(eventID string, replace ...string) []byte {
	body := servertest.StripeEvent("ID", "invoice.paid", `{"id":"in_1","object":"invoice","status":"paid","order":"o_1"}`)
	return []byte(strings.NewReplacer(append(replace, "ID", eventID)...).Replace(string(body)))
}

func signed(body []byte, at time.Time) http.Header {
	signature := webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: body, Secret: servertest.Secret, Timestamp: at})
	return http.Header{"Stripe-Signature": {signature.Header}}
}

func (in inbox) expect(what string, reply servertest.Reply, status int) {
	in.t.Helper()
	if reply.Status != status {
		in.t.Errorf("%s: answered %d %q, want %d", what, reply.Status, reply.Body, status)
	}
}

func (in inbox) holds(query, want string) {
	in.t.Helper()
	var got string
	if err := in.Pool.QueryRow(in.t.Context(), `select coalesce((`+query+`)::text, '')`).Scan(&got); err != nil || got != want {
		in.t.Errorf("%s: got %q (%v), want %q", query, got, err, want)
	}
}

func TestVerifiedEventsAreKeptWithTheirState(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		body          []byte
		state, reason string
	}{
		"routed":          {invoice("evt_1"), "pending", ""},
		"listed account":  {invoice("evt_1", `"livemode"`, `"account":"acct_1","livemode"`), "pending", ""},
		"ignored":         {invoice("evt_1", "invoice.paid", "balance.available"), "dismissed", "ignore"},
		"condition fails": {invoice("evt_1", `:"paid"`, `:"open"`), "dismissed", "when"},
		"no route":        {invoice("evt_1", "invoice.paid", "plan.created"), "unsupported", "plan.created"},
		"test mode":       {invoice("evt_1", "true", "false"), "unsupported", "mode"},
		"other account":   {invoice("evt_1", `"livemode"`, `"account":"acct_2","livemode"`), "unsupported", "account"},
		"no key":          {invoice("evt_1", `"o_1"`, `""`), "failed", "data.object.order"},
		"not JSON":        {[]byte("\x00\xff"), "unsupported", "Unreadable"},
		"empty":           {[]byte{}, "unsupported", "Unreadable"},
		"nested deep":     {[]byte(strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)), "unsupported", "Unreadable"},
		"absurd time":     {invoice("evt_1", `"created":`, `"created":99999`), "pending", ""},
	} {
		t.Run(name, func(t *testing.T) {
			in := start(t, "")
			for range 2 {
				in.expect("the delivery", in.Deliver("billing", c.body), http.StatusOK)
			}
			list := in.API("support", http.MethodGet, "/events", "")
			event := list.Get("events.0")
			if list.Get("events.#").Int() != 1 || event.Get("deliveries").Int() != 2 || event.Get("state").Str != c.state ||
				!strings.Contains(event.Get("reason").Str, c.reason) {
				t.Errorf("stored as %s", list.Body)
			}
			in.expect("viewing it", in.API("support", http.MethodGet, "/events/"+event.Get("id").Str, ""), http.StatusOK)
		})
	}
}

func TestDuplicatesAndConflicts(t *testing.T) {
	t.Parallel()
	in := start(t, "")
	var senders sync.WaitGroup
	for range 30 {
		senders.Go(func() { in.expect("a duplicate", in.Deliver("billing", invoice("evt_1")), http.StatusOK) })
	}
	senders.Wait()
	in.expect("other bytes", in.Deliver("billing", invoice("evt_1", `"livemode"`, `"pending_webhooks":0, "livemode"`)), http.StatusOK)
	for range 2 {
		for _, change := range [][]string{{"invoice.paid", "invoice.voided"}, {"in_1", "in_2"}, {"o_1", "o_2"}} {
			in.expect("another "+change[0], in.Deliver("billing", invoice("evt_1", change...)), http.StatusConflict)
		}
	}
	in.holds(`select string_agg(state || deliveries, ' ' order by id) from redrive.event_states`, "pending31 conflict2 conflict2 conflict2")
	in.holds(`select max(cardinality(repeated_at)) from redrive.events`, "20")
	in.holds(`select string_agg(status || ' ' || n, ', ' order by status) from (select status, sum(n) n from redrive.counts group by 1) c`, "ready 1, conflict 3")
}

func TestIDsThatPostgreSQLRefusesStayDistinct(t *testing.T) {
	t.Parallel()
	in := start(t, "")
	long := strings.Repeat("é", 200)
	ids := []string{`a\u0000`, `a\\x00`, "a\xff", "a\xfe", `a\ufffd`, `a\ud800`, `a\ud801`, long + "1", long + "2"}
	for _, id := range ids {
		in.expect(fmt.Sprintf("the id %.20q", id), in.Deliver("billing", invoice(id, "in_1", id, "o_1", id)), http.StatusOK)
	}
	in.holds(`select count(distinct event_id) = count(*) and count(distinct operation) = count(*) and sum(deliveries) = count(*) from redrive.events`, "true")
	in.holds(`select count(*) from redrive.queue`, fmt.Sprint(len(ids)))
}

func TestRefusalsAreCountedAndKeepNothing(t *testing.T) {
	t.Parallel()
	in := start(t, "")
	body, hook := invoice("evt_1"), in.HooksURL+"/hooks/billing"
	gzipped := signed(body, time.Now())
	gzipped.Set("Content-Encoding", "gzip")
	in.expect("unsigned", in.Do(http.MethodPost, hook, nil, body), http.StatusUnauthorized)
	in.expect("altered", in.Do(http.MethodPost, hook, signed(invoice("evt_2"), time.Now()), body), http.StatusUnauthorized)
	in.expect("stale", in.Do(http.MethodPost, hook, signed(body, time.Now().Add(-time.Hour)), body), http.StatusUnauthorized)
	in.expect("gzip", in.Do(http.MethodPost, hook, gzipped, body), http.StatusUnsupportedMediaType)
	for _, path := range []string{"/hooks/nowhere", "/hooks/outbox", "//hooks/billing", "/api/v1/events"} {
		in.expect(path, in.Do(http.MethodPost, in.HooksURL+path, signed(body, time.Now()), body), http.StatusNotFound)
	}
	in.Stop()
	in.holds(`select count(*) from redrive.events`, "0")
	in.holds(`select count(distinct reason) || '/' || sum(n) from redrive.rejections`, "4/4")
}

func TestSizeLimitWithAndWithoutALength(t *testing.T) {
	t.Parallel()
	in := start(t, "")
	limit := int(in.Config.Hooks.MaxBody)
	for i, c := range []struct {
		size, status int
		chunked      bool
	}{{16 << 10, 200, false}, {16 << 10, 200, true}, {500_000, 200, true}, {limit, 200, false}, {limit, 200, true}, {limit + 1, 413, false}, {limit + 1, 413, true}} {
		body := invoice(fmt.Sprint("evt_", i))
		body = append(body, bytes.Repeat([]byte(" "), c.size-len(body))...)
		var reader io.Reader = bytes.NewReader(body)
		if c.chunked {
			reader = io.MultiReader(reader)
		}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, in.HooksURL+"/hooks/billing/", reader)
		request.Header = signed(body, time.Now())
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		_ = response.Body.Close()
		in.expect(fmt.Sprintf("%+v", c), servertest.Reply{Status: response.StatusCode}, c.status)
	}
}

func TestOneBadEventFailsAlone(t *testing.T) {
	t.Parallel()
	in := start(t, "")
	// The pause lets the others queue up into one group.
	if _, err := in.Pool.Exec(t.Context(), `
		alter table redrive.events add check (event_id <> 'evt_17');
		create function pause() returns trigger language plpgsql as 'begin perform pg_sleep(0.02); return null; end';
		create trigger pause after insert on redrive.events execute function pause()`); err != nil {
		t.Fatal(err)
	}
	var senders sync.WaitGroup
	for i := range 40 {
		status := http.StatusOK
		if i == 17 {
			status = http.StatusServiceUnavailable
		}
		senders.Go(func() {
			in.expect(fmt.Sprint("evt_", i), in.Deliver("billing", invoice(fmt.Sprint("evt_", i))), status)
		})
	}
	senders.Wait()
	in.holds(`select count(*) from redrive.events`, "39")
}

func TestAcknowledgedEventsOutliveACrashEvenIfCommitsDefaultToAsynchronous(t *testing.T) {
	t.Parallel()
	database := pgtest.NewServer(t, "synchronous_commit=off", "wal_writer_delay=10s", "wal_writer_flush_after=1GB")
	in := start(t, database.URL())
	for i := range 20 {
		in.expect("before the crash", in.Deliver("billing", invoice(fmt.Sprint("evt_", i))), http.StatusOK)
	}
	database.Crash()
	reply := in.Deliver("billing", invoice("evt_later"))
	in.expect("while it is down", reply, http.StatusServiceUnavailable)
	if reply.Header.Get("Retry-After") == "" {
		t.Error("a 503 without Retry-After")
	}
	database.Start()
	servertest.Until(t, "it accepts again", func() bool { return in.Deliver("billing", invoice("evt_later")).Status == http.StatusOK })
	in.Pool.Reset()
	in.holds(`select count(*) from redrive.events`, "21")
}

func TestStalledDatabaseGivesA503(t *testing.T) {
	t.Parallel()
	in := start(t, "")
	tx, err := in.Pool.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = tx.Rollback(t.Context()) }()
	if _, err := tx.Exec(t.Context(), `lock redrive.events in exclusive mode`); err != nil {
		t.Fatal(err)
	}
	var senders sync.WaitGroup
	for i := range 10 {
		senders.Go(func() {
			in.expect("stalled", in.Deliver("billing", invoice(fmt.Sprint("evt_", i))), http.StatusServiceUnavailable)
		})
	}
	senders.Wait()
}

func TestStalledUploadsShutNobodyOut(t *testing.T) {
	t.Parallel()
	in := start(t, "")
	post := func(header http.Header, body io.Reader) (status int) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, in.HooksURL+"/hooks/billing", body)
		request.Header = header
		if response, err := http.DefaultTransport.RoundTrip(request); err == nil {
			status, _ = response.StatusCode, response.Body.Close()
		}
		return status
	}
	for _, sent := range []int{40 << 10, 40 << 10, 40 << 10, 2 << 20, 2 << 20, 2 << 20} {
		from, to := io.Pipe()
		t.Cleanup(func() { _ = to.Close() })
		go post(http.Header{}, from)
		_, _ = to.Write(make([]byte, sent))
	}
	body := append(invoice("evt_1"), bytes.Repeat([]byte(" "), 200<<10)...)
	in.expect("a chunked event", servertest.Reply{Status: post(signed(body, time.Now()), io.MultiReader(bytes.NewReader(body)))}, http.StatusOK)
}
