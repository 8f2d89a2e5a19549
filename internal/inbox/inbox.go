// Package inbox stores events and owns every transition between their states.
//
// New events are inserted without coordination. Everything after that happens
// under one transaction-level lock per source, in batches, so that leases,
// operation holds and ordering are decided on facts that cannot move.
package inbox

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/vault"
)

const (
	foldEvery     = time.Second
	trimEvery     = time.Hour
	upkeepTimeout = 20 * time.Second
)

// Inbox is safe for concurrent use, also by several processes on one database.
type Inbox struct {
	pool   *pgxpool.Pool
	config *config.Config
	vault  *vault.Vault
	trail  *audit.Trail

	storing, finding, counting *grouper

	catalog    *catalog
	feeds      *feeds
	rejections *rejections
}

// New returns an inbox on a migrated database.
func New(pool *pgxpool.Pool, cfg *config.Config, v *vault.Vault, trail *audit.Trail) *Inbox {
	in := Inbox{config: cfg, vault: v, trail: trail, catalog: &catalog{}, feeds: &feeds{}, rejections: &rejections{}}
	return in.On(pool)
}

// On returns the same inbox over another pool, so that one part of a process
// cannot use up the connections of another.
func (in *Inbox) On(pool *pgxpool.Pool) *Inbox {
	other := *in
	other.pool = pool
	other.storing = &grouper{statement: other.storeGroup}
	other.finding = &grouper{statement: other.findNamesakes}
	other.counting = &grouper{statement: other.countDeliveries}
	return &other
}

// Run keeps the rollups current until ctx ends. Every serving process runs it.
func (in *Inbox) Run(ctx context.Context) {
	fold, trim := time.NewTicker(foldEvery), time.NewTicker(trimEvery)
	defer fold.Stop()
	defer trim.Stop()
	for {
		select {
		case <-ctx.Done():
			upkeep(ctx, "recording rejections", in.flushRejections)
			return
		case <-fold.C:
			upkeep(ctx, "folding counts", in.Fold)
		case <-trim.C:
			upkeep(ctx, "trimming rollups", in.trimRollups)
		}
	}
}

func upkeep(ctx context.Context, what string, pass func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), upkeepTimeout)
	defer cancel()
	if err := pass(ctx); err != nil {
		slog.Warn(what+" failed", "error", err)
	}
}
