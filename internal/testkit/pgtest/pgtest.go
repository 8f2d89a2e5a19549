// Package pgtest gives each test a real, migrated database of its own. It uses the server in
// REDRIVE_TEST_DATABASE_URL, or else starts a throwaway one. It never skips a test.
package pgtest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
	"redrive/migrations"
)

const patience = 2 * time.Minute

// New returns a pool on a fresh migrated database, which is dropped after the test.
func New(t testing.TB) *pgxpool.Pool {
	t.Helper()
	return Open(t, URL(t))
}

// URL is New for code that opens its own pools.
func URL(t testing.TB) string {
	t.Helper()
	name, err := template()
	assert.NoError(t, err)
	return createDatabase(t, name)
}

// EmptyURL names a fresh database that has not been migrated.
func EmptyURL(t testing.TB) string {
	t.Helper()
	return createDatabase(t, "template0")
}

// Open returns a pool that is closed after the test.
func Open(t testing.TB, databaseURL string) *pgxpool.Pool {
	t.Helper()
	pool, err := postgres.Open(context.Background(), databaseURL, 10)
	assert.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func createDatabase(t testing.TB, from string) string {
	t.Helper()
	name := "redrive_test_" + strings.ToLower(rand.Text())
	assert.NoError(t, administer("CREATE DATABASE "+name+" TEMPLATE "+from))
	t.Cleanup(func() { assert.NoError(t, administer("DROP DATABASE "+name+" WITH (FORCE)")) })
	databaseURL, err := urlOf(name)
	assert.NoError(t, err)
	return databaseURL
}

var serverURL = sync.OnceValues(func() (string, error) {
	if given := os.Getenv("REDRIVE_TEST_DATABASE_URL"); given != "" {
		return given, nil
	}
	cluster, err := startThrowaway("fsync=off", "full_page_writes=off", "max_connections=300")
	if err != nil {
		return "", err
	}
	return cluster.URL(), nil
})

func urlOf(database string) (string, error) {
	server, err := serverURL()
	if err != nil {
		return "", err
	}
	parsed, err := url.Parse(server)
	if err != nil {
		return "", err
	}
	parsed.Path = "/" + database
	return parsed.String(), nil
}

func withAdmin(work func(context.Context, *pgx.Conn) error) error {
	server, err := serverURL()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return work(ctx, conn)
}

func administer(sql string) error {
	return withAdmin(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

// template is named after the migrations' content, so that test processes on one server share
// it and a changed migration gets a new one.
var template = sync.OnceValues(func() (string, error) {
	digest, err := migrationsDigest()
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("redrive_template_%x", digest[:8])
	return name, withAdmin(func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(hashtext($1))`, name); err != nil {
			return err
		}
		var exists bool
		err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)`, name).Scan(&exists)
		if err != nil || exists {
			return err
		}
		return buildTemplate(ctx, name)
	})
})

func buildTemplate(ctx context.Context, name string) error {
	draft := name + "_draft"
	if err := administer("DROP DATABASE IF EXISTS " + draft + " WITH (FORCE)"); err != nil {
		return err
	}
	if err := administer("CREATE DATABASE " + draft + " TEMPLATE template0"); err != nil {
		return err
	}
	draftURL, err := urlOf(draft)
	if err != nil {
		return err
	}
	if err := migrate(ctx, draftURL); err != nil {
		return err
	}
	return administer("ALTER DATABASE " + draft + " RENAME TO " + name)
}

func migrate(ctx context.Context, databaseURL string) error {
	pool, err := postgres.Open(ctx, databaseURL, 1)
	if err != nil {
		return err
	}
	defer pool.Close()
	return postgres.Migrate(ctx, pool)
}

func migrationsDigest() ([]byte, error) {
	names, err := fs.Glob(migrations.Files, "*.sql")
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	for _, name := range names {
		text, err := migrations.Files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(digest, "%s\x00%s\x00", name, text)
	}
	return digest.Sum(nil), nil
}
