package inbox

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/config"
	"redrive/internal/postgres"
	"redrive/internal/redact"
)

// Result is how a claim ended. With no Outcome it was no attempt and spends no
// retry: the event waits for the provider if there is a Cause, and is simply released if not.
type Result struct {
	Claim      *Claim
	Outcome    Outcome
	Class      CauseClass // CauseHandler if empty
	Cause      string
	Diagnostic string // scrubbed
	Duration   time.Duration
	Wait       time.Duration // at least this long before the next try
	Final      bool          // trying again cannot help

	Interrupted bool // released after a call that rolled back; counted in the next claim's Deferrals

	FetchedAt time.Time // when the fetch began whose state the handler was given
	Changes   []byte    // JSON: how that state differs from the event's
}

// Commit records results inside the handler's own transaction. It returns
// ErrLeaseLost if any is no longer this worker's, and the caller must roll back.
func (in *Inbox) Commit(ctx context.Context, tx pgx.Tx, results []Result) error {
	c := in.look(tx, &pgx.Batch{}, results[0].Claim.entry.Source).lock()
	c.batch.Queue(`select ` + postgres.Durable) // whatever the function has set
	lost, err := c.finishAll(ctx, results)
	if err != nil {
		return err
	}
	if lost {
		return ErrLeaseLost
	}
	return c.close(ctx)
}

// finishAll drops the results whose lease has passed to someone else: the newer result stands.
func (c *change) finishAll(ctx context.Context, results []Result) (lost bool, err error) {
	if len(results) == 0 {
		return false, nil
	}
	leases := make(map[int64]int64, len(results))
	c.batch.Queue(`select event, coalesce(lease, 0) from redrive.queue where event = any ($1::bigint[])`,
		column(results, func(r Result) int64 { return r.Claim.Event }),
	).Query(func(rows pgx.Rows) error {
		var event, lease int64
		_, err := pgx.ForEachRow(rows, []any{&event, &lease}, func() error {
			leases[event] = lease
			return nil
		})
		return err
	})
	if err := c.send(ctx); err != nil {
		return false, err
	}
	for _, r := range results {
		if leases[r.Claim.Event] != r.Claim.entry.lease {
			lost = true
			continue
		}
		e := *r.Claim.entry
		c.finish(&e, r, r.Claim.Route.SideEffects, r.Claim.Route.Retry)
	}
	return lost, nil
}

func (c *change) finish(e *entry, r Result, effects config.SideEffects, schedule []time.Duration) {
	r.Cause, r.Diagnostic = postgres.Text(r.Cause), postgres.Text(r.Diagnostic)
	a := attempt{
		outcome: r.Outcome, cause: r.Cause, diagnostic: r.Diagnostic, duration: r.Duration,
		fetched: !r.FetchedAt.IsZero(), changes: r.Changes,
	}
	c.advance(e, r.Outcome, r.FetchedAt)
	switch {
	case r.Outcome == OutcomeApplied:
		a.late = r.Claim.late
		e.effect = EffectYes
		c.setHold(e, holdApplied)
		c.conclude(e, a)
	case r.Outcome != "":
		c.tried(e, a)
		c.fail(e, r, effects, schedule)
	case r.Cause != "":
		c.setHold(e, holdFree)
		c.blame(e, CauseProvider, r.Cause, "")
		e.deferrals++
		c.move(e, StatusProvider, c.now.Add(r.Wait))
	default:
		c.setHold(e, holdFree)
		if r.Interrupted {
			e.deferrals++
		}
		c.move(e, StatusReady, c.now.Add(r.Wait))
	}
}

// conclude ends an event as done.
func (c *change) conclude(e *entry, a attempt) {
	if a.related == e.id {
		a.related = 0
	}
	c.tried(e, a)
	c.endRequest(e, a.outcome)
	e.reason = ""
	if a.outcome != OutcomeApplied {
		e.reason = a.cause
	} else if e.stored.effect != EffectYes {
		// Only a real success says that the route works, and only the first has a delay.
		c.tally.add(e.kindID, measureDelay, 0, c.now.Sub(e.receivedAt).Milliseconds())
	}
	if a.outcome == OutcomeApplied {
		c.tally.add(e.kindID, measureSucceeded, 0, 1)
	}
	c.move(e, StatusDone, time.Time{})
}

func (c *change) fail(e *entry, r Result, effects config.SideEffects, schedule []time.Duration) {
	if r.Class == "" {
		r.Class = CauseHandler
	}
	c.blame(e, r.Class, r.Cause, postgres.Text(redact.Stable(r.Diagnostic)))
	c.tally.add(e.kindID, measureFailure, 0, 1)
	if r.Outcome == OutcomeUnknown && e.effect == EffectNo {
		e.effect = EffectUnknown
	}
	if r.Outcome == OutcomeUnknown && effects == config.External {
		r.Final = true
		c.setHold(e, holdUnknown)
	} else {
		c.setHold(e, holdFree)
	}
	if r.Final || int(e.retries) >= len(schedule) {
		c.endRequest(e, r.Outcome)
		c.move(e, StatusFailed, time.Time{})
		return
	}
	delay := max(jitter(schedule[e.retries]), r.Wait)
	e.retries++
	c.move(e, StatusRetry, c.now.Add(delay))
}

// jitter spreads a delay by a tenth either way, so that events that failed together do not return together.
func jitter(delay time.Duration) time.Duration {
	return time.Duration(float64(delay) * (0.9 + 0.2*rand.Float64()))
}
