package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/config"
	"redrive/internal/provider"
)

// liveLead is how far ahead a live event may book a request. Background work
// books only what is free now, so live events always go first.
const liveLead = 2 * time.Second

var errBudgetSpent = errors.New("the provider's rate budget is spent")

// budget spaces the requests that all processes make to one source's API.
type budget struct{ pool *pgxpool.Pool }

// wait returns when a request may be made. While the provider has asked for a
// pause, it returns a throttled *provider.APIError at once.
func (b budget) wait(ctx context.Context, source *config.Source, background bool) error {
	fetcher, ok := provider.FetcherOf(source.Sender)
	if !ok {
		return provider.ErrNoAPIKey
	}
	spacing, lead := time.Duration(float64(time.Second)/fetcher.Rate()), liveLead
	if background {
		lead = spacing
	}
	for {
		booked, ahead, blocked, err := b.book(ctx, source.Name, spacing, lead)
		switch {
		case err != nil:
			return fmt.Errorf("booking a provider request: %w", err)
		case blocked > 0:
			return &provider.APIError{Class: provider.Throttled, RetryAfter: blocked}
		case !booked:
			ahead = max(ahead-lead, spacing)
		}
		if !sleep(ctx, ahead) || booked {
			return ctx.Err()
		}
	}
}

func (b budget) book(ctx context.Context, source string, spacing, lead time.Duration) (booked bool, ahead, blocked time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = b.pool.QueryRow(ctx, `
		with booking as (
			insert into redrive.provider_budgets as b (source, next_at) values ($1::text, now() + $2::interval)
			on conflict (source) do update set next_at = greatest(b.next_at, now()) + $2
			where b.next_at <= now() + $3::interval and coalesce(b.blocked_until, now()) <= now()
			returning next_at - $2 as slot
		)
		select booking.slot is not null, coalesce(booking.slot, b.next_at, now()) - now(), coalesce(b.blocked_until, now()) - now()
		from (select) one left join booking on true left join redrive.provider_budgets b on b.source = $1`,
		source, spacing, lead).Scan(&booked, &ahead, &blocked)
	return booked, ahead, blocked, err
}

// block stops every process from asking the provider for a while, at least a second.
func (b budget) block(ctx context.Context, source *config.Source, pause time.Duration) error {
	_, err := b.pool.Exec(ctx, `
		update redrive.provider_budgets set blocked_until = greatest(blocked_until, now() + $2::interval) where source = $1::text`,
		source.Name, max(pause, time.Second))
	return err
}
