package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/audit"
	"redrive/internal/provider"
)

const (
	// longestListing is the longest that any provider lists its events: Paddle's ninety days.
	longestListing = 90 * 24 * time.Hour
	// A redelivery renews an event's place in GitHub's list, days after it was received.
	relistingMargin = 7 * 24 * time.Hour
)

// Missing picks the provider's event ids that the source has never stored. It takes no account,
// because every provider that lists events makes their ids unique across accounts.
func (in *Inbox) Missing(ctx context.Context, source string, eventIDs []string) ([]string, error) {
	if len(eventIDs) == 0 {
		return nil, nil
	}
	stored := column(eventIDs, Storable)
	var missing []string
	var batch pgx.Batch
	batch.Queue(`select ` + indexedPlans)
	batch.Queue(`
		select place from unnest($2::text[], $3::uuid[]) with ordinality as listed (event_id, hash, place)
		where (select true from redrive.events where event_id = listed.event_id and source = $1::text limit 1) is null
		  and (select true from redrive.expired_events where hash = listed.hash) is null`,
		source, stored, column(stored, func(id string) pgtype.UUID { return in.expiredHash(source, id) }),
	).Query(func(rows pgx.Rows) error {
		var place int
		_, err := pgx.ForEachRow(rows, []any{&place}, func() error {
			missing = append(missing, eventIDs[place-1])
			return nil
		})
		return err
	})
	if err := in.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, fmt.Errorf("looking for missing events: %w", err)
	}
	return missing, nil
}

func (in *Inbox) expiredHash(source, eventID string) pgtype.UUID {
	return pgtype.UUID{Bytes: in.vault.OperationHash("expired", source, eventID), Valid: true}
}

// rememberExpired keeps Missing from naming removed events for as long as the provider may list them.
func (c *change) rememberExpired(removed []aging) {
	listedFor := c.in.listedFor(c.source)
	var hashes []pgtype.UUID
	var until []time.Time
	for _, e := range removed {
		if forgetAt := e.receivedAt.Add(listedFor + relistingMargin); listedFor > 0 && forgetAt.After(c.now) {
			hashes, until = append(hashes, c.in.expiredHash(c.source, e.eventID)), append(until, forgetAt)
		}
	}
	if hashes != nil {
		c.batch.Queue(`
			insert into redrive.expired_events (hash, forget_at)
			select * from unnest($1::uuid[], $2::timestamptz[]) on conflict do nothing`, hashes, until)
	}
}

// listedFor allows for a source that gets its API key, or returns to the configuration, later.
func (in *Inbox) listedFor(name string) time.Duration {
	source := in.config.Sources[name]
	if source == nil {
		return longestListing
	}
	if lister, ok := source.Sender.(provider.Lister); ok {
		return lister.Keeps()
	}
	if _, err := provider.ListerOf(source.Sender); errors.Is(err, provider.ErrNoAPIKey) {
		return longestListing
	}
	return 0
}

// ForgetExpired drops some of the removed events that no provider lists any longer, and reports whether more may be left.
func (in *Inbox) ForgetExpired(ctx context.Context) (more bool, err error) {
	tag, err := in.pool.Exec(ctx, `
		delete from redrive.expired_events where ctid = any (array(
			select ctid from redrive.expired_events where forget_at < now() order by forget_at limit $1::int for update skip locked))`, expireAtOnce)
	if err != nil {
		return false, fmt.Errorf("forgetting expired events: %w", err)
	}
	return tag.RowsAffected() == expireAtOnce, nil
}

// Trail is where reconciliation records how a request ended.
func (in *Inbox) Trail() *audit.Trail { return in.trail }
