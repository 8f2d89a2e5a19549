package review_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
	"redrive/internal/review"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/bulk"
	"redrive/internal/testkit/pgtest"
)

var seededEvents = flag.Int("events", 20000, "how many events to seed for the cost test and BenchmarkReads")

// seededScene has one connection, so that its statistics can be flushed at will.
func seededScene(t testing.TB) *scene {
	pool := assert.Must(postgres.Open(t.Context(), pgtest.URL(t), 1))
	t.Cleanup(pool.Close)
	s := sceneOn(t, pool, bulk.Config)
	s.ok(bulk.Seed(t.Context(), pool, s.vault, s.inbox, bulk.Shape{Events: *seededEvents, Failed: *seededEvents / 10, Pending: *seededEvents / 10}))
	return s
}

func (s *scene) everyRead() map[string]func() {
	ctx, p := s.t.Context(), s.operator
	list := func(f review.Filter, page review.Paging) func() {
		return func() { assert.Must(s.Events(ctx, p, f, page)) }
	}
	first := func(f review.Filter) review.Event {
		return assert.Must(s.Events(ctx, p, f, review.Paging{Limit: 1})).Events[0]
	}
	held, done := first(review.Filter{Status: inbox.StatusHeldOrder}), first(review.Filter{State: inbox.Done, Route: "fulfilment"})
	failed := first(review.Filter{State: inbox.Failed, Route: "fulfilment"})
	scoped, lastWeek := s.as("support", "marketplace"), time.Now().AddDate(0, 0, -7)
	return map[string]func(){
		"summary":         func() { assert.Must(s.Summary(ctx, p)) },
		"list":            list(review.Filter{}, review.Paging{}),
		"list attention":  list(review.Filter{}, review.Paging{Order: review.AttentionFirst}),
		"list deep":       list(review.Filter{State: inbox.Done}, review.Paging{Cursor: fmt.Sprint("2-", first(review.Filter{To: lastWeek}).ID)}),
		"list pending":    list(review.Filter{State: inbox.Pending}, review.Paging{}),
		"list rare type":  list(review.Filter{Type: "payout.type_59"}, review.Paging{}),
		"list no match":   list(review.Filter{State: inbox.Failed, To: lastWeek.AddDate(0, 0, -14)}, review.Paging{}),
		"list cause":      list(review.Filter{Cause: failed.Cause}, review.Paging{}),
		"list scoped":     func() { assert.Must(s.Events(ctx, scoped, review.Filter{}, review.Paging{})) },
		"search":          list(review.Filter{Query: bulk.ObjectID(10)}, review.Paging{Order: review.AttentionFirst}),
		"search no match": list(review.Filter{Query: "evt_absent", State: inbox.Failed}, review.Paging{}),
		"news": func() {
			assert.Must(s.NewSince(ctx, p, review.Filter{State: inbox.Failed}, fmt.Sprint(failed.ID, "-", *seededEvents)))
		},
		"event failed":  func() { s.detail(p, failed.ID) },
		"event held":    func() { s.detail(p, held.ID) },
		"event done":    func() { s.detail(p, done.ID) },
		"lookup":        func() { assert.Must(s.Lookup(ctx, p, bulk.Email(7), review.Paging{})) },
		"overview":      func() { assert.Must(s.Overview(ctx, p, "")) },
		"overview week": func() { assert.Must(s.Overview(ctx, p, review.PeriodWeek)) },
		"review":        func() { assert.Must(s.Causes(ctx, p, review.CauseFilter{})) },
		"open causes":   func() { assert.Must(s.OpenCauses(ctx, p)) },
		"cause":         func() { assert.Must(s.Cause(ctx, p, failed.Cause)) },
		"delays":        func() { assert.Must(s.Delays(ctx, p)) },
	}
}

