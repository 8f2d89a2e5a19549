package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/provider"
)

const (
	// reconcileOverlap is listed again each time: providers add events to their lists late, and clocks differ.
	reconcileOverlap = 10 * time.Minute
	// A page is asked for this often before the check gives way to the schedule.
	pageTries       = 3
	longestPageWait = time.Minute
)

// window is a stretch of one account's events that is being listed: a row of redrive.reconcile_windows.
type window struct {
	id              int64
	account         string
	dryRun          bool
	from, to        time.Time
	types           []string
	nextPage        *string // nil once the last page has been read
	listed, missing int64
}

// windowRequest is 0 for the cursor's own window, which any later check may finish.
func (c check) windowRequest() int64 {
	if c.movesCursors() {
		return 0
	}
	return c.request
}

// checkAccount finishes the window that an earlier check left, if any, and covers the time up to the present.
func (r *reconciler) checkAccount(ctx context.Context, c check, account string) error {
	for {
		w, resumed, err := r.openWindow(ctx, c, account)
		if err != nil {
			return fmt.Errorf("opening a window: %w", err)
		}
		if err := r.listWindow(ctx, w); err != nil {
			return err
		}
		last := !resumed || !c.movesCursors()
		if err := r.closeWindow(ctx, c, w, last); err != nil {
			return fmt.Errorf("closing a window: %w", err)
		}
		if last {
			return nil
		}
	}
}

func (r *reconciler) openWindow(ctx context.Context, c check, account string) (w *window, resumed bool, err error) {
	types := []string{}
	for _, route := range r.source.Routes {
		types = append(types, route.Types...)
	}
	w = &window{account: account, dryRun: c.dryRun}
	var batch pgx.Batch
	// Without routes there is nothing to list, but the cursor still moves: a later route starts from then.
	batch.Queue(`
		insert into redrive.reconcile_windows (source, account, request, from_at, to_at, types, next_page)
		select source, account, $3::bigint,
		       greatest(coalesce($4::timestamptz, greatest(starts_at, checked_through - $5::interval)), now() - $6::interval),
		       now(), $7::text[], case when cardinality($7) > 0 then '' end
		from redrive.reconcile_cursors where (source, account) = ($1::text, $2::text)
		on conflict do nothing returning true`,
		r.source.Name, account, c.windowRequest(), c.since, reconcileOverlap, r.lister.Keeps(), types,
	).Query(func(rows pgx.Rows) error {
		resumed = !rows.Next()
		return nil
	})
	batch.Queue(`
		select id, from_at, to_at, types, next_page, listed, missing from redrive.reconcile_windows
		where (source, account, request) = ($1::text, $2::text, $3::bigint)`, r.source.Name, account, c.windowRequest(),
	).QueryRow(func(row pgx.Row) error {
		return row.Scan(&w.id, &w.from, &w.to, &w.types, &w.nextPage, &w.listed, &w.missing)
	})
	err = r.write(ctx, &batch)
	return w, resumed, err
}

// listWindow pages to the end. Events whose order matters are taken in only then.
func (r *reconciler) listWindow(ctx context.Context, w *window) error {
	for {
		if err := r.takeIn(ctx, w, false); err != nil {
			return err
		}
		if w.nextPage == nil {
			return r.takeIn(ctx, w, true)
		}
		page, err := r.listPage(ctx, w)
		if err != nil {
			return err
		}
		if err := r.notePage(ctx, w, page); err != nil {
			return fmt.Errorf("noting a page: %w", err)
		}
	}
}

func (r *reconciler) listPage(ctx context.Context, w *window) (provider.Page, error) {
	request := provider.ListRequest{
		From: w.from, To: w.to, Types: w.types, Account: w.account, Cursor: *w.nextPage,
		Wait:    func(ctx context.Context) error { return r.budget.wait(ctx, r.source, true) },
		Missing: r.missing,
	}
	for tries := 1; ; tries++ {
		page, err := r.lister.List(ctx, request)
		refused, ok := errors.AsType[*provider.APIError](err)
		if !ok || !(refusal{APIError: refused}).passes() {
			return page, err
		}
		wait := max(refused.RetryAfter, time.Duration(tries)*time.Second)
		if refused.Class == provider.Throttled {
			try(ctx, "pausing provider requests", func(ctx context.Context) error { return r.budget.block(ctx, r.source, wait) })
		}
		if tries == pageTries || wait > longestPageWait || !sleep(ctx, wait) {
			return page, err
		}
	}
}

func (r *reconciler) missing(ctx context.Context, eventIDs []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return r.inbox.Missing(ctx, r.source.Name, eventIDs)
}

func (r *reconciler) closeWindow(ctx context.Context, c check, w *window, last bool) error {
	var batch pgx.Batch
	batch.Queue(`delete from redrive.reconcile_windows where id = $1::bigint`, w.id)
	if last && c.request != 0 {
		batch.Queue(`update redrive.reconcile_runs set accounts = accounts || $2::text where seq = $1::bigint`, c.request, w.account)
	}
	batch.Queue(`update redrive.reconcile_runs set listed = listed + $2::bigint, missing = missing + $3::bigint where seq = $1::bigint`,
		c.request, w.listed, w.missing)
	if c.movesCursors() {
		// The gap is judged now, because the provider has gone on forgetting while the window was open.
		batch.Queue(`
			update redrive.reconcile_cursors
			set gap_from = coalesce(checked_through, starts_at), gap_to = least($3::timestamptz, now() - $4::interval), gap_found_at = now()
			where (source, account) = ($1::text, $2::text) and coalesce(checked_through, starts_at) < now() - $4::interval and $5::boolean`,
			r.source.Name, w.account, w.to, r.lister.Keeps(), len(w.types) > 0)
		batch.Queue(`update redrive.reconcile_cursors set checked_through = $3::timestamptz, problem = '' where (source, account) = ($1::text, $2::text)`,
			r.source.Name, w.account, w.to)
	}
	if err := r.write(ctx, &batch); err != nil {
		return err
	}
	if w.missing > 0 && !w.dryRun {
		slog.Info("reconciliation found missed events", "source", r.source.Name, "account", w.account, "events", w.missing)
	}
	return nil
}

// dropAbandonedWindows removes the payloads that wait in a listing which nobody has gone on with.
// Its cursor has not moved, so a later check finds them again.
func (w *Worker) dropAbandonedWindows(ctx context.Context) (more bool, err error) {
	tag, err := w.pool.Exec(ctx, `
		delete from redrive.reconcile_windows where id = (
			select id from redrive.reconcile_windows w
			where touched_at < now() - interval '30 days'
			  and not exists (select from redrive.reconcile_sources where source = w.source and lease_until > now())
			limit 1)`)
	return tag.RowsAffected() > 0, err
}
