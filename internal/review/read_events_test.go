package review_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/review"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/property"
)

// mixEverything leaves events in every state, with half of the counts still unfolded.
func (s *scene) mixEverything() {
	random := rand.New(rand.NewPCG(1, 2))
	kinds := [][2]string{
		{"checkout.session.completed", "cs"},
		{"invoice.paid", "in"},
		{"invoice.sent", "in"},
		{"charge.succeeded", "ch"},
		{"charge.failed", "ch"},
		{"customer.subscription.updated", "sub"},
		{"plan.created", "in"},
		{"balance.available", "ch"},
	}
	for round, result := range []inbox.Result{accepted, refused, timedOut, accepted, unreachable, throttled, {}} {
		for range 30 {
			kind, source := kinds[random.IntN(len(kinds))], []string{"billing", "billing", "shop"}[random.IntN(3)]
			s.receive(source, fmt.Sprint("evt_", random.IntN(1500)), kind[0], fmt.Sprint(kind[1], "_", random.IntN(8)))
		}
		if round == 3 {
			s.fold()
		}
		for _, route := range s.cfg.Routes {
			if result.Outcome != "" || result.Cause != "" {
				s.work(route.Name, result)
			}
		}
	}
}

// plainly is the answer to a filter, straight from the table of events.
func (s *scene) plainly(p *access.Principal, f review.Filter, order review.Order) []int64 {
	rows, _ := s.pool.Query(s.t.Context(), `
		select id from redrive.event_states
		where (@all or source = any(@sources)) and @state in ('', state) and @status in ('', status::text) and @source in ('', source)
		  and @route in ('', route) and @type in ('', type) and @cause::bigint in (0, cause) and @q in ('', event_id, object_id, operation_key)
		  and date_trunc('milliseconds', received_at) >= @from and (@open or date_trunc('milliseconds', received_at) < @to)
		order by case when @attention then array_position(array['failed', 'pending'], state) end, id desc`,
		pgx.NamedArgs{
			"all": p.Scope(config.EventsView).All, "sources": p.Scope(config.EventsView).Sources, "state": f.State, "status": f.Status,
			"source": f.Source, "route": f.Route, "type": f.Type, "cause": f.Cause, "q": f.Query,
			"from": f.From, "to": f.To, "open": f.To.IsZero(), "attention": order == review.AttentionFirst,
		})
	return assert.Must(pgx.CollectRows(rows, pgx.RowTo[int64]))
}

func TestPagingThroughAnyFilterEqualsAPlainQuery(t *testing.T) {
	s := newScene(t)
	s.mixEverything()
	all := assert.Must(s.Events(t.Context(), s.support, review.Filter{}, review.Paging{Limit: 500}))
	for state, count := range all.States {
		if count == 0 {
			t.Fatalf("the mix has no %s event", state)
		}
	}
	viewers := []*access.Principal{s.support, s.as("support", "billing"), s.as("auditor", "shop")}

	property.Check(t, func(r *rapid.T) {
		anEvent := rapid.SampledFrom(all.Events)
		like, sometimes := anEvent.Draw(r, "like"), func(what string) bool { return rapid.IntRange(0, 3).Draw(r, what) == 3 }
		var f review.Filter
		for _, part := range []func(){
			func() { f.State = like.State },
			func() { f.State = rapid.SampledFrom(inbox.States).Draw(r, "state") },
			func() { f.Source = like.Source },
			func() { f.Route = like.Route },
			func() { f.Type = like.Type },
			func() { f.Cause = like.Cause },
			func() {
				f.Query = rapid.SampledFrom([]string{like.EventID, like.ObjectID, like.OperationKey}).Draw(r, "q")
			},
			func() { f.From = anEvent.Draw(r, "from").ReceivedAt.Truncate(time.Millisecond) },
			func() { f.To = anEvent.Draw(r, "to").ReceivedAt.Truncate(time.Millisecond) },
		} {
			if sometimes("set") {
				part()
			}
		}
		if like.State == inbox.Pending && sometimes("status") {
			f.Status = like.Status
		}
		if !f.To.IsZero() && f.To.Before(f.From) {
			f.From, f.To = f.To, f.From
		}
		p := rapid.SampledFrom(viewers).Draw(r, "viewer")
		page := review.Paging{
			Limit: rapid.SampledFrom([]int{40, 7, 3, 500}).Draw(r, "limit"),
			Order: rapid.SampledFrom([]review.Order{review.NewestFirst, review.AttentionFirst}).Draw(r, "order"),
		}
		want, got := s.plainly(p, f, page.Order), []int64{}
		for {
			list := assert.Must(s.Events(t.Context(), p, f, page))
			for _, e := range list.Events {
				if got = append(got, e.ID); e.Owner == "" || e.Reason == "" {
					r.Fatalf("%s has owner %q and reason %q", e.EventID, e.Owner, e.Reason)
				}
			}
			if list.Total != nil && *list.Total != int64(len(want)) {
				r.Fatalf("total %d, want %d", *list.Total, len(want))
			}
			if list.NextCursor == nil {
				break
			}
			if page.Cursor = *list.NextCursor; len(list.Events) != page.Limit || len(got) >= len(want) {
				r.Fatalf("a cursor after %d events of %d", len(got), len(want))
			}
		}
		if !slices.Equal(got, want) {
			r.Fatalf("filter %+v\n got %v\nwant %v", f, got, want)
		}
	})
}

