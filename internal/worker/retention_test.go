package worker_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/testkit/property"
	"redrive/internal/testkit/servertest"
)

// age moves all that retention reads into the past, ids included, as if that much time had gone by.
func (r *rig) age(by time.Duration) {
	r.t.Helper()
	r.exec(fmt.Sprintf(`
		with events as (update redrive.events set id = id - %[1]d, parent = parent - %[1]d, received_at = received_at - %[2]s),
		     payloads as (update redrive.payloads set event = event - %[1]d),
		     lookups as (update redrive.lookups set event = event - %[1]d),
		     attempts as (update redrive.attempts set event = event - %[1]d),
		     operations as (update redrive.operations set event = event - %[1]d),
		     notes as (update redrive.notes set event = event - %[1]d),
		     queue as (update redrive.queue set event = event - %[1]d),
		     settled as (update redrive.settled set event = event - %[1]d, settled_at = settled_at - %[2]s),
		     cursors as (update redrive.retention_cursors set through = greatest(through - %[1]d, 0)),
		     deferrals as (update redrive.retention_deferrals set event = event - %[1]d, since = since - %[2]s)
		update redrive.expired_events set forget_at = forget_at - %[2]s`,
		by.Milliseconds()<<22, fmt.Sprintf("interval '%d seconds'", int(by.Seconds()))))
}

// expire runs retention until it has nothing left to do, and returns the most steps that a source took.
func (r *rig) expire() (steps int) {
	r.t.Helper()
	in := r.inbox()
	sources, err := in.RetainedSources(r.t.Context())
	same(r.t, "the error", err, nil)
	for _, source := range sources {
		for n, expiry := 1, (inbox.Expiry{More: true}); expiry.More; n++ {
			expiry, err = in.Expire(r.t.Context(), source)
			same(r.t, "the error", err, nil)
			steps = max(steps, n)
		}
	}
	r.countsAreExact()
	return steps
}

// kept lists the stored events, with a plus after those that have their payload.
func (r *rig) kept() string {
	return r.value(`
		select string_agg(event_id || case when p.event is null then '' else '+' end, ' ' order by event_id, variant <> 0)
		from redrive.events e left join redrive.payloads p on p.event = e.id`)
}

func billed(eventID, order string) []byte {
	return servertest.StripeEvent(eventID, "invoice.paid",
		fmt.Sprintf(`{"id":"in_1","object":"invoice","customer":"cus_1","metadata":{"order":%q}}`, order))
}

const byOrder = `operation_key = "ship:{data.object.metadata.order}"`

func (r *rig) sendUntil(state string, answer int, eventID, order string) {
	r.t.Helper()
	r.App.Answer(answer, "the shop's own words")
	r.send(billed(eventID, order))
	r.Reaches(eventID, state)
}

func TestRetentionRemovesPayloadsAndThenRows(t *testing.T) {
	r := newRig(t, billingRoute("ship", `types = ["invoice.paid"]`, byOrder))
	r.sendUntil("done", http.StatusOK, "done", "1")
	r.sendUntil("failed", http.StatusBadRequest, "dismissed", "2")
	r.do("dismiss", "dismissed")
	r.exec(`insert into redrive.notes select 1, now(), id, null, false, false, 'a', 'b', '' from redrive.events where event_id = 'done'`)
	records := r.value(`select count(*) from redrive.audit`)
	const rest = `select ((select count(*) from redrive.lookups), (select count(diagnostic) from redrive.attempts),
		(select count(*) from redrive.attempts), (select count(*) from redrive.notes))`

	r.age(29 * day)
	r.expire()
	same(t, "after 29 days", r.kept()+" "+r.value(rest), "dismissed+ done+ (2,1,2,1)")
	r.age(2 * day)
	r.expire()
	same(t, "after 31 days", r.kept()+" "+r.value(rest), "dismissed done (0,0,2,1)")
	r.age(70 * day)
	r.expire()
	same(t, "after 101 days", r.kept()+r.value(rest), "(0,0,0,0)")
	same(t, "the trail", r.value(`select count(*) from redrive.audit`), records)

	r.send(billed("again", "1"))
	r.attempted("again", "already_applied")
}

func TestRetentionLeavesWhatAPersonStillNeeds(t *testing.T) {
	r := newRig(t, billingRoute("ship", `types = ["invoice.paid"]`, byOrder))
	r.sendUntil("failed", http.StatusBadRequest, "failed", "1")
	r.sendUntil("failed", http.StatusInternalServerError, "unknown", "2")
	r.do("dismiss", "unknown")
	r.send(billed("held", "2"), servertest.StripeEvent("unsupported", "charge.failed", `{}`))
	r.waits("held", inbox.StatusHeldOperation)
	r.sendUntil("done", http.StatusOK, "twin", "3")
	same(t, "the conflict", r.Deliver("billing", billed("twin", "4")).Status, http.StatusConflict)

	r.age(400 * day)
	r.expire()
	same(t, "kept", r.kept(), "failed+ held+ twin twin+ unknown+ unsupported+")
	same(t, "steps when nothing is due", r.expire(), 1)

	// Their time starts when they are settled, long after the walk has passed them.
	r.do("replay", "failed")
	r.do("replay", "unknown")
	r.applied()
	r.age(29 * day)
	r.expire()
	same(t, "29 days after settling", r.kept(), "failed+ held+ twin twin+ unknown+ unsupported+")
	r.age(2 * day)
	r.expire()
	same(t, "31 days after settling", r.kept(), "failed held twin twin+ unknown unsupported+")
	r.age(70 * day)
	r.expire()
	same(t, "101 days after settling", r.kept(), "twin twin+ unsupported+")
}

