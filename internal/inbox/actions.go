package inbox

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/postgres"
)

// request starts a replay or refetch, with a fresh retry schedule.
func (c *change) request(cmd Command, s *step, due time.Time) {
	e := s.entry
	was := c.interrupt(e)
	e.request = &request{
		Seq: s.Seq, Action: cmd.Action, Batch: cmd.Batch, SideEffects: s.Route.SideEffects, Prior: was,
		Actor: audit.Actor{Name: postgres.Text(cmd.Actor.Name), Via: cmd.Actor.Via},
		Force: cmd.Force, Regardless: s.Regardless,
		Derived: cmd.Force || s.Regardless && (e.effect == EffectYes || was.Status == StatusDone),
	}
	e.retries, e.deferrals, e.since = 0, 0, c.now
	c.move(e, StatusReady, due)
}

// interrupt ends the event's request, if it has one, and returns where the event stands without it.
func (c *change) interrupt(e *entry) prior {
	was := prior{
		Status: e.status, Cause: e.cause, Reason: e.reason, RestoreTo: e.restoreTo,
		Retries: e.retries, Revision: e.revision, DueAt: e.dueAt.Time,
	}
	switch {
	case e.awaitsFirstTry():
		was = e.request.Prior
		c.endRequest(e, OutcomeWithdrawn)
	case e.request != nil:
		was.Status, was.DueAt = StatusFailed, time.Time{}
		c.endRequest(e, e.request.Last)
	}
	return was
}

func (c *change) dismiss(e *entry, reason string) {
	was := c.interrupt(e)
	switch was.Status.State() {
	case Done: // only the request is given up
		e.reason = was.Reason
		c.move(e, StatusDone, time.Time{})
		return
	case Pending:
		e.restoreTo = StatusReady
	case Dismissed:
		e.restoreTo = was.RestoreTo
	default:
		e.restoreTo = was.Status
	}
	e.cause, e.reason = was.Cause, reason
	c.move(e, StatusDismissed, time.Time{})
}

func (c *change) restore(e *entry, due time.Time) {
	// The dismissal's reason gives way to the cause's own words again.
	c.batch.Queue(`select coalesce((select summary from redrive.causes where id = $1::bigint), '')`, e.cause).
		QueryRow(func(row pgx.Row) error { return row.Scan(&e.reason) })
	if e.restoreTo != StatusReady {
		due = time.Time{}
	}
	c.move(e, e.restoreTo, due)
}

// markDone records the operation as applied, on a person's word.
func (c *change) markDone(e *entry, reason string) {
	c.interrupt(e)
	e.effect, e.reason = EffectYes, "Marked done: "+reason
	c.setHold(e, holdApplied)
	c.advance(e, OutcomeApplied, time.Time{})
	c.move(e, StatusDone, time.Time{})
}

// Withdraw takes back those of a batch's requests that have not started, and
// leaves their events as they were. within joins the transaction.
func (in *Inbox) Withdraw(ctx context.Context, source string, batch int64, events []int64,
	within func(ctx context.Context, tx postgres.Tx, withdrawn []int64) error,
) error {
	return in.change(ctx, source, func(c *change) error {
		entries, err := c.load(ctx, events)
		if err != nil {
			return err
		}
		var withdrawn []int64
		for _, e := range entries {
			if e.status == StatusRunning || !e.awaitsFirstTry() || e.request.Batch != batch {
				continue
			}
			was := c.interrupt(e)
			if was.Status.State() == Pending && was.DueAt.IsZero() {
				was.Status, was.DueAt = StatusReady, c.now // whatever held it may have moved on
			}
			e.cause, e.reason, e.restoreTo, e.retries = was.Cause, was.Reason, was.RestoreTo, was.Retries
			c.move(e, was.Status, was.DueAt)
			e.revision = was.Revision
			withdrawn = append(withdrawn, e.id)
		}
		if err := c.close(ctx); err != nil || within == nil {
			return err
		}
		return within(ctx, c.tx, withdrawn)
	})
}
