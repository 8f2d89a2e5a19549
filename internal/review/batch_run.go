package review

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/fault"
	"redrive/internal/postgres"
)

const (
	busyTick    = 10 * time.Millisecond
	waitingTick = 200 * time.Millisecond
	idleTick    = time.Second
	passTimeout = time.Minute
)

// RunBatches feeds running batches until ctx ends, and tidies up after old ones.
// Any number of processes may run it: all that a batch knows is in the database.
func (s *Service) RunBatches(ctx context.Context) {
	var tidying sync.WaitGroup
	defer tidying.Wait()
	tidying.Go(func() { s.keepTidy(ctx) })

	f := feeder{Service: s}
	pause := busyTick
	for ctx.Err() == nil {
		began := time.Now()
		active, moved, err := f.pass(ctx)
		switch {
		case moved:
			pause = busyTick
		case active:
			// Watching a large window that is not moving must not keep the database busy.
			pause = max(min(2*pause, waitingTick), min(4*time.Since(began), idleTick))
		default:
			pause = idleTick
		}
		if err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "batches could not all be fed; trying again", "error", err)
			pause = max(pause, waitingTick)
		}
		select {
		case <-ctx.Done():
		case <-s.batchWake:
		case <-time.After(pause):
		}
	}
}

func (s *Service) wakeBatches() {
	select {
	case s.batchWake <- struct{}{}:
	default:
	}
}

// feeder is one process's loop over the batches.
type feeder struct {
	*Service
	// heldFrom is, for each batch, where the next look at its held items begins.
	heldFrom map[int64]itemPlace
}

// pass gives each active batch a turn. One that fails does not keep the others from theirs.
func (f *feeder) pass(ctx context.Context) (active, moved bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	batches, err := queryBatches(ctx, f.pool, `WHERE state = 'running' OR outstanding > 0 ORDER BY id`)
	heldFrom := make(map[int64]itemPlace, len(batches))
	for _, b := range batches {
		t := turn{Service: f.Service, b: b, heldFrom: f.heldFrom[b.ID]}
		if failure := t.take(ctx); failure != nil && !errors.Is(failure, errBatchMoved) {
			err = errors.Join(err, fmt.Errorf("batch %d: %w", b.ID, failure))
		}
		heldFrom[b.ID], moved = t.heldFrom, moved || t.b.version != b.version
	}
	f.heldFrom = heldFrom
	return len(batches) > 0, moved, err
}

// turn is one pass over one batch. It plans without a lock, and each of its
// writes goes through only if the batch is still as the plan saw it.
type turn struct {
	*Service
	b        *storedBatch
	heldFrom itemPlace
}

func (t *turn) take(ctx context.Context) error {
	seen, err := t.survey(ctx)
	if err != nil {
		return err
	}
	if err := t.judge(ctx, seen); err != nil {
		return err
	}
	if t.b.State == BatchRunning {
		if err := t.feed(ctx, seen); err != nil {
			return err
		}
	}
	if t.b.State != BatchRunning {
		return t.withdraw(ctx, seen.unstarted)
	}
	return nil
}

// change applies edit to the batch in a transaction of its own.
func (t *turn) change(ctx context.Context, edit func(pgx.Tx, *storedBatch) ([]*audit.Record, error)) error {
	var b *storedBatch
	err := postgres.InTx(ctx, t.pool, func(tx pgx.Tx) (err error) {
		if _, err := tx.Exec(ctx, pinnedPlans); err != nil {
			return err
		}
		if b, err = t.b.claim(ctx, tx); err != nil {
			return err
		}
		records, err := edit(tx, b)
		if err != nil {
			return err
		}
		return t.saveBatch(ctx, tx, b, records)
	})
	if err == nil {
		t.b = b
	}
	return err
}

// judge writes down what the survey found, and halts or finishes the batch if that is due.
func (t *turn) judge(ctx context.Context, seen *survey) error {
	if len(seen.moves) == 0 && (t.b.State != BatchRunning || slices.Equal(seen.waits, t.b.WaitingFor) && !t.b.complete() && !t.b.trialOver()) {
		return nil
	}
	return t.change(ctx, func(tx pgx.Tx, b *storedBatch) ([]*audit.Record, error) {
		succeeded, failed := b.Succeeded, b.Failed
		if err := b.move(ctx, tx, seen.moves); err != nil {
			return nil, err
		}
		b.WaitingFor, b.pacing.Streak = seen.waits, seen.streak
		b.pacing.observe(b.Succeeded-succeeded, b.Failed-failed, b.now)
		switch {
		case b.EndedAt != nil:
			return nil, nil
		case b.complete():
			b.end(BatchFinished)
			return b.outcomes(), nil
		case b.State != BatchRunning:
			return nil, nil
		case seen.fatal != "":
			why := fmt.Sprintf("%d events in a row failed.", HaltAfter)
			b.halt(HaltOnFailures, why+" The last: "+fullStop(seen.fatal))
			// The record goes to the auditors of every source, and the cause is that of one.
			return b.records(audit.System, AuditBatchHalt, why), nil
		case b.trialOver():
			b.halt(HaltOnTrial, fmt.Sprintf("The trial is over: so far %d succeeded and %d failed. Release the rest, or cancel.", b.Succeeded, b.Failed))
		default:
			return nil, nil
		}
		return b.records(audit.System, AuditBatchHalt, b.HaltReason), nil
	})
}

func (b *storedBatch) complete() bool { return b.remaining() == 0 && b.Outstanding == 0 }

func (b *storedBatch) trialOver() bool {
	return b.pacing.TrialEnd > 0 && b.Succeeded+b.Failed >= b.pacing.TrialEnd
}

// checkStarter halts the batch if whoever started it could not start it now.
func (t *turn) checkStarter(ctx context.Context) error {
	p, err := t.access.Resolve(ctx, t.b.credential)
	var why string
	switch perm := actionPermissions[t.b.Action]; {
	case fault.CodeOf(err) == fault.Unauthenticated:
		why = fmt.Sprintf("It can no longer act for %s. %s", t.b.starter.Name, err)
	case err != nil:
		return err
	case !canAll(p, perm, t.b.Sources):
		why = fmt.Sprintf("%s no longer has the %s permission for all of its events.", t.b.starter.Name, perm)
	default:
		return nil
	}
	return t.change(ctx, func(_ pgx.Tx, b *storedBatch) ([]*audit.Record, error) {
		b.halt(HaltOnAccess, why)
		return b.records(audit.System, AuditBatchHalt, why), nil
	})
}
