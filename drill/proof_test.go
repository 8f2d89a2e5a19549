package drill

import (
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/proctest"
)

// findings are what the checks counted.
type findings struct {
	acknowledgements int
	// Deliveries that were committed, although the sender never saw their 200.
	unacknowledged int
	operations     [routes]int // of ledger: entries
	repeatedMail   int
	lateEntries    int
	faults         map[fault]int
}

// fault is a kind of broken promise.
type fault string

const (
	lostEvent       fault = "acknowledged events lost"
	wrongDeliveries fault = "events with a wrong delivery count"
	missedOperation fault = "operations never applied"
	doubledSQL      fault = "SQL operations doubled"
	repeatedCall    fault = "external calls repeated"
	changedKey      fault = "operations whose Idempotency-Key changed"
	outOfOrder      fault = "history entries out of order"
	wrongCount      fault = "counts that differ from the rows"
)

// proof compares what the sender and the shop saw with what Redrive holds.
type proof struct {
	*shop
	findings
	sent *sender
}

func (p *proof) found(kind fault, format string, args ...any) {
	p.t.Helper()
	const shown = 3
	if p.faults[kind]++; p.faults[kind] <= shown {
		p.t.Errorf("%s: %s", kind, fmt.Sprintf(format, args...))
	}
}

// awaitRest waits, for as long as there is progress, until only a person could move anything.
func (s *shop) awaitRest() {
	s.t.Helper()
	const moving = `select count(*) from redrive.queue q where status <> 'held_operation'
		or not exists (select from redrive.settled where event = redrive.waits_for(q.event) and status = 'failed')`
	least, since := s.count(moving), time.Now()
	for least > 0 {
		time.Sleep(200 * time.Millisecond)
		if left := s.count(moving); left < least {
			least, since = left, time.Now()
		} else if time.Since(since) > time.Minute {
			s.t.Fatalf("events are stuck: %s", proctest.Select[string](s.t, s.pool, `
				select string_agg(concat_ws(' ', n, line, status, reason), '; ')
				from (select line, status, reason, count(*) n from redrive.queue group by 1, 2, 3) stuck`))
		}
	}
}

// prove waits for the work to end, and checks that every event was applied, once and in order.
func (s *shop) prove(sent *sender, api proctest.API) findings {
	s.t.Helper()
	s.awaitRest()
	p := &proof{shop: s, sent: sent, faults: map[fault]int{}}
	p.checkReceipts()
	p.checkOperations()
	p.checkLedger()
	p.checkCounts(api)
	s.Run("audit", "verify")
	return p.findings
}

func (p *proof) countsBy(sql string) map[string]int {
	counts := map[string]int{}
	var key string
	var n int
	rows, _ := p.pool.Query(p.t.Context(), sql)
	_, err := pgx.ForEachRow(rows, []any{&key, &n}, func() error {
		counts[key] = n
		return nil
	})
	assert.NoError(p.t, err)
	return counts
}

func (p *proof) checkReceipts() {
	stored := p.countsBy(`select event_id, deliveries from redrive.events join redrive.payloads on event = id`)
	for e := range event(p.sent.events()) {
		deliveries, acknowledged, tries := stored[e.id()], int(p.sent.acknowledgements[e].Load()), int(p.sent.tries[e].Load())
		if deliveries == 0 {
			p.found(lostEvent, "%s", e.id())
		} else if deliveries < acknowledged || deliveries > tries {
			p.found(wrongDeliveries, "%s has %d, after %d requests and %d acknowledgements", e.id(), deliveries, tries, acknowledged)
		}
		p.acknowledgements += acknowledged
		p.unacknowledged += deliveries - acknowledged
	}
}

func (p *proof) checkOperations() {
	credits := p.countsBy(`select object, count(*) from shop.credits group by 1`)
	for e := range event(p.sent.events()) {
		if e.route() == ledger || e.step() == 0 {
			continue
		}
		p.operations[e.route()]++
		keys := p.callsFor(e.object())
		switch applied := credits[e.object()] + len(keys); {
		case applied == 0:
			p.found(missedOperation, "%s", e.object())
		case applied == 1:
		case e.route() == credit:
			p.found(doubledSQL, "%s, %d times", e.object(), applied)
		case e.route() == ship:
			p.found(repeatedCall, "%s, %d times", e.object(), applied)
		case len(slices.Compact(slices.Clone(keys))) > 1:
			p.found(changedKey, "%s: %v", e.object(), keys)
		default:
			p.repeatedMail += applied - 1
		}
	}
}

// checkLedger allows an entry after a newer one only if it was sent late, and Redrive marked it so.
func (p *proof) checkLedger() {
	markedLate := p.countsBy(`select event_id, 1 from redrive.attempts join redrive.events on id = event where late`)
	booked := proctest.Select[[]event](p.t, p.pool, `select array(select number from shop.ledger order by position)`)
	entries, newest := map[event]int{}, map[int]event{}
	for _, e := range booked {
		switch entries[e]++; {
		case entries[e] > 1:
			p.found(doubledSQL, "%s is in the ledger again", e.id())
		case e >= newest[e.story()]:
			newest[e.story()] = e
		case e.late() && markedLate[e.id()] == 1:
			p.lateEntries++
		default:
			p.found(outOfOrder, "%s came after %s", e.id(), newest[e.story()].id())
		}
	}
	p.operations[ledger] = len(booked)
	for e := range event(p.sent.events()) {
		if e.route() == ledger && entries[e] == 0 {
			p.found(missedOperation, "%s is not in the ledger", e.id())
		}
	}
}

func (p *proof) checkCounts(api proctest.API) {
	p.wrongCounts(api, p.found)
	assert.Equal(p.t, "events stored", p.count(`select count(*) from redrive.events`), p.sent.events())
	assert.Equal(p.t, "events done", int(api.Get("/summary").Get("states.done").Int()), p.sent.events())
}

// wrongCounts compares the API's summary, and every rollup behind it, with a count of the rows.
func (s *shop) wrongCounts(api proctest.API, report func(fault, string, ...any)) {
	for state, claimed := range api.Get("/summary").Get("states").Map() {
		if rows := s.count(`select count(*) from redrive.event_states where state = $1`, state); rows != int(claimed.Int()) {
			report(wrongCount, "the API says %s %s, and there are %d", claimed, state, rows)
		}
	}
	differing := s.count(`
		select count(*) from redrive.counts c
		full join (select kind, status, cause, count(*) n from redrive.event_states group by 1, 2, 3) r using (kind, status, cause)
		where c.n is distinct from r.n`)
	if differing > 0 {
		report(wrongCount, "%d rollups", differing)
	}
}
