package inbox

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"redrive/internal/config"
	"redrive/internal/testkit/pgtest"
)

func TestAFullGroupKeepsEachEventsPartsTogether(t *testing.T) {
	t.Parallel()
	pool, random := pgtest.New(t), rand.New(rand.NewPCG(1, 2))
	route, firsts := &config.Route{Name: "shop", Source: &config.Source{Name: "billing"}, Ordering: config.History}, map[string]bool{}
	for round := range 3 {
		group := make([]*newcomer, maxGroup)
		for i := range group {
			name := fmt.Sprint(round, "_", i)
			n := &newcomer{
				Source: "billing", EventID: fmt.Sprint("evt_", random.IntN(2*maxGroup)),
				objectKind: "invoice", objectID: name,
				status: StatusReady, route: route,
				origin: FromWebhook, kindID: random.Int32N(3) + 1, lookups: []int64{}, sealed: []byte(name),
			}
			if round > 0 && random.IntN(3) == 0 {
				n.routing, n.causeID = unsupported("because of "+name), random.Int64N(2)+1
			}
			for range random.IntN(3) {
				n.lookups = append(n.lookups, random.Int64())
			}
			slices.Sort(n.lookups)
			group[i] = n
		}
		if _, err := store(t.Context(), pool, group); err != nil {
			t.Fatal(err)
		}

		var last int64
		for _, n := range group {
			if isFirst := !firsts[n.EventID]; isFirst != (n.id != 0) {
				t.Fatalf("%s got id %d; the first of its identity: %t", n.objectID, n.id, isFirst)
			}
			if firsts[n.EventID] = true; n.id == 0 {
				continue
			}
			if n.id <= last {
				t.Fatalf("%s got id %d after %d, against the order of arrival", n.objectID, n.id, last)
			}
			last = n.id
			var whole bool
			if err := pool.QueryRow(t.Context(), `
				select (e.event_id, e.object_id, p.sealed, p.lookups, array(select hash from redrive.lookups where event = e.id order by hash),
				        r.kind, r.status::text, r.cause, r.reason, coalesce(r.lane, ''))
				     = ($2::text, $3::text, $4::bytea, $5::bigint[], $5, $6::int, $7::text, $8::bigint, $9::text, $10::text)
				from redrive.events e join redrive.payloads p on p.event = e.id
				join (select event, kind, status, cause, reason, lane from redrive.queue
				      union all select event, kind, status, cause, reason, lane from redrive.settled) r on r.event = e.id
				where e.id = $1`, n.id, n.EventID, n.objectID, n.sealed, n.lookups, n.kindID, n.status, n.causeID, n.reason,
				laneFor(n.route, n.status, false, n.subject, n.Account)).Scan(&whole); err != nil || !whole {
				t.Fatalf("%s was not stored as it came: %v", n.objectID, err)
			}
		}
	}

	var miscounted int
	if err := pool.QueryRow(t.Context(), `
		select count(*) from redrive.counts natural full join (
			select kind, status, cause, count(*) as stored from redrive.queue group by 1, 2, 3
			union all select kind, status, cause, count(*) from redrive.settled group by 1, 2, 3) actual
		where n is distinct from stored`).Scan(&miscounted); err != nil || miscounted != 0 {
		t.Errorf("%d counts differ from the tables: %v", miscounted, err)
	}
}
