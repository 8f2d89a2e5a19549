package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/config"
	"redrive/internal/postgres"
	"redrive/internal/provider"
)

const (
	reconcilePoll  = 500 * time.Millisecond
	reconcileLease = 20 * time.Second
	reconcileRest  = 5 * time.Second // after trouble with the database
)

var errReconcileLeaseLost = errors.New("another process has taken the check over")

// reconciler checks one source against its provider, for as long as it holds the source's lease.
type reconciler struct {
	*Worker
	source *config.Source
	lister provider.Lister
	lease  int64
}

// reconcile checks each source on its schedule and on request, until ctx ends.
func (w *Worker) reconcile(ctx context.Context) {
	var sources sync.WaitGroup
	for _, source := range w.config.Sources {
		if lister, err := provider.ListerOf(source.Sender); err == nil {
			sources.Go(func() { (&reconciler{Worker: w, source: source, lister: lister}).watch(ctx) })
		}
	}
	sources.Wait()
}

// EnrolSources notes when each source first ran, also one that gets its API key only later.
// Its first check starts from then, so this must precede the first webhook that could be lost.
func EnrolSources(ctx context.Context, db postgres.Querier, cfg *config.Config) error {
	var names []string
	for name, source := range cfg.Sources {
		if !source.Builtin {
			names = append(names, name)
		}
	}
	// Looking first spares it the wait for a row that a running check has locked.
	_, err := db.Exec(ctx, `
		insert into redrive.reconcile_sources (source, first_ran_at)
		select name, now() from unnest($1::text[]) as name
		where not exists (select from redrive.reconcile_sources where source = name)
		order by name
		on conflict do nothing`, names)
	return err
}

func (r *reconciler) watch(ctx context.Context) {
	for rest := time.Duration(0); sleep(ctx, rest); {
		rest = reconcilePoll
		if err := r.runIfDue(ctx); err != nil {
			logFailure(ctx, "reconciling "+r.source.Name, err)
			rest = reconcileRest
		}
	}
}

// runIfDue serves the source's oldest request, or else its schedule, unless another process is at it.
func (r *reconciler) runIfDue(ctx context.Context) error {
	if claimed, err := r.claim(ctx); err != nil || !claimed {
		return err
	}
	defer r.release(ctx)
	ctx, stop := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer stop(nil)
	renewing.Go(func() {
		for sleep(ctx, reconcileLease/4) {
			if err := r.leased(ctx, func(context.Context, pgx.Tx) error { return nil }); err != nil {
				stop(err)
			}
		}
	})
	err := r.run(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (r *reconciler) claim(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	r.lease = rand.Int64() // it only tells holders apart
	tag, err := r.pool.Exec(ctx, `
		update redrive.reconcile_sources s set lease = $2::bigint, lease_until = now() + $3::interval
		where source = $1::text and (lease_until is null or lease_until < now()) and (
			least(retry_at, coalesce(last_run_at, first_ran_at) + $4::interval) <= now()
			or exists (select from redrive.reconcile_requests where source = s.source and seq > s.handled_through))`,
		r.source.Name, r.lease, reconcileLease, r.source.ReconcileEvery)
	if err != nil {
		return false, fmt.Errorf("taking the lease: %w", err)
	}
	return tag.RowsAffected() == 1, nil
}

// release lets another process go on at once after a shutdown. If it fails, the lease runs out.
func (r *reconciler) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reconcileRest)
	defer cancel()
	_, _ = r.pool.Exec(ctx, `update redrive.reconcile_sources set lease = null, lease_until = null where source = $1::text and lease = $2::bigint`,
		r.source.Name, r.lease)
}

// leased runs work in a transaction that renews the lease, so that a process that has lost it changes nothing.
func (r *reconciler) leased(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return postgres.InTx(ctx, r.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, `update redrive.reconcile_sources set lease_until = now() + $3::interval where source = $1::text and lease = $2::bigint`,
			r.source.Name, r.lease, reconcileLease)
		if err != nil || tag.RowsAffected() == 0 {
			return cmp.Or(err, errReconcileLeaseLost)
		}
		return work(ctx, tx)
	})
}

// write sends a batch under the lease.
func (r *reconciler) write(ctx context.Context, batch *pgx.Batch) error {
	return r.leased(ctx, func(ctx context.Context, tx pgx.Tx) error { return tx.SendBatch(ctx, batch).Close() })
}
