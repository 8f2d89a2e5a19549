package inbox

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/postgres"
	"redrive/internal/provider"
)

// TakeOutbox turns what redrive.emit has left into sealed events, oldest first, and reports how many.
func (in *Inbox) TakeOutbox(ctx context.Context) (int, error) {
	var group []*newcomer
	var at time.Time
	err := postgres.InTx(ctx, in.pool, func(tx pgx.Tx) error {
		// One taker at a time keeps the order of emission. Others leave rather than wait,
		// or they could use up a pooler's connections while the taker needs a second one.
		var taker bool
		if err := tx.QueryRow(ctx, `select pg_try_advisory_xact_lock($1::int, 1)`, sourceLockClass+1).Scan(&taker); err != nil || !taker {
			return err
		}
		arrivals, keys, err := in.readOutbox(ctx, tx)
		if err != nil || len(arrivals) == 0 {
			return err
		}
		for _, a := range arrivals {
			n, _ := in.read(a)
			// Outside the transaction, because the catalog remembers what it adds.
			if err := in.prepare(ctx, in.pool, n, a.Message); err != nil {
				return err
			}
			group = append(group, n)
		}
		if at, err = store(ctx, tx, group); err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `update redrive.outbox set payload = null where key = any ($1::text[])`, keys)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("taking in the outbox: %w", err)
	}
	in.announce(group, at)
	return len(group), nil
}

func (in *Inbox) readOutbox(ctx context.Context, tx pgx.Tx) (arrivals []Arrival, keys []string, err error) {
	rows, _ := tx.Query(ctx, `
		select key, type, emitted_at, coalesce(parent, 0), payload from (
			select *, coalesce(sum(size) over (order by emitted_at, key rows between unbounded preceding and 1 preceding), 0) as ahead
			from (select * from redrive.outbox where payload is not null order by emitted_at limit $1::int) oldest
		) sized
		where ahead < $2::int order by emitted_at`, maxGroup, maxGroupBytes)
	var (
		key, eventType string
		at             time.Time
		parent         int64
		payload        []byte
	)
	_, err = pgx.ForEachRow(rows, []any{&key, &eventType, &at, &parent, &payload}, func() error {
		m := provider.BuiltinMessage(key, eventType, at, payload)
		arrivals = append(arrivals, Arrival{Source: in.config.Sources["outbox"], Message: m, Origin: FromOutbox, Parent: parent})
		keys = append(keys, key)
		return nil
	})
	return arrivals, keys, err
}
