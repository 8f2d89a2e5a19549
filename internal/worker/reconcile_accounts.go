package worker

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/provider"
)

const (
	ownAccount       = ""
	accountsScanStep = 50_000
)

// accounts returns the accounts to list, each with a cursor, the one that is furthest behind first.
func (r *reconciler) accounts(ctx context.Context) ([]string, error) {
	wanted, allowed := []string{ownAccount}, []string{}
	if r.source.Provider == "stripe" { // the others have one list for all
		seen, err := r.seenAccounts(ctx)
		if err != nil {
			return nil, fmt.Errorf("finding the source's accounts: %w", err)
		}
		// A Connect endpoint is not sent the platform's own events, so they are listed only if some have come.
		if allowed = append(allowed, r.source.Accounts...); len(allowed) > 0 {
			wanted = slices.Concat(allowed, slices.DeleteFunc(seen, func(account string) bool { return account != ownAccount }))
		} else if len(seen) > 0 {
			wanted = seen
		}
	}

	var batch pgx.Batch
	// An account that is allowed later starts from then. One that is first seen later could have
	// missed events at any time, but there is no gap to report for the time before it existed.
	batch.Queue(`
		insert into redrive.reconcile_cursors (source, account, starts_at)
		select source, account, case when last_run_at is null then first_ran_at
		                             when account = any ($3::text[]) then last_run_at
		                             else greatest(first_ran_at, now() - $4::interval) end
		from redrive.reconcile_sources, unnest($2::text[]) as account where source = $1::text
		on conflict do nothing`, r.source.Name, wanted, allowed, r.lister.Keeps()-24*time.Hour)
	batch.Queue(`delete from redrive.reconcile_cursors where source = $1::text and account <> all ($2::text[])`, r.source.Name, wanted)
	batch.Queue(`delete from redrive.reconcile_windows where source = $1::text and account <> all ($2::text[])`, r.source.Name, wanted)
	var accounts []string
	batch.Queue(`select array(select account from redrive.reconcile_cursors where source = $1::text order by checked_through nulls first, account)`,
		r.source.Name).QueryRow(func(row pgx.Row) error { return row.Scan(&accounts) })
	if err := r.write(ctx, &batch); err != nil {
		return nil, fmt.Errorf("preparing cursors: %w", err)
	}
	return accounts, nil
}

// seenAccounts adds the accounts of the events that have come since it last looked. It reads the
// last minute again next time, since an event's id is given before its transaction commits.
func (r *reconciler) seenAccounts(ctx context.Context) (seen []string, err error) {
	var after int64
	for more := true; more && err == nil; {
		err = r.leased(ctx, func(ctx context.Context, tx pgx.Tx) error {
			return tx.QueryRow(ctx, `
				with passed as (
					select max(id) as last, count(*) as n, array_agg(distinct account) filter (where source = $1::text and origin = 'webhook') as accounts
					from (select id, source, account, origin from redrive.events
					      where id > greatest($2::bigint, (select seen_through from redrive.reconcile_sources where source = $1))
					      order by id limit $3::int) step
				)
				update redrive.reconcile_sources
				set accounts_seen = array(select distinct unnest(accounts_seen || passed.accounts)),
				    seen_through = least(coalesce(passed.last, seen_through), redrive.first_event_id(now() - interval '1 minute'))
				from passed where source = $1
				returning accounts_seen, coalesce(passed.last, 0), passed.n = $3`,
				r.source.Name, after, accountsScanStep).Scan(&seen, &after, &more)
		})
	}
	return seen, err
}

// forgetDisconnected is for when the API key works. A connected account that refuses it has left
// the platform, and is dropped until its next webhook, unless the configuration names it.
func (r *reconciler) forgetDisconnected(ctx context.Context, refusals []refusal) (rest []refusal, err error) {
	var batch pgx.Batch
	for _, f := range refusals {
		if f.Class != provider.Forbidden || f.account == ownAccount || len(r.source.Accounts) > 0 {
			rest = append(rest, f)
			continue
		}
		slog.Info("a connected account refuses the API key and is no longer checked", "source", r.source.Name, "account", f.account)
		batch.Queue(`
			with cursors as (delete from redrive.reconcile_cursors where (source, account) = ($1::text, $2::text)),
			     windows as (delete from redrive.reconcile_windows where (source, account) = ($1, $2))
			update redrive.reconcile_sources set accounts_seen = array_remove(accounts_seen, $2) where source = $1`, r.source.Name, f.account)
	}
	if batch.Len() > 0 {
		err = r.write(ctx, &batch)
	}
	return rest, err
}
