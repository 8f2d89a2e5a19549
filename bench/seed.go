package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"redrive/bench/internal/rig"
	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/server"
	"redrive/internal/testkit/bulk"
)

// kept opens a database that outlasts the run. It gets its name only once it is filled.
func (b *bench) kept(ctx context.Context, name string, fill func(*rig.Database) error) (*rig.Database, error) {
	found, err := b.postgres.Admin.Int(ctx, `select count(*) from pg_database where datname = $1`, name)
	if err != nil {
		return nil, err
	}
	if found == 0 || b.reseed && !b.seeded[name] {
		log.Printf("seeding %s", name)
		db, err := b.newDatabase(ctx, "seeding", empty)
		if err != nil {
			return nil, err
		}
		err = fill(db)
		db.Close()
		if err != nil {
			return nil, err
		}
		if err := errors.Join(b.postgres.Drop(ctx, name), b.postgres.Admin.Run(ctx, "alter database seeding rename to "+name, "checkpoint")); err != nil {
			return nil, err
		}
		b.seeded[name] = true
	}
	return b.postgres.Open(ctx, name)
}

// history is a month of events, of which a tenth have failed and a tenth are pending.
func history(events int) bulk.Shape {
	events = max(events, 2000) / 40 * 40
	return bulk.Shape{Events: events, Failed: events / 10, Pending: events / 10}
}

func (b *bench) keptHistory(ctx context.Context, shape bulk.Shape) (*rig.Database, error) {
	return b.kept(ctx, fmt.Sprint("events_", shape.Events), func(db *rig.Database) error { return seed(ctx, db, shape) })
}

// freshHistory is keptHistory for one use.
func (b *bench) freshHistory(ctx context.Context, shape bulk.Shape) (*rig.Database, error) {
	db, err := b.newDatabase(ctx, "run", empty)
	if err != nil {
		return nil, err
	}
	if err := seed(ctx, db, shape); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func seed(ctx context.Context, db *rig.Database, shape bulk.Shape) error {
	cfg, err := config.Parse("redrive.toml", []byte(bulk.Config))
	if err != nil {
		return err
	}
	store, err := server.OpenStore(ctx, cfg, server.Environment{DatabaseURL: db.URL, Key: masterKey})
	if err != nil {
		return err
	}
	return errors.Join(bulk.Seed(ctx, db.Pool, store.Vault, inbox.New(store.Pool, cfg, store.Vault, store.Trail), shape), store.Close())
}

// startRiverUI serves a million jobs, a tenth discarded and a tenth waiting for a retry.
// They carry no payload, which is in River UI's favour.
func (b *bench) startRiverUI(ctx context.Context) (*running, error) {
	jobs := b.scaled(1_000_000)
	db, err := b.kept(ctx, fmt.Sprint("jobs_", jobs), func(db *rig.Database) error {
		migrated, err := b.startPeer(ctx, river, db)
		if err != nil {
			return err
		}
		migrated.Stop()
		return db.Run(ctx, fmt.Sprintf(`
			insert into river_job (state, attempt, max_attempts, kind, args, created_at, scheduled_at, finalized_at)
			select (case n %% 10 when 0 then 'discarded' when 1 then 'retryable' else 'completed' end)::river_job_state, 1, 25,
			       'type_' || hashint4(n) %% 30, jsonb_build_object('id', md5(n::text)), at, at, case when n %% 10 <> 1 then at end
			from generate_series(1, %[1]d) n, lateral (select now() - interval '1 day' * (1 - n / %[1]d.0) as at) t`, jobs), "vacuum (analyze)")
	})
	if err != nil {
		return nil, err
	}
	return b.startPeer(ctx, riverUI, db)
}