func TestSummaryHasEveryState(t *testing.T) {
	s := newScene(t)
	s.receive("billing", "evt_1", "invoice.paid", "in_1")
	assert.Equal(t, "states", fmt.Sprint(assert.Must(s.Summary(t.Context(), s.support)).States), "map[conflict:0 dismissed:0 done:0 failed:0 pending:1 unsupported:0]")
}

func TestFiltersAsPeopleTypeThem(t *testing.T) {
	s := newScene(t)
	s.receive("billing", "evt_1", "invoice.paid", "in_1")
	s.accept(inbox.Arrival{Source: s.cfg.Sources["billing"], Origin: inbox.FromWebhook, Message: jsonMessage(
		`{"id":"evt_\u0000","object":"event","type":"plan.created","created":1,"livemode":true,"data":{"object":{"id":"plan_1"}}}`)})
	for want, filters := range map[int][]review.Filter{
		0: {{Query: "\xff'%"}, {Type: "a\x00b"}, {Source: "nowhere"}, {Cause: -1}, {From: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}},
		1: {{State: " Pending ", Query: " evt_1\r\n"}, {Query: "evt_\x00"}},
		2: {{From: time.Date(2, 1, 1, 0, 0, 0, 0, time.UTC), To: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}},
	} {
		for _, f := range filters {
			assert.Equal(t, fmt.Sprintf("matches of %+v", f), len(assert.Must(s.Events(t.Context(), s.support, f, review.Paging{})).Events), want)
		}
	}
	for _, f := range []review.Filter{{State: "broken"}, {Status: "done"}, {Query: strings.Repeat("x", 5000)}, {From: time.Now(), To: time.Now().Add(-time.Hour)}} {
		assert.Equal(t, fmt.Sprintf("%.80v", f), faultOf(s.Events(t.Context(), s.support, f, review.Paging{})), fault.Invalid)
	}
	for _, page := range []review.Paging{{Limit: -1}, {Cursor: "x"}, {Cursor: "0-5"}, {Cursor: "9-5", Order: review.AttentionFirst}, {Cursor: "2--5"}} {
		assert.Equal(t, fmt.Sprint(page), faultOf(s.Events(t.Context(), s.support, review.Filter{}, page)), fault.Invalid)
	}
}

func TestFilterSentence(t *testing.T) {
	f := review.Filter{State: inbox.Failed, Route: "fulfilment", Cause: 7, Query: "fulfil:a@example.com", From: time.Date(2027, 1, 2, 23, 30, 0, 0, time.UTC)}
	inTokyo := func(at time.Time) string { return at.In(time.FixedZone("JST", 9*3600)).Format("2 Jan 15:04 MST") }
	assert.Equal(t, "sentence", f.Sentence("It answered 503.").Format(inTokyo),
		"Failed events on route fulfilment with the cause “It answered 503” matching one id or operation key, received since 3 Jan 08:30 JST")
	assert.Equal(t, "numbers", fmt.Sprint(review.Number(0), " ", review.Number(999), " ", review.Number(-100), " ", review.Number(1040000)), "0 999 -100 1,040,000")
}

