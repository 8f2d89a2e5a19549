package worker_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"redrive/internal/server"
	"redrive/internal/testkit/servertest"
)

// seedExpired copies the one stored event 200,000 times into last year, each with a payload and a lookup entry.
const seedExpired = `
	with old as (
		select redrive.first_event_id(at) + n as id, at, n, (select kind from redrive.events limit 1) as kind
		from generate_series(1, 200000) as n, (select now() - interval '1 year' as at) past
	), events as (
		insert into redrive.events (id, received_at, variant, kind, size, source, account, event_id, object_kind, object_id, operation_key, origin)
		select id, at, 0, kind, 2500, 'billing', '', md5(n::text), 'invoice', md5(id::text), '', 'webhook' from old
	), payloads as (
		insert into redrive.payloads select id, array[hashint8(id)], repeat('x', 2500)::bytea from old
	), lookups as (
		insert into redrive.lookups select hashint8(id), id from old
	), settled as (
		insert into redrive.settled (event, cause, position, settled_at, kind, status, reason) select id, 0, at, at, kind, 'done', '' from old
	)
	insert into redrive.tallies (kinds, measures, causes, amounts) select array[kind], '{done}', '{0}', array[count(*)] from old group by kind`

// BenchmarkIngestDuringRetention times one sender's acknowledgements before and while 200,000 events are removed.
func BenchmarkIngestDuringRetention(b *testing.B) {
	const config = servertest.Billing + `ignore = ["*"]`
	for b.Loop() {
		s := servertest.Start(b, servertest.Options{Config: config, Only: []server.Part{server.Hooks}})
		s.Accept("evt_first")
		if _, err := s.Pool.Exec(b.Context(), seedExpired); err != nil {
			b.Fatal(err)
		}
		sendWhile := func(phase string, more func() bool) {
			var took []time.Duration
			for more() {
				for range 200 {
					began := time.Now()
					s.Accept(phase + strconv.Itoa(len(took)))
					took = append(took, time.Since(began))
				}
			}
			slices.Sort(took)
			for name, place := range map[string]int{"p50": len(took) / 2, "p99": len(took) * 99 / 100, "max": len(took) - 1} {
				b.ReportMetric(took[place].Seconds()*1000, phase+"-"+name+"-ms")
			}
		}
		began := time.Now()
		sendWhile("before", func() bool { return time.Since(began) < 5*time.Second })

		began = time.Now()
		servertest.Start(b, servertest.Options{Config: config, Only: []server.Part{server.Worker}, DatabaseURL: s.DatabaseURL})
		sendWhile("during", func() (left bool) {
			if err := s.Pool.QueryRow(b.Context(), `select exists (select from redrive.counts where status = 'done')`).Scan(&left); err != nil {
				b.Fatal(err)
			}
			return left
		})
		b.ReportMetric(time.Since(began).Seconds(), "removal-s")
	}
}
