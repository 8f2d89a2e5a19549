// Package worker runs events through their handlers, and does the background
// work that keeps the inbox complete and small.
package worker

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/config"
	"redrive/internal/inbox"
)

const (
	pollEvery      = 100 * time.Millisecond
	heartbeatEvery = inbox.Lease / 5
	queryTimeout   = 10 * time.Second
	// Polling takes at most this share of the time, however slow an old snapshot makes it.
	pollRest = 20
)

// Worker serves every route of one configuration.
type Worker struct {
	id          int64
	inbox       *inbox.Inbox
	pool        *pgxpool.Pool
	config      *config.Config
	budget      budget
	databaseURL string
}

// New returns a worker. SQL handlers open their own connections to databaseURL.
func New(in *inbox.Inbox, pool *pgxpool.Pool, cfg *config.Config, databaseURL string) *Worker {
	id := rand.Int64()
	return &Worker{id: id, inbox: in, pool: pool, config: cfg, budget: budget{pool}, databaseURL: databaseURL}
}

// Run works until ctx ends, and returns once the calls in flight have finished and been recorded.
func (w *Worker) Run(ctx context.Context) error {
	var runners []*runner
	for _, route := range w.config.Routes {
		r, err := w.newRunner(ctx, route)
		if err != nil {
			return err
		}
		defer r.close()
		runners = append(runners, r)
	}

	// Leases are renewed until the last call has ended.
	leasing, stopLeasing := context.WithCancel(context.WithoutCancel(ctx))
	var working, keeping sync.WaitGroup
	keeping.Go(func() { w.keepLeases(leasing, runners) })
	for _, r := range runners {
		working.Go(func() { r.run(ctx) })
	}
	outbox := make(chan struct{}, 1)
	working.Go(func() { w.poll(ctx, outbox) })
	working.Go(func() { w.takeOutbox(ctx, outbox) })
	working.Go(func() { w.reconcile(ctx) })
	working.Go(func() { w.retain(ctx) })
	working.Wait()
	stopLeasing()
	keeping.Wait()
	return nil
}

func (w *Worker) poll(ctx context.Context, outbox chan<- struct{}) {
	for rest := time.Duration(0); sleep(ctx, rest); {
		started := time.Now()
		var emitted bool
		ok := try(ctx, "looking for work", func(ctx context.Context) (err error) {
			emitted, err = w.inbox.Poll(ctx)
			return err
		})
		if rest = min(max(pollEvery, pollRest*time.Since(started)), queryTimeout); !ok {
			rest = time.Second
		}
		if emitted {
			select {
			case outbox <- struct{}{}:
			default:
			}
		}
	}
}

func (w *Worker) takeOutbox(ctx context.Context, emitted <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-emitted:
		}
		for taken := 1; taken > 0; {
			ok := try(ctx, "taking in the outbox", func(ctx context.Context) (err error) {
				taken, err = w.inbox.TakeOutbox(ctx)
				return err
			})
			if !ok {
				sleep(ctx, time.Second)
			}
		}
	}
}

func (w *Worker) keepLeases(ctx context.Context, runners []*runner) {
	inTouch := 0
	for rest := time.Duration(0); sleep(ctx, rest); rest = heartbeatEvery {
		var claims []*inbox.Claim
		for _, r := range runners {
			claims = r.leases.appendTo(claims)
		}
		if !try(ctx, "renewing leases", func(ctx context.Context) error { return w.inbox.Heartbeat(ctx, w.id, claims) }) {
			inTouch = 0
			continue
		}
		// After an outage every lease has run out. Live workers get a beat to renew theirs.
		if inTouch++; inTouch > 2 {
			try(ctx, "taking over expired leases", w.inbox.Reap)
		}
	}
	try(context.WithoutCancel(ctx), "signing off", func(ctx context.Context) error { return w.inbox.Retire(ctx, w.id) })
}

// try runs one bounded step of a loop, and logs a failure for the loop to outlive.
func try(ctx context.Context, what string, step func(context.Context) error) bool {
	bounded, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err := step(bounded)
	logFailure(ctx, what, err)
	return err == nil
}

// logFailure stays quiet about what shutting down has cut short.
func logFailure(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		slog.Warn(what+" failed", "error", err)
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
