package inbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/postgres"
)

// Command is a person's action on events of one source. The caller has checked the permission.
type Command struct {
	Action  audit.Action // Replay, Refetch, Dismiss, Restore or MarkDone
	Source  string
	Targets []Target
	Force   bool
	Actor   audit.Actor
	Reason  string
	Batch   int64
	// Within, if set, adds the caller's own writes to the same transaction.
	Within func(context.Context, postgres.Tx, []Verdict) error
}

// Target is an event, with what the person was shown of it. Whatever is set must still hold.
type Target struct {
	Event       int64
	Revision    *int32
	Route       string
	SideEffects config.SideEffects
}

// Verdict is what became, or would become, of one target.
type Verdict struct {
	Event      int64
	Seq        int64         // the audit record, which attempts name as their request
	Refusal    string        // why nothing was done; empty if it was
	Route      *config.Route // what runs; nil if no route takes the event
	Regardless bool          // it runs even if the operation was applied
}

// step is a verdict on its way to being carried out.
type step struct {
	Verdict
	entry      *entry
	hasPayload bool
	hold       hold
	rerouted   *rerouting
	record     *audit.Record
}

// Act carries out a command, and writes its audit records in the same transaction.
func (in *Inbox) Act(ctx context.Context, cmd Command) ([]Verdict, error) {
	var verdicts []Verdict
	err := in.change(ctx, cmd.Source, func(c *change) error {
		steps, err := c.judgeAll(ctx, cmd)
		if err != nil {
			return err
		}
		if err := c.carryOut(ctx, cmd, slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.Refusal != "" })); err != nil {
			return err
		}
		verdicts = verdictsOf(steps)
		if cmd.Within == nil {
			return nil
		}
		if err := c.close(ctx); err != nil {
			return err
		}
		return cmd.Within(ctx, c.tx, verdicts)
	})
	if err != nil {
		return nil, err
	}
	return verdicts, nil
}

// Preview returns the verdicts that Act would give now, and changes nothing.
func (in *Inbox) Preview(ctx context.Context, cmd Command) ([]Verdict, error) {
	var steps []*step
	err := postgres.InTx(ctx, in.pool, func(tx pgx.Tx) (err error) {
		steps, err = in.look(tx, &pgx.Batch{}, cmd.Source).judgeAll(ctx, cmd)
		return err
	})
	return verdictsOf(steps), err
}

func verdictsOf(steps []*step) []Verdict {
	return column(steps, func(s *step) Verdict { return s.Verdict })
}

func (c *change) carryOut(ctx context.Context, cmd Command, steps []*step) error {
	if err := c.reroute(ctx, steps); err != nil {
		return err
	}
	for _, s := range steps {
		s.record = s.entry.record(cmd.Actor, cmd.Action)
		s.record.Reason, s.record.Batch = cmd.Reason, cmd.Batch
		if cmd.Force {
			s.record.Detail = map[string]string{"force": "true"}
		}
		stateEffects(s.record, config.None)
		if cmd.Action.RunsHandler() {
			stateEffects(s.record, s.Route.SideEffects)
		} else if cmd.Action == audit.Restore && s.entry.restoreTo == StatusReady && s.Route != nil {
			stateEffects(s.record, s.Route.SideEffects)
		}
		c.records = append(c.records, s.record)
	}
	if err := c.appendRecords(ctx); err != nil {
		return err
	}
	for i, s := range steps {
		s.Seq = s.record.Seq
		revision := s.entry.revision
		// Distinct due times keep the targets' order.
		due := c.now.Add(time.Duration(i-len(steps)) * time.Microsecond)
		switch cmd.Action {
		case audit.Replay, audit.Refetch:
			c.request(cmd, s, due)
		case audit.Dismiss:
			c.dismiss(s.entry, cmd.Reason)
		case audit.Restore:
			c.restore(s.entry, due)
		case audit.MarkDone:
			c.markDone(s.entry, cmd.Reason)
		default:
			return fmt.Errorf("%q is not an action on events", cmd.Action)
		}
		s.entry.revision = revision + 1
	}
	return c.send(ctx)
}

func stateEffects(record *audit.Record, effects config.SideEffects) {
	record.SideEffects, record.ExternalSideEffects = string(effects), effects != config.None
}
