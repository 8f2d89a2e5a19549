package inbox

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/config"
	"redrive/internal/provider"
)

// clockAllowance covers a provider's whole seconds when its time is compared with the database's.
const clockAllowance = time.Second

// laneFor returns the lane that an event in this status occupies, if any.
// Requested events take turns on every route, so that replays keep their order.
func laneFor(route *config.Route, status Status, requested bool, s subject, account string) string {
	switch {
	case route == nil:
		return ""
	case status.State() == Pending && (requested || route.Ordering != config.Independent),
		status == StatusFailed && route.Ordering == config.History:
		return s.laneOn(route, account)
	default:
		return ""
	}
}

// place is a spot in a lane.
type place struct {
	position time.Time
	event    int64
	cause    int64
}

func (e *entry) place() place { return place{position: e.position(), event: e.id} }

func (p place) compare(other place) int {
	return cmp.Or(p.position.Compare(other.position), cmp.Compare(p.event, other.event))
}

func (p place) precedes(e *entry) bool { return p.event != 0 && p.compare(e.place()) < 0 }

// laneMark is how far an object has come: a row of redrive.lanes.
type laneMark struct {
	lane                            string
	appliedEvent                    int64
	appliedAt, syncedFrom, syncedAt pgtype.Timestamptz
}

// laneView is what decides whose turn it is.
type laneView struct {
	laneMark
	busy         bool
	head, failed place // the oldest pending event and the oldest failed one
}

// blocks reports whether the event has to wait, and the cause of what it waits for.
func (l *laneView) blocks(e *entry, ordering config.Ordering) (cause int64, blocked bool) {
	switch {
	case ordering == config.History && l.failed.precedes(e):
		return l.failed.cause, true
	case (ordering == config.History || ordering == config.Independent) && l.head.precedes(e):
		return l.head.cause, true
	default:
		return 0, l.busy
	}
}

type age int

const (
	newer age = iota
	tied
	older
)

// ageOf compares an event with what has been applied to its object.
func (m laneMark) ageOf(e *entry) age {
	if m.appliedEvent == 0 && !m.syncedAt.Valid {
		return newer
	}
	if !e.occurredAt.Valid {
		return tied
	}
	at, applied := e.occurredAt.Time, m.appliedAt.Time
	if at.Nanosecond() == 0 || applied.Nanosecond() == 0 {
		at, applied = at.Truncate(time.Second), applied.Truncate(time.Second)
	}
	switch {
	case m.appliedAt.Valid && at.Before(applied):
		return older
	case m.appliedAt.Valid && at.Equal(applied), m.syncedAt.Valid && at.Before(m.syncedAt.Time.Add(clockAllowance)):
		return tied
	default:
		return newer
	}
}

// readLanes queues the reading of the named lanes into their views.
func (c *change) readLanes(views map[string]*laneView) {
	if len(views) == 0 {
		return
	}
	c.batch.Queue(`
		select wanted.lane, coalesce(m.applied_event, 0), m.applied_at, m.synced_from, m.synced_at, head.lease is not null,
		       coalesce(head.event, 0), coalesce(head.position, 'epoch'), coalesce(head.cause, 0),
		       coalesce(failed.event, 0), coalesce(failed.position, 'epoch'), coalesce(failed.cause, 0)
		from unnest($1::text[]) as wanted (lane)
		left join lateral (select * from redrive.lanes where lane = wanted.lane limit 1) m on true
		left join lateral (
			select event, position, cause, lease from redrive.queue where lane = wanted.lane order by lease, position, event limit 1
		) head on true
		left join lateral (
			select event, position, cause from redrive.settled where lane = wanted.lane order by position, event limit 1
		) failed on true`, slices.Collect(maps.Keys(views)),
	).Query(func(rows pgx.Rows) error {
		var l laneView
		_, err := pgx.ForEachRow(rows, []any{
			&l.lane, &l.appliedEvent, &l.appliedAt, &l.syncedFrom, &l.syncedAt, &l.busy,
			&l.head.event, &l.head.position, &l.head.cause, &l.failed.event, &l.failed.position, &l.failed.cause,
		}, func() error {
			*views[l.lane] = l
			return nil
		})
		return err
	})
}

// advance notes what an outcome means for the event's object. syncedFrom is
// when the fetch began whose state the handler was given, if there was one.
func (c *change) advance(e *entry, outcome Outcome, syncedFrom time.Time) {
	route := c.in.routeOf(e)
	if route == nil || route.Ordering == config.Independent {
		return
	}
	applied := outcome == OutcomeApplied
	if outcome == OutcomeUnknown {
		// The object may have moved on, and an older payload must not set it back.
		// Earlier events fetch instead, or else leave it to this one.
		if _, canFetch := provider.FetcherOf(route.Source.Sender); !canFetch {
			applied = route.Ordering == config.Latest
		} else if syncedFrom.IsZero() {
			syncedFrom = e.startedAt.Time
		}
	}
	if !applied && syncedFrom.IsZero() {
		return
	}
	lane := e.laneOn(route, e.Account)
	if lane == "" {
		return
	}
	mark := c.marks[lane]
	mark.lane = lane
	if applied && !mark.appliedAt.Time.After(e.occurredAt.Time) {
		mark.appliedEvent, mark.appliedAt = e.id, e.occurredAt
	}
	if !syncedFrom.IsZero() {
		mark.syncedFrom, mark.syncedAt = moment(syncedFrom), moment(c.now)
	}
	c.marks[lane] = mark
}

func (c *change) saveMarks() {
	if len(c.marks) == 0 {
		return
	}
	marks := slices.Collect(maps.Values(c.marks))
	clear(c.marks)
	c.batch.Queue(`
		insert into redrive.lanes as l (lane, applied_event, applied_at, synced_from, synced_at)
		select lane, nullif(event, 0), at, synced_from, synced_at
		from unnest($1::text[], $2::bigint[], $3::timestamptz[], $4::timestamptz[], $5::timestamptz[]) as m (lane, event, at, synced_from, synced_at)
		on conflict (lane) do update set
			applied_event = case when excluded.applied_at >= l.applied_at or l.applied_at is null
			                     then coalesce(excluded.applied_event, l.applied_event) else l.applied_event end,
			applied_at = greatest(l.applied_at, excluded.applied_at),
			synced_from = greatest(l.synced_from, excluded.synced_from),
			synced_at = greatest(l.synced_at, excluded.synced_at)`,
		column(marks, func(m laneMark) string { return m.lane }),
		column(marks, func(m laneMark) int64 { return m.appliedEvent }),
		column(marks, func(m laneMark) pgtype.Timestamptz { return m.appliedAt }),
		column(marks, func(m laneMark) pgtype.Timestamptz { return m.syncedFrom }),
		column(marks, func(m laneMark) pgtype.Timestamptz { return m.syncedAt }),
	)
}