// rowsRead is how many rows and index entries have been read from the tables that grow with events.
func (s *scene) rowsRead() (n int64) {
	s.sql(`select pg_stat_force_next_flush()`)
	s.ok(s.pool.QueryRow(s.t.Context(), `
		select sum(pg_stat_get_tuples_returned(oid))::bigint from pg_class
		where relnamespace = 'redrive'::regnamespace and relname ~ '^(events|queue|settled|attempts|lookups|payloads|operations)'`).Scan(&n))
	return n
}

func TestReadsNeverScanWhateverTheStatistics(t *testing.T) {
	s := seededScene(t)
	assert.Must(s.Escalate(t.Context(), s.support, assert.Must(s.Events(t.Context(), s.support, review.Filter{State: inbox.Failed}, review.Paging{})).Events[0].ID, review.EscalateRequest{}))
	reads := s.everyRead()
	var runs int64
	s.ok(s.pool.QueryRow(t.Context(), `select count(*) from redrive.counts`).Scan(&runs))

	const ours = ` where relnamespace = 'redrive'::regnamespace`
	const forget = `delete from pg_statistic where starelid in (select oid from pg_class` + ours + `);`
	usual := map[string]int64{}
	for _, statistics := range [][2]string{
		{"fresh", `select`},
		{"taken when all rows were alike", `update pg_statistic set stadistinct = 1, stakind1 = 0, stakind2 = 0 where starelid in (select oid from pg_class` + ours + `)`},
		{"never taken", forget + `update pg_class set reltuples = -1, relpages = 0, relallvisible = 0` + ours},
		{"taken just after a mass delete", `update pg_class set reltuples = 0, relpages = pg_relation_size(oid) / 8192` + ours},
	} {
		s.sql(statistics[1])
		s.pool.Reset()
		for name, read := range reads {
			before := s.rowsRead()
			read()
			cost := s.rowsRead() - before
			// One entry from each run, a triangle of a page's size, and the page's own rows.
			limit := runs + 51*51/2 + 500
			if known, seen := usual[name]; seen {
				limit = known + 100
			} else {
				usual[name] = cost
			}
			if cost > limit {
				t.Errorf("%s read %d rows with statistics %s, want at most %d", name, cost, statistics[0], limit)
			}
		}
	}
	t.Log(runs, "runs; rows read:", usual)
}

func TestSeededDatabaseIsConsistent(t *testing.T) {
	s := sceneOn(t, pgtest.New(t), bulk.Config)
	s.ok(bulk.Seed(t.Context(), s.pool, s.vault, s.inbox, bulk.Shape{Events: 2000, Failed: 200, Pending: 300}))
	states := assert.Must(s.Summary(t.Context(), s.support)).States
	assert.Equal(t, "failed and pending", fmt.Sprint(states[inbox.Failed], states[inbox.Pending]), "200 300")
	for state, count := range states {
		assert.Equal(t, string(state), int64(len(s.plainly(s.support, review.Filter{State: state}, review.NewestFirst))), count)
	}
	assert.Equal(t, "an object's events", providerIDs(assert.Must(s.Events(t.Context(), s.support, review.Filter{Query: bulk.ObjectID(10)}, review.Paging{})).Events),
		bulk.EventID(11)+" "+bulk.EventID(10))
	assert.Equal(t, "a customer's events", len(assert.Must(s.Lookup(t.Context(), s.support, bulk.Email(7), review.Paging{})).Events), 20)

	held := assert.Must(s.Events(t.Context(), s.support, review.Filter{Status: inbox.StatusHeldOrder}, review.Paging{})).Events[0]
	failed := s.detail(s.operator, held.WaitsFor.ID)
	mentions(t, string(failed.Document), failed.EventID)
	s.command(audit.Replay, failed.Source, failed.ID)
	s.work(failed.Route, accepted)
	assert.Equal(t, "once what held it is replayed", s.detail(s.support, held.ID).State, inbox.Done)
}

func BenchmarkReads(b *testing.B) {
	reads := seededScene(b).everyRead()
	for _, name := range slices.Sorted(maps.Keys(reads)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				reads[name]()
			}
		})
	}
}