func TestRemovedSourceKeepsItsLastPeriods(t *testing.T) {
	r := newRig(t, "[sources.old]\nprovider = \"stripe\"\nowner = \"Platform\"\nsecrets = [\"whsec_old\"]\nignore = [\"*\"]\nkeep_payloads = \"200d\"")
	same(t, "the acknowledgement", r.Deliver("old", billed("evt_1", "1")).Status, http.StatusOK)
	r.expire()
	r = r.restart()
	r.age(199 * day)
	r.expire()
	same(t, "after 199 days", r.kept(), "evt_1+")
	r.age(2 * day)
	r = r.restart() // the worker's own loop starts with a pass
	r.becomes(`select count(*) from redrive.events`, "0")
}

func TestExpiredOutboxEventsFreeTheirKeys(t *testing.T) {
	r := newRig(t, "[sources.outbox]\nignore = [\"noise\"]")
	r.exec(`select redrive.emit('noise', key, '{}') from unnest(array['plain', E'a\\b', E'a\nb', repeat(E'\t', 200)]) as key`)
	r.exec(`select redrive.emit('unrouted', E'a\\c', '{}')`)
	r.becomes(`select count(*) from redrive.events`, "5")
	r.age(101 * day)
	r.expire()
	same(t, "keys", r.value(`select string_agg(key, ' ') from redrive.outbox`), `a\c`)
}

func TestErasureKeepsOnlyIdentities(t *testing.T) {
	r, mock, _ := listingRig(t, billingRoute("ship"))
	r.firstRan(time.Minute)
	mock.AddEvent(billed("done", "1"))
	r.sendUntil("failed", http.StatusBadRequest, "done", "1")
	r.sendUntil("failed", http.StatusBadRequest, "failed", "2")
	r.App.Answer(http.StatusOK, "")
	r.do("refetch", "done")
	r.attempted("done", "failed", "failed")
	mock.SetObject("", []byte(`{"id":"in_1","object":"invoice","status":"void"}`))
	r.do("refetch", "done")
	done, failed := r.Reaches("done", "done").Get("id").Int(), r.event("failed").Get("id").Int()
	const traces = `select (count(diagnostic) > 0, count(changes), (select count(*) from redrive.lookups where event = $1)) from redrive.attempts where event = $1`
	same(t, "traces before", r.value(traces, done), "(t,1,1)")

	erased, err := r.inbox().Erase(t.Context(), inbox.Erasure{Source: "billing", Events: []int64{done, failed, done, 1}, Actor: audit.System, Reason: "asked"})
	same(t, "the error", err, nil)
	same(t, "erased", erased, []int64{done})
	same(t, "records", r.value(`select string_agg(event_id || ' ' || reason, ',') from redrive.audit where action = 'erase'`), "done asked")

	r.send(billed("done", "1"))
	same(t, "missing", r.reconcile("billing", "").Get("missing").Int(), 0)
	same(t, "kept", r.kept(), "done failed+")
	same(t, "traces after", r.value(traces, done), "(f,0,0)")
	same(t, "traces of the unresolved event", r.value(traces, failed), "(t,0,1)")
}

// Whatever the order of arrivals, dismissals and passes, an event goes exactly when its time is up.
func TestRetentionFollowsAModel(t *testing.T) {
	r := newRig(t, "keep_payloads = \"10d\"\nkeep_events = \"20d\"")
	settledFor := map[string]int{} // days; -1 while unresolved
	serial := 0
	property.Check(t, func(draw *rapid.T) {
		switch open := unresolvedIn(settledFor); rapid.IntRange(0, 2).Draw(draw, "step") {
		case 0:
			serial++
			id := "evt_" + strconv.Itoa(1000+serial)
			r.Accept(id)
			settledFor[id] = -1
		case 1:
			if len(open) > 0 {
				id := rapid.SampledFrom(open).Draw(draw, "event")
				r.do("dismiss", id)
				settledFor[id] = 0
			}
		default:
			days := rapid.IntRange(1, 12).Draw(draw, "days")
			r.age(time.Duration(days) * day)
			r.expire()
			for id, age := range settledFor {
				if age >= 0 {
					settledFor[id] += days
				}
				kept := r.value(`select (select count(*) from redrive.payloads where event = id) from redrive.events where event_id = $1`, id)
				same(t, "payloads of "+id, kept, []string{"1", "0", ""}[min(max(settledFor[id], 0)/10, 2)])
				if kept == "" {
					delete(settledFor, id)
				}
			}
		}
	})
}

func unresolvedIn(settledFor map[string]int) (ids []string) {
	for id, age := range settledFor {
		if age < 0 {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func TestRetentionTakesThePatternOfACauseThatIsOver(t *testing.T) {
	r := newRig(t, billingRoute("ship", `types = ["invoice.paid"]`, byOrder))
	r.sendUntil("failed", http.StatusBadRequest, "dismissed", "1")
	r.sendUntil("failed", http.StatusForbidden, "failed", "2")
	r.do("dismiss", "dismissed")
	servertest.Until(t, "the tallies are folded", func() bool { return r.value(`select count(*) from redrive.unfolded_tallies`) == "0" })
	r.exec(`update redrive.causes set last_at = last_at - interval '32 days'`)
	r.age(31 * day)
	r.expire()
	same(t, "causes with a pattern", r.value(`select string_agg(summary, ', ') from redrive.causes where pattern <> ''`), "HTTP 403 Forbidden")
}