func TestNewSince(t *testing.T) {
	s := newScene(t)
	failed := review.Filter{State: inbox.Failed}
	mark := func(f review.Filter) string {
		return assert.Must(s.Events(t.Context(), s.support, f, review.Paging{})).Mark
	}
	news := func(f review.Filter, mark string) int64 {
		return assert.Must(s.NewSince(t.Context(), s.support, f, mark)).Count
	}

	first := s.receive("shop", "evt_1", "charge.failed", "ch_1")
	allMark, failedMark := mark(review.Filter{}), mark(failed)
	assert.Equal(t, "news at once", news(review.Filter{}, allMark), 0)
	s.work("orders", refused)
	assert.Equal(t, "an old event that has now failed", news(failed, failedMark), 1)

	failedMark = mark(failed)
	s.command(audit.Dismiss, "shop", first)
	s.receive("shop", "evt_2", "charge.failed", "ch_2")
	s.work("orders", refused)
	assert.Equal(t, "one gone and one new", news(failed, failedMark), 1)
	assert.Equal(t, "all news", news(review.Filter{}, allMark), 1)
	assert.Equal(t, "a bad mark", faultOf(s.NewSince(t.Context(), s.support, failed, "soon")), fault.Invalid)
}

func TestEveryPendingEventSaysWhy(t *testing.T) {
	s := newScene(t)
	queued := s.receive("shop", "evt_queued", "charge.failed", "ch_0")
	mentions(t, s.detail(s.support, queued).Reason, "No running worker knows route orders")
	s.workerIsLive()
	mentions(t, s.detail(s.support, queued).Reason, "Queued")

	retrying := s.receive("billing", "evt_retry", "charge.failed", "ch_1")
	s.work("receipts", refused)
	waiting := s.receive("billing", "evt_provider", "customer.subscription.updated", "sub_1")
	s.work("entitlements", throttled)
	s.receive("billing", "evt_first", "invoice.sent", "in_1")
	s.work("ledger", refused)
	behind := s.receive("billing", "evt_second", "invoice.paid", "in_1")
	s.work("ledger", accepted)
	s.receive("billing", "evt_unknown", "checkout.session.completed", "cs_1")
	s.work("fulfilment", timedOut)
	held := s.receive("billing", "evt_same", "checkout.session.completed", "cs_1")
	s.work("fulfilment", accepted)

	for id, want := range map[int64]string{retrying: "answered 422", waiting: "throttling", behind: "Waiting for evt_first", held: "Waiting for evt_unknown"} {
		e := s.detail(s.support, id)
		mentions(t, e.Reason, want)
		assert.Equal(t, e.EventID+" has a next attempt", e.NextAttemptAt != nil, id == retrying || id == waiting)
	}
	assert.Equal(t, "the route's owner", s.detail(s.support, held).Owner, "Warehouse")

	delays := assert.Must(s.Delays(t.Context(), s.support))
	var told []string
	for _, d := range delays.Delays {
		told = append(told, fmt.Sprint(d.Route, ":", d.Kind, ":", d.Count))
		assert.Equal(t, "its filter", providerIDs(assert.Must(s.Events(t.Context(), s.support, d.Filter, review.Paging{})).Events), d.Oldest.EventID)
	}
	assert.Equal(t, "delays", strings.Join(told, " "), "orders:queued:1 receipts:retry:1 entitlements:provider:1 ledger:held_order:1 fulfilment:held_operation:1")
	assert.Equal(t, "sentence", delays.Delays[2].Sentence.Format(func(time.Time) string { return "TIME" }),
		"1 event on entitlements has been waiting since TIME, because the provider's current state cannot be read "+
			"(the provider is throttling); it is tried again at TIME; the owner is Payments on-call.")

	s.pause("receipts")
	e := s.detail(s.support, retrying)
	mentions(t, e.Reason, "paused by the-operator (bad deploy)", "answered 422")
	assert.Equal(t, "a next attempt while paused", e.NextAttemptAt, nil)

	withoutOrders := sceneOn(t, s.pool, sceneConfig[:strings.LastIndex(sceneConfig, "[[routes]]")])
	s.ok(s.inbox.Retire(t.Context(), 1))
	e = withoutOrders.detail(s.support, queued)
	mentions(t, e.Reason, "no longer configured")
	assert.Equal(t, "the source's owner", e.Owner, "Shop team")
}
