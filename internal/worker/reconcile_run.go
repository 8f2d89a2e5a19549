package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/provider"
)

// firstRecheck is how soon a check follows one that the provider cut short. It doubles each time.
const firstRecheck = 30 * time.Second

// The outcomes of a request, in the trail.
const (
	reconcileFinished = "finished"
	reconcileFailed   = "failed"
)

// check is one run over all of a source's accounts.
type check struct {
	request  int64 // 0 on schedule
	since    *time.Time
	dryRun   bool
	finished []string // accounts, by an earlier process
	began    time.Time
}

// movesCursors is false for a check that only counts, or that covers a stretch of its own.
func (c check) movesCursors() bool { return !c.dryRun && c.since == nil }

// refusal is an account that the provider would not list.
type refusal struct {
	account string
	*provider.APIError
}

func (f refusal) passes() bool { return f.Class == provider.Down || f.Class == provider.Throttled }

func (f refusal) String() string {
	if f.account == "" {
		return f.Error()
	}
	return fmt.Sprintf("for account %s, %s", f.account, f.Error())
}

// run returns an error only for Redrive's own trouble. The provider's is recorded as the outcome.
func (r *reconciler) run(ctx context.Context) error {
	c, err := r.nextCheck(ctx)
	if err != nil {
		return err
	}
	accounts, err := r.accounts(ctx)
	if err != nil {
		return err
	}
	var refusals []refusal
	keyWorks := false
	for _, account := range accounts {
		if slices.Contains(c.finished, account) {
			keyWorks = true
			continue
		}
		err := r.checkAccount(ctx, c, account)
		refused, isRefusal := errors.AsType[*provider.APIError](err)
		switch {
		case err == nil:
			keyWorks = true
			continue
		case !isRefusal || ctx.Err() != nil:
			return err
		}
		// An outage or a limit would be the same for the other accounts.
		if refusals = append(refusals, refusal{account, refused}); refusals[len(refusals)-1].passes() {
			break
		}
	}
	if keyWorks {
		if refusals, err = r.forgetDisconnected(ctx, refusals); err != nil {
			return err
		}
	}
	return r.finish(ctx, c, refusals)
}

func (r *reconciler) nextCheck(ctx context.Context) (c check, err error) {
	err = r.leased(ctx, func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, `
			with request as (
				select seq, since, dry_run from redrive.reconcile_requests
				where source = $1::text and seq > (select handled_through from redrive.reconcile_sources where source = $1)
				order by seq limit 1
			), begun as (
				insert into redrive.reconcile_runs (seq) select seq from request on conflict do nothing
			)
			select coalesce(seq, 0), since, coalesce(dry_run, false), accounts, began
			from now() as began left join request on true left join redrive.reconcile_runs using (seq)`,
			r.source.Name).Scan(&c.request, &c.since, &c.dryRun, &c.finished, &c.began)
	})
	if err != nil {
		return c, fmt.Errorf("reading the next request: %w", err)
	}
	return c, nil
}

// finish records how a check ended, and when the next is due.
func (r *reconciler) finish(ctx context.Context, c check, refusals []refusal) error {
	var batch pgx.Batch
	for _, f := range refusals {
		slog.Warn("the provider did not list its events", "source", r.source.Name, "account", f.account, "problem", f.Error())
		if c.movesCursors() {
			batch.Queue(`update redrive.reconcile_cursors set problem = $3::text where (source, account) = ($1::text, $2::text)`,
				r.source.Name, f.account, f.String())
		}
		// Only a listing that the schedule can take up again is worth keeping.
		if !f.passes() || !c.movesCursors() {
			batch.Queue(`delete from redrive.reconcile_windows where (source, account, request) = ($1::text, $2::text, $3::bigint)`,
				r.source.Name, f.account, c.windowRequest())
		}
	}
	if c.movesCursors() {
		batch.Queue(`
			update redrive.reconcile_sources
			set last_run_at = now(), troubles = case when $2::boolean then troubles + 1 else 0 end,
			    retry_at = case when $2 then now() + $3::interval * power(2, least(troubles, 12)) end
			where source = $1::text`, r.source.Name, slices.ContainsFunc(refusals, refusal.passes), firstRecheck)
	}
	err := r.leased(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil || c.request == 0 {
			return err
		}
		return r.endRequest(ctx, tx, c, refusals)
	})
	if err != nil {
		return fmt.Errorf("recording how the check ended: %w", err)
	}
	return nil
}

func (r *reconciler) endRequest(ctx context.Context, tx pgx.Tx, c check, refusals []refusal) error {
	record := audit.Record{
		Actor: audit.System, Action: audit.Outcome, Allowed: true, Source: r.source.Name, Request: c.request,
		Outcome: reconcileFinished, Detail: map[string]string{},
	}
	if len(refusals) > 0 {
		record.Outcome, record.Detail["error"] = reconcileFailed, refusals[0].String()
	}
	if horizon := c.began.Add(-r.lister.Keeps()); c.since != nil && c.since.Before(horizon) {
		record.Detail["note"] = fmt.Sprintf("The provider keeps events for %d days, so earlier ones could not be checked.", r.lister.Keeps()/(24*time.Hour))
	}
	var listed, missing int64
	err := tx.QueryRow(ctx, `
		with handled as (update redrive.reconcile_sources set handled_through = $2::bigint where source = $1::text)
		update redrive.reconcile_runs set finished_at = now(), error = $3::text, note = $4::text where seq = $2
		returning listed, missing`, r.source.Name, c.request, record.Detail["error"], record.Detail["note"]).Scan(&listed, &missing)
	if err != nil {
		return err
	}
	record.Detail["listed"], record.Detail["missing"] = strconv.FormatInt(listed, 10), strconv.FormatInt(missing, 10)
	return r.inbox.Trail().Append(ctx, tx, &record)
}
