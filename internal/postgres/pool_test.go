package postgres_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
)

func TestTransactionsAreDurableWhateverTheDefault(t *testing.T) {
	url := pgtest.URL(t)
	for given, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		pool := pgtest.Open(t, url)
		_, err := pool.Exec(t.Context(), `DO $$ BEGIN
			EXECUTE format('ALTER DATABASE %I SET synchronous_commit = `+given+`', current_database()); END $$`)
		assert.NoError(t, err)
		pool.Reset()
		var got string
		assert.NoError(t, postgres.InTx(t.Context(), pool, func(tx pgx.Tx) error {
			return tx.QueryRow(t.Context(), `SHOW synchronous_commit`).Scan(&got)
		}))
		if got != want {
			t.Errorf("with the default %s, a transaction has %s", given, got)
		}
	}
}

func TestUnavailableTellsAnOutageFromAMistake(t *testing.T) {
	server := pgtest.NewServer(t)
	pool := pgtest.Open(t, server.URL())
	check := func(ctx context.Context, sql string, want bool) {
		t.Helper()
		if _, err := pool.Exec(ctx, sql); err == nil || postgres.Unavailable(err) != want {
			t.Errorf("%s: %v; want unavailable to be %t", sql, err, want)
		}
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	check(brief, `SELECT pg_sleep(60)`, true)
	check(t.Context(), `SELECT 1/0`, false)
	check(t.Context(), `DO $$ BEGIN RAISE disk_full; END $$`, true)
	check(t.Context(), `SET TRANSACTION READ ONLY; CREATE TABLE t ()`, true)

	server.Crash()
	check(t.Context(), `SELECT 'on a dead connection'`, true)
	check(t.Context(), `SELECT 'on a new connection'`, true)
	server.Start()
	assert.NoError(t, pool.Ping(t.Context()))
}

func TestABadURLIsNotQuoted(t *testing.T) {
	if _, err := postgres.Open(t.Context(), "postgres://user:pass%word@127.0.0.1/db", 1); err == nil || strings.Contains(err.Error(), "pass%") {
		t.Errorf("got %v", err)
	}
}

func TestText(t *testing.T) {
	if got := postgres.Text("a\x00b\xffé"); got != "a\uFFFDb\uFFFDé" {
		t.Errorf("got %q", got)
	}
}
