package worker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"redrive/internal/config"
	"redrive/internal/handler"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
)

const (
	// A route holds at most this much of large payloads in memory, or a single one.
	largePayloadBytes = 32 << 20
	turnRest          = 500 * time.Millisecond
	maxRefusedTurns   = 5
	// Smaller turns keep the database and the calls busy at the same time, rather than in alternation.
	maxTurn = 128
)

// runner works one route. A single loop talks to the queue, in batches; the calls run beside it.
type runner struct {
	*Worker
	route  *config.Route
	feed   *inbox.Feed
	leases leases
	counts attemptCounters

	endpoint  *handler.Endpoint // one of these two is set
	functions *functionCalls

	jobs    chan job
	ended   chan inbox.Result
	memory  *semaphore.Weighted
	fetches fetches

	failingSince time.Time // when turns began to fail
}

// job is a claim on its way to a call.
type job struct {
	claim     *inbox.Claim
	claimedAt time.Time
}

func (w *Worker) newRunner(ctx context.Context, route *config.Route) (r *runner, err error) {
	r = &runner{
		Worker: w, route: route, feed: w.inbox.Feed(route), counts: countersFor(route),
		jobs: make(chan job, route.Concurrency), ended: make(chan inbox.Result, route.Concurrency),
		memory: semaphore.NewWeighted(largePayloadBytes),
	}
	if route.Function != "" {
		r.functions, err = newFunctionCalls(ctx, route, w.databaseURL)
	} else {
		r.endpoint, err = handler.NewEndpoint(route)
	}
	return r, err
}

func (r *runner) close() {
	if r.functions != nil {
		r.functions.pool.Close()
	} else {
		r.endpoint.Close()
	}
}

func (r *runner) run(ctx context.Context) {
	for range r.route.Concurrency {
		go func() {
			for j := range r.jobs {
				r.work(ctx, j)
			}
		}()
	}
	defer close(r.jobs)

	var results []inbox.Result
	running, failures, stop := 0, 0, ctx.Done()
	end := func(result inbox.Result) {
		running--
		r.counts.count(result)
		if result.Outcome == inbox.OutcomeApplied && r.functions != nil {
			r.leases.drop(result) // it was committed with the function's own writes
		} else {
			results = append(results, result)
		}
	}
	for ctx.Err() == nil || running > 0 || len(results) > 0 {
		if len(results) == 0 {
			select {
			case <-stop:
				stop = nil
			case <-r.feed.Ready:
			case result := <-r.ended:
				end(result)
			}
		}
		for len(r.ended) > 0 && len(results) < maxTurn {
			end(<-r.ended)
		}
		free := min(r.route.Concurrency-running, maxTurn)
		if ctx.Err() != nil {
			free = 0
		}
		if len(results) == 0 && (free == 0 || !r.feed.HasWork()) {
			continue
		}

		claims, err := r.turn(ctx, results, free)
		if err == nil {
			results, running, failures = results[:0], running+len(claims), 0
			continue
		}
		if failures++; failures == 1 {
			r.failingSince = time.Now()
		}
		results = r.afterFailedTurn(ctx, err, failures, results, claims)
	}
}

func (r *runner) turn(ctx context.Context, results []inbox.Result, free int) ([]*inbox.Claim, error) {
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	started := time.Now()
	claims, err := r.inbox.Turn(bounded, r.feed, results, free)
	if err != nil {
		return claims, err
	}
	r.leases.drop(results...)
	if len(claims) > 0 {
		r.leases.add(claims)
		go r.dispatch(ctx, claims, started)
	}
	return claims, nil
}

// afterFailedTurn returns the results to try again with. Giving one up loses
// nothing: its lease runs out, and the event is taken over like a dead worker's.
func (r *runner) afterFailedTurn(ctx context.Context, err error, failures int, results []inbox.Result, inDoubt []*inbox.Claim) []inbox.Result {
	slog.Warn("working a route failed", "route", r.route.Name, "error", err)
	if failures >= maxRefusedTurns && !postgres.Unavailable(err) || ctx.Err() != nil && time.Since(r.failingSince) > inbox.Lease {
		r.leases.drop(results...)
		return nil
	}
	for _, claim := range inDoubt {
		results = append(results, inbox.Result{Claim: claim})
	}
	time.Sleep(turnRest)
	return results
}

// dispatch reads the small payloads together and starts every claim.
func (r *runner) dispatch(ctx context.Context, claims []*inbox.Claim, claimedAt time.Time) {
	// After a failure each claim tries for itself.
	try(ctx, "reading payloads", func(ctx context.Context) error { return r.inbox.ReadPayloads(ctx, claims) })
	var prepared []*delivery
	for _, claim := range claims {
		if r.functions == nil || !claim.Immediate() {
			r.jobs <- job{claim: claim, claimedAt: claimedAt}
		} else if d := r.prepare(ctx, claim); d != nil {
			prepared = append(prepared, d)
		}
	}
	if prepared != nil {
		r.callInGroups(ctx, prepared)
	}
}

// postponed releases a claim that met trouble of Redrive's own before any call.
func postponed(claim *inbox.Claim) inbox.Result { return inbox.Result{Claim: claim, Wait: time.Second} }

// leases are the claims that a route's heartbeat has to renew.
type leases struct {
	mu     sync.Mutex
	claims map[*inbox.Claim]struct{}
}

func (l *leases) add(claims []*inbox.Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claims == nil {
		l.claims = map[*inbox.Claim]struct{}{}
	}
	for _, claim := range claims {
		l.claims[claim] = struct{}{}
	}
}

func (l *leases) drop(results ...inbox.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, result := range results {
		delete(l.claims, result.Claim)
	}
}

func (l *leases) appendTo(claims []*inbox.Claim) []*inbox.Claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	for claim := range l.claims {
		claims = append(claims, claim)
	}
	return claims
}
