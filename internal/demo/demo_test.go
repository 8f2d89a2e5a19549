package demo

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/review"
	"redrive/internal/testkit/accesstest"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/servertest"
)

type running struct {
	*Demo
	t        *testing.T
	operator *access.Principal
	stop     func()
}

func start(t *testing.T, dir string, failures int) running {
	d, err := Open(t.Context(), Options{Dir: dir, Failures: failures, FreePorts: true})
	assert.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- d.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-ended)
		assert.NoError(t, d.Close())
	})
	t.Cleanup(stop)
	return running{d, t, accesstest.Principal(t, d.server.Access, "operator"), stop}
}

// holds waits until a query has a result, written as text.
func (r running) holds(what, want, query string, args ...any) {
	r.t.Helper()
	var got string
	defer func() {
		if got != want {
			r.t.Logf("got %q, want %q", got, want)
		}
	}()
	servertest.Until(r.t, what, func() bool {
		assert.NoError(r.t, r.db.QueryRow(r.t.Context(), `select coalesce((`+query+`)::text, '')`, args...).Scan(&got))
		return got == want
	})
}

// shows waits until a customer has an event that passes a test, and returns it.
func (r running) shows(what string, c customer, test func(review.EventDetail) bool) (found review.EventDetail) {
	r.t.Helper()
	servertest.Until(r.t, what, func() bool {
		result, err := r.server.Review.Lookup(r.t.Context(), r.operator, c.address(), review.Paging{})
		assert.NoError(r.t, err)
		for _, e := range result.Events {
			found, err = r.server.Review.Event(r.t.Context(), r.operator, e.ID)
			assert.NoError(r.t, err)
			if test(found) {
				return true
			}
		}
		return false
	})
	return found
}

func (r running) replay(e review.EventDetail) {
	_, err := r.server.Review.Act(r.t.Context(), r.operator, e.ID, audit.Replay, review.ActionRequest{Reason: "The shop has recovered"})
	assert.NoError(r.t, err)
}

func in(state inbox.State) func(review.EventDetail) bool {
	return func(e review.EventDetail) bool { return e.State == state }
}

func ended(outcome inbox.Outcome) func(review.EventDetail) bool {
	return func(e review.EventDetail) bool {
		return len(e.Attempts) > 0 && e.Attempts[len(e.Attempts)-1].Outcome == outcome
	}
}

func TestTheScriptPlaysOnceAndSurvivesARestart(t *testing.T) {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	dir := t.TempDir()
	r := start(t, dir, 80)
	const sale = `select string_agg(n::text, ' ' order by n) from (
		select count(*) as n from redrive.event_states where source = 'store' and state = 'failed' group by cause) causes`

	r.holds("the bad deploy is rolled back", "true", `select rolled_back_at is not null from shop.deploy`)
	r.holds("the sale has failed in three ways", "4 16 60", sale)
	status, err := r.ShopStatus(t.Context())
	assert.NoError(t, err)
	if len(status.CrashedAfter) != 2 || len(status.CrashedBefore) != 2 || len(status.Twice) != 0 {
		t.Errorf("the shop's status is %+v", status)
	}

	r.shows("a conflict is kept", conflicting, in(inbox.Conflict))
	r.shows("an unpaid checkout is dismissed", unpaid, in(inbox.Dismissed))
	r.holds("a dispute and a test-mode event are unsupported", "2", `select count(*) from redrive.event_states where state = 'unsupported'`)
	r.shows("an operation is already applied", paidTwice, ended(inbox.OutcomeAlreadyApplied))
	r.shows("a retry succeeds", retried, func(e review.EventDetail) bool { return e.State == inbox.Done && len(e.Attempts) == 2 })
	r.shows("a refund is held", refunded, func(e review.EventDetail) bool { return e.WaitsFor != nil })
	r.shows("an invoice has an outbox child", noAccess, func(e review.EventDetail) bool {
		return len(e.Children) == 1 && e.Children[0].State == inbox.Done
	})
	r.shows("a subscription waits for the provider", inOutage[0], func(e review.EventDetail) bool {
		return e.State == inbox.Pending && strings.Contains(e.Reason, "provider")
	})
	r.shows("the older event of a subscription is done", reversed, func(e review.EventDetail) bool {
		return e.Type == "customer.subscription.created" && e.State == inbox.Done
	})
	r.holds("the current state has won", "active", `select status from shop.memberships where subscription = $1`, reversed.id("sub"))
	r.holds("rejections are counted", "2", `select count(distinct reason) from redrive.rejections`)
	r.shows("reconciliation finds the lost webhook", lost, in(inbox.Done))

	if _, err := Open(t.Context(), Options{Dir: dir, FreePorts: true}); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second demo in the same directory: %v", err)
	}
	r.stop()
	if _, err := os.Stat(filepath.Join(dir, "postgres", "postmaster.pid")); err == nil {
		t.Error("PostgreSQL is still running")
	}

	r = start(t, dir, 4000)
	if !r.Resumed {
		t.Error("the demo does not know that it has run before")
	}
	// The provider still has the subscription, and the shop takes signatures made with the new secret.
	r.replay(r.shows("access is missing", noAccess, in(inbox.Failed)))
	r.holds("access is granted", "active", `select status from shop.memberships where subscription = $1`, noAccess.id("sub"))
	r.holds("ordinary business goes on", "true", `select max(received_at) > pg_postmaster_start_time() from redrive.events`)
	r.holds("the sale was held once", "4 16 60", sale)
	r.shows("the story was told once", repeated, func(e review.EventDetail) bool { return e.Deliveries == 3 })

	// The status page can tell: an order that did ship before the crash is replayed regardless.
	r.replay(r.shows("an outcome is unknown", customer{number: firstSaleCustomer}, ended(inbox.OutcomeUnknown)))
	servertest.Until(t, "the shop reports a second shipment", func() bool {
		status, err := r.ShopStatus(t.Context())
		return err == nil && len(status.Twice) == 1
	})

	response, err := http.Post(r.ShopURL+"/ship", "application/json", strings.NewReader(string(repeated.buys(r.script.beganAt).body())))
	assert.NoError(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusBadRequest {
		t.Errorf("the shop answers an unsigned request with %s", response.Status)
	}
}

func TestRefusesWhatItCannotUse(t *testing.T) {
	occupied := t.TempDir()
	assert.NoError(t, os.WriteFile(filepath.Join(occupied, "key"), nil, 0o600))
	for want, options := range map[string]Options{
		"not the demo's":    {Dir: occupied},
		"must be from 0 to": {Dir: t.TempDir(), Failures: -1},
	} {
		if _, err := Open(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
	}
	if _, err := OpenStore(t.Context(), t.TempDir()); err == nil || !strings.Contains(err.Error(), "holds no demo") {
		t.Errorf("an empty directory: %v", err)
	}
}
