package worker

import (
	"context"
	"log/slog"
	"time"
)

const (
	retainEvery = time.Minute
	// After each step retention rests for this many times as long as the step took,
	// so it backs off by itself when the database is busy.
	retainRestFactor = 3
)

// retain removes what has been kept long enough, until ctx ends. Processes share the work through the inbox's cursors.
func (w *Worker) retain(ctx context.Context) {
	for rest := time.Duration(0); sleep(ctx, rest); rest = retainEvery {
		w.retainOnce(ctx)
	}
}

// retainOnce takes the sources in turn, so that a large backlog in one delays no other.
func (w *Worker) retainOnce(ctx context.Context) {
	var sources []string
	try(ctx, "starting retention", func(ctx context.Context) (err error) {
		sources, err = w.inbox.RetainedSources(ctx)
		return err
	})
	payloads, events := map[string]int{}, map[string]int{}
	for unfinished := sources; len(unfinished) > 0; {
		source := unfinished[0]
		unfinished = unfinished[1:]
		if retainStep(ctx, "retention of "+source, func(ctx context.Context) (bool, error) {
			expiry, err := w.inbox.Expire(ctx, source)
			payloads[source] += expiry.Payloads
			events[source] += expiry.Events
			return expiry.More, err
		}) {
			unfinished = append(unfinished, source)
		}
	}
	for _, source := range sources {
		if payloads[source]+events[source] > 0 {
			slog.Info("retention removed old data", "source", source, "payloads", payloads[source], "events", events[source])
		}
	}
	for _, step := range []func(context.Context) (bool, error){w.inbox.ForgetExpired, w.dropAbandonedWindows} {
		for more := true; more; {
			more = retainStep(ctx, "tidying up after reconciliation", step)
		}
	}
}

// retainStep runs one step, rests, and reports whether to take another.
func retainStep(ctx context.Context, what string, step func(context.Context) (more bool, err error)) (more bool) {
	began := time.Now()
	ok := try(ctx, what, func(ctx context.Context) (err error) {
		more, err = step(ctx)
		return err
	})
	return ok && more && sleep(ctx, retainRestFactor*time.Since(began))
}
