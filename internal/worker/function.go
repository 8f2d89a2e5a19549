package worker

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/config"
	"redrive/internal/handler"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
	"redrive/internal/provider"
)

const (
	maxFunctionConnections = 8
	// Quick calls share a transaction, and so a flush, for about this long.
	groupTime    = 20 * time.Millisecond
	maxGroupSize = 128
	// A database restart spends no retry, but a function that keeps ending its connection does.
	freeDisconnections = 2
)

// functionCalls is a SQL route's own connections, and what it has learnt of its function's pace.
type functionCalls struct {
	function  *handler.Function
	pool      *pgxpool.Pool
	turns     chan struct{} // waiting for a connection must not count against a call's timeout
	groupSize atomic.Int64
}

func newFunctionCalls(ctx context.Context, route *config.Route, databaseURL string) (*functionCalls, error) {
	connections := min(route.Concurrency, maxFunctionConnections)
	pool, err := postgres.Open(ctx, databaseURL, int32(connections))
	if err != nil {
		return nil, err
	}
	calls := &functionCalls{function: handler.NewFunction(route, pool), pool: pool, turns: make(chan struct{}, connections)}
	calls.groupSize.Store(1)
	return calls, nil
}

func (d *delivery) buildArgument(received provider.Message) error {
	id := d.claim.Identity()
	d.argument = handler.Argument{
		Event: d.claim.Event, EventID: id.EventID + d.claim.Suffix(), Source: id.Source, Account: id.Account, Trigger: string(d.claim.Trigger),
	}
	d.argument.Type, d.argument.ObjectID = d.claim.Subject()
	var err error
	if d.argument.OperationKey, err = d.claim.OperationKey(received); err == nil {
		d.argument.Payload, err = d.claim.Route.Source.Sender.Document(d.message)
	}
	if err != nil {
		return hopelessError{inbox.CauseRoute, err}
	}
	return nil
}

func (r *runner) callInGroups(ctx context.Context, deliveries []*delivery) {
	for group := range slices.Chunk(deliveries, int(r.functions.groupSize.Load())) {
		go r.call(ctx, group)
	}
}

// call runs a group in one transaction. A failure counts only for an event
// that was alone in it; the others are rolled back and run again.
func (r *runner) call(ctx context.Context, group []*delivery) {
	if len(group) == 0 {
		return
	}
	results, took, err := r.commit(ctx, group)
	refusal, refused := errors.AsType[*handler.SQLError](err)
	switch {
	case err == nil:
		for _, result := range results {
			r.ended <- result
		}
	case !refused:
		// If the commit went through after all, the lease is gone and this changes nothing.
		logFailure(ctx, "calling the function of route "+r.route.Name, err)
		for _, d := range group {
			r.ended <- postponed(d.claim)
		}
	case len(group) == 1 && refusal.Disconnected && group[0].claim.Deferrals < freeDisconnections:
		r.ended <- inbox.Result{Claim: group[0].claim, Wait: time.Second, Interrupted: true}
	case len(group) == 1:
		r.ended <- r.result(group[0], refusal.Outcome, took)
	default:
		r.functions.groupSize.Store(int64(len(group)+1) / 2)
		culprit := refusal.Index
		if culprit < 0 {
			culprit = len(group) / 2
		}
		go r.call(ctx, group[:culprit])
		go r.call(ctx, group[culprit:culprit+1])
		r.callInGroups(ctx, group[culprit+1:])
	}
}

func (r *runner) commit(ctx context.Context, group []*delivery) (results []inbox.Result, took time.Duration, err error) {
	select {
	case r.functions.turns <- struct{}{}:
		defer func() { <-r.functions.turns }()
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	arguments := make([]handler.Argument, len(group))
	for i, d := range group {
		arguments[i] = d.argument
	}
	started := time.Now()
	err = r.functions.function.Run(context.WithoutCancel(ctx), arguments, func(ctx context.Context, tx pgx.Tx) error {
		each := time.Since(started) / time.Duration(len(group))
		r.functions.groupSize.Store(int64(min(max(groupTime/max(each, 1), 1), maxGroupSize)))
		for _, d := range group {
			results = append(results, r.result(d, handler.Outcome{Verdict: handler.Applied, Cause: "Committed with the function's writes"}, each))
		}
		return r.inbox.Commit(ctx, tx, results)
	})
	return results, time.Since(started), err
}
