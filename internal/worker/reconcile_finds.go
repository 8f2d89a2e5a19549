package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/provider"
)

const (
	findsAtOnce     = 100
	findBytesAtOnce = 8 << 20
	objectsAtOnce   = 32
)

// notePage stores a page's missing events together with the position after it.
func (r *reconciler) notePage(ctx context.Context, w *window, page provider.Page) error {
	events := make([]provider.Event, len(page.Messages))
	var ids []string
	for i, m := range page.Messages {
		if events[i] = r.read(m); !r.source.Ignores(events[i].Type) {
			ids = append(ids, events[i].ID)
		}
	}
	missing, err := r.missing(ctx, ids)
	if err != nil {
		return err
	}

	var batch pgx.Batch
	for i, e := range events {
		if !slices.Contains(missing, e.ID) {
			continue
		}
		id := inbox.Storable(e.ID)
		var sealed []byte
		if !w.dryRun {
			sealed = r.inbox.Seal(r.findIdentity(w, id), page.Messages[i])
		}
		batch.Queue(`
			with found as (
				insert into redrive.reconcile_finds (listing, event_id, occurred_at, place, waits, sealed)
				values ($1::bigint, $2::text, $3::timestamptz, $4::bigint, $5::boolean, $6::bytea)
				on conflict do nothing returning 1
			)
			select count(*) from found`, w.id, id, e.OccurredAt, w.listed+int64(i), r.orderMatters(e), sealed,
		).QueryRow(func(row pgx.Row) error {
			var added int64
			err := row.Scan(&added)
			w.missing += added
			return err
		})
	}
	if w.listed, w.nextPage = w.listed+int64(len(events)), &page.Next; page.Next == "" {
		w.nextPage = nil
	}
	return r.leased(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `
			update redrive.reconcile_windows set next_page = $2::text, listed = $3::bigint, missing = $4::bigint, touched_at = now()
			where id = $1::bigint`, w.id, w.nextPage, w.listed, w.missing)
		return err
	})
}

// read names an unreadable event by its digest. The inbox will keep it as unsupported, and it must not stop the listing.
func (r *reconciler) read(m provider.Message) provider.Event {
	e, err := r.source.Sender.Parse(m)
	if err != nil {
		return provider.Event{ID: fmt.Sprintf("sha256:%x", sha256.Sum256(m.Body))}
	}
	return e
}

func (r *reconciler) findIdentity(w *window, eventID string) inbox.Identity {
	return inbox.Identity{Source: r.source.Name, Account: w.account, EventID: eventID}
}

// orderMatters leaves out current_state, where an event is only a signal.
func (r *reconciler) orderMatters(e provider.Event) bool {
	return slices.ContainsFunc(r.source.Routes, func(route *config.Route) bool {
		return (route.Ordering == config.History || route.Ordering == config.Latest) && route.TakesType(e.Type)
	})
}

// find is a row of redrive.reconcile_finds.
type find struct {
	EventID string
	Sealed  []byte
}

// takeIn accepts the finds that wait for the end of the window, or those that do not, oldest first.
func (r *reconciler) takeIn(ctx context.Context, w *window, waiting bool) error {
	for !w.dryRun {
		finds, err := r.oldestFinds(ctx, w, waiting)
		if err != nil || len(finds) == 0 {
			return err
		}
		recovered, err := r.acceptFinds(ctx, w, finds)
		if err != nil {
			return fmt.Errorf("taking in missed events: %w", err)
		}
		var ids []string
		for _, f := range finds {
			ids = append(ids, f.EventID)
		}
		var batch pgx.Batch
		batch.Queue(`delete from redrive.reconcile_finds where listing = $1::bigint and event_id = any ($2::text[])`, w.id, ids)
		batch.Queue(`update redrive.reconcile_cursors set recovered = recovered + $3::int where (source, account) = ($1::text, $2::text)`,
			r.source.Name, w.account, recovered)
		if err := r.write(ctx, &batch); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) oldestFinds(ctx context.Context, w *window, waiting bool) ([]find, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	// Within one second, what comes later in the provider's list is older.
	rows, _ := r.pool.Query(ctx, `
		select event_id, sealed from (
			select *, sum(octet_length(sealed)) over (order by occurred_at, place desc) - octet_length(sealed) as ahead
			from (select * from redrive.reconcile_finds where listing = $1::bigint and waits = $2::boolean
			      order by occurred_at, place desc limit $3::int) oldest
		) sized
		where ahead < $4::int order by occurred_at, place desc`, w.id, waiting, findsAtOnce, findBytesAtOnce)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[find])
}

// acceptFinds stores each object's events in turn, and different objects side by side, so that they share commits.
func (r *reconciler) acceptFinds(ctx context.Context, w *window, finds []find) (recovered int64, err error) {
	messages, events, ids := make([]provider.Message, len(finds)), make([]provider.Event, len(finds)), make([]string, len(finds))
	for i, f := range finds {
		if messages[i], err = r.openFind(ctx, w, f); err != nil {
			return 0, err
		}
		events[i] = r.read(messages[i])
		ids[i] = events[i].ID
	}
	// While a find waited, its webhook may have come, been handled and expired.
	missing, err := r.missing(ctx, ids)
	if err != nil {
		return 0, err
	}
	byObject := map[string][]provider.Message{}
	for i, e := range events {
		if slices.Contains(missing, e.ID) {
			byObject[e.ObjectID] = append(byObject[e.ObjectID], messages[i])
		}
	}
	var stored atomic.Int64
	var group errgroup.Group
	group.SetLimit(objectsAtOnce)
	for _, inOrder := range byObject {
		group.Go(func() error {
			for _, m := range inOrder {
				receipt, err := r.accept(ctx, m)
				if err != nil {
					return err
				}
				if receipt.Disposition == inbox.Stored {
					stored.Add(1)
				}
			}
			return nil
		})
	}
	err = group.Wait()
	return stored.Load(), err
}

func (r *reconciler) openFind(ctx context.Context, w *window, f find) (provider.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	m, err := r.inbox.OpenSealed(ctx, r.findIdentity(w, f.EventID), f.Sealed)
	if errors.Is(err, inbox.ErrPayloadUnreadable) {
		// Its key has been retired. The cursor has not moved, so a fresh window finds it again.
		_, dropErr := r.pool.Exec(ctx, `delete from redrive.reconcile_windows where id = $1::bigint`, w.id)
		err = errors.Join(err, dropErr)
	}
	return m, err
}

func (r *reconciler) accept(ctx context.Context, m provider.Message) (inbox.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return r.inbox.Accept(ctx, inbox.Arrival{Source: r.source, Message: m, Origin: inbox.FromReconciliation})
}
