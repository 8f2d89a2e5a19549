package inbox

import (
	"time"
)

// attempt is a row of redrive.attempts.
type attempt struct {
	event, request, related int64
	number                  int32
	startedAt               time.Time
	duration                time.Duration
	trigger                 Trigger
	outcome                 Outcome
	cause, diagnostic       string
	late, forced, fetched   bool
	changes                 []byte
}

// tried adds an attempt to the event's history.
func (c *change) tried(e *entry, a attempt) {
	a.event, a.number, a.trigger, a.startedAt = e.id, e.attempts+1, e.trigger(), c.now
	if e.startedAt.Valid {
		a.startedAt = e.startedAt.Time
	}
	e.attempts++
	e.deferrals = 0
	if e.request != nil {
		asked := *e.request // the claim keeps its own copy, in case this change has to be made again
		asked.Tried, asked.Last = true, a.outcome
		e.request, a.request, a.forced = &asked, asked.Seq, asked.Force
	}
	c.attempts = append(c.attempts, a)
}

var insertAttempts = `
	insert into redrive.attempts (event, number, started_at, duration_ms, trigger, outcome, cause,
	                              late, forced, fetched, diagnostic, request, related, changes)
	select event, number, started_at, duration_ms, trigger, outcome, cause,
	       late, forced, fetched, nullif(diagnostic, ''), nullif(request, 0), nullif(related, 0), nullif(changes, '')::json
	from (select ` + unnest(`event bigint, number int, started_at timestamptz, duration_ms int, trigger text, outcome text, cause text,
	             late bool, forced bool, fetched bool, diagnostic text, request bigint, related bigint, changes text`) + `) a`

func (c *change) saveAttempts() {
	list := c.attempts
	if list == nil {
		return
	}
	c.attempts = nil
	c.batch.Queue(insertAttempts,
		column(list, func(a attempt) int64 { return a.event }),
		column(list, func(a attempt) int32 { return a.number }),
		column(list, func(a attempt) time.Time { return a.startedAt }),
		column(list, func(a attempt) int64 { return min(a.duration, 24*time.Hour).Milliseconds() }),
		column(list, func(a attempt) string { return string(a.trigger) }),
		column(list, func(a attempt) string { return string(a.outcome) }),
		column(list, func(a attempt) string { return a.cause }),
		column(list, func(a attempt) bool { return a.late }),
		column(list, func(a attempt) bool { return a.forced }),
		column(list, func(a attempt) bool { return a.fetched }),
		column(list, func(a attempt) string { return a.diagnostic }),
		column(list, func(a attempt) int64 { return a.request }),
		column(list, func(a attempt) int64 { return a.related }),
		column(list, func(a attempt) string { return string(a.changes) }),
	)
}
