package review_test

import (
	"fmt"
	"testing"
	"time"

	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/review"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/bulk"
	"redrive/internal/testkit/pgtest"
)

func sceneOfManyRuns(t *testing.T) *scene {
	s := sceneOn(t, pgtest.New(t), bulk.Config)
	s.ok(bulk.Seed(t.Context(), s.pool, s.vault, s.inbox, bulk.Shape{Events: 4000, Failed: 600, Pending: 500}))
	return s
}

func TestListsOverManyRunsEqualAPlainQuery(t *testing.T) {
	s := sceneOfManyRuns(t)
	daysAgo := func(days int) time.Time { return time.Now().AddDate(0, 0, -days).Truncate(time.Second) }
	for _, f := range []review.Filter{
		{}, {State: inbox.Failed}, {State: inbox.Pending}, {State: inbox.Dismissed}, {Status: inbox.StatusHeldOrder}, {Route: "ledger"}, {Cause: 5},
		{To: daysAgo(16)}, {State: inbox.Failed, To: daysAgo(17)}, {State: inbox.Failed, From: daysAgo(1)},
	} {
		for _, order := range []review.Order{review.NewestFirst, review.AttentionFirst} {
			for _, limit := range []int{1, 7, 50} {
				var got []int64
				want := s.plainly(s.support, f, order)
				for page, pages := (review.Paging{Order: order, Limit: limit}), 0; pages < 4; pages++ {
					list := assert.Must(s.Events(t.Context(), s.support, f, page))
					for _, e := range list.Events {
						got = append(got, e.ID)
					}
					if list.NextCursor == nil {
						break
					}
					page.Cursor = *list.NextCursor
				}
				assert.Equal(t, fmt.Sprintf("%+v %q by %d", f, order, limit), fmt.Sprint(got), fmt.Sprint(want[:min(len(want), 4*limit)]))
			}
		}
	}
}

func TestAReplayedOldEventHidesNoLongerWaitAmongManyRuns(t *testing.T) {
	s := sceneOfManyRuns(t)
	// The oldest failure is older than all that is pending. Alone in its kind, it heads no run with others behind it.
	var replayed int64
	s.ok(s.pool.QueryRow(t.Context(), `
		select min(id) from redrive.event_states
		where state = 'failed' and route = 'receipts' and kind not in (select kind from redrive.queue)`).Scan(&replayed))
	s.command(audit.Replay, "billing", replayed)
	s.sql(`insert into redrive.workers (id, alive_until, lines) select 1, now() + interval '1 hour', array_agg(distinct line) from redrive.queue`)

	delays := assert.Must(s.Delays(t.Context(), s.support)).Delays
	assert.Equal(t, "delays", len(delays), 9)
	for _, d := range delays {
		var oldest, count int64
		s.ok(s.pool.QueryRow(t.Context(), `
			select (array_agg(id order by since))[1], count(*) from redrive.event_states where route = $1 and status::text = $2`,
			d.Route, string(d.Filter.Status)).Scan(&oldest, &count))
		assert.Equal(t, fmt.Sprint(d.Route, " ", d.Kind), fmt.Sprint(d.Oldest.ID, d.Count), fmt.Sprint(oldest, count))
	}
}
