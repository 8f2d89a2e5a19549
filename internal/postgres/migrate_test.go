package postgres_test

import (
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
)

func TestProcessesMigrateTogether(t *testing.T) {
	url := pgtest.EmptyURL(t)
	var group errgroup.Group
	for range 4 {
		pool := pgtest.Open(t, url)
		group.Go(func() error { return postgres.Migrate(t.Context(), pool) })
	}
	assert.NoError(t, group.Wait())

	var repeated, outside int
	assert.NoError(t, pgtest.Open(t, url).QueryRow(t.Context(), `SELECT
		(SELECT count(*) - count(DISTINCT version_id) FROM redrive.migrations),
		(SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace)`).Scan(&repeated, &outside))
	if repeated != 0 || outside != 0 {
		t.Errorf("%d migrations ran twice, and %d relations are outside the schema redrive", repeated, outside)
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	pool := pgtest.New(t)
	_, err := pool.Exec(t.Context(), `INSERT INTO redrive.migrations (version_id, is_applied) VALUES (9999, true)`)
	assert.NoError(t, err)
	if err := postgres.Migrate(t.Context(), pool); err == nil || !strings.Contains(err.Error(), "upgrade Redrive") {
		t.Errorf("got %v, want advice to upgrade", err)
	}
}

func TestInspectWritesNothing(t *testing.T) {
	pool := pgtest.Open(t, pgtest.EmptyURL(t))
	if pending, err := postgres.Inspect(t.Context(), pool); err != nil || !pending {
		t.Errorf("an empty database: pending %t, %v", pending, err)
	}
	expect(t, pool.Config().ConnString(), `SELECT to_regnamespace('redrive') IS NULL`, "t")
	assert.NoError(t, postgres.Migrate(t.Context(), pool))
	if pending, err := postgres.Inspect(t.Context(), pool); err != nil || pending {
		t.Errorf("a migrated database: pending %t, %v", pending, err)
	}
}
