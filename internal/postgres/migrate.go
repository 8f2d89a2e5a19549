package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"redrive/migrations"
)

const (
	oldestMajor   = 15
	versionTable  = "redrive.migrations"
	migrationLock = 0x7265647269766501 // "redrive", 1
)

// Migrate brings the schema redrive up to date, and refuses one that a newer Redrive has migrated.
// Processes that start together take turns. An up-to-date schema is only read.
// It takes as long as it needs, provided that the database shows signs of life.
func Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	// Connections of its own, since the lock and the migrations need one each.
	config := pool.Config().ConnConfig
	config.Tracer = nil
	config.RuntimeParams["application_name"] += " migration " + rand.Text()[:8] // for keepLock to find them by
	db := stdlib.OpenDB(*config)
	defer db.Close()

	watched, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	silence := time.AfterFunc(patience, func() { abort(unanswered()) })
	defer silence.Stop()
	err := migrate(watched, db, watchdog{alive: func() { silence.Reset(patience) }, abort: abort})
	if err != nil && watched.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("migrate: %w", context.Cause(watched))
	}
	return err
}

// watchdog aborts a migration unless it keeps hearing that the database is alive.
type watchdog struct {
	alive func()
	abort context.CancelCauseFunc
}

func migrate(ctx context.Context, db *sql.DB, dog watchdog) error {
	if err := checkServer(ctx, db); err != nil {
		return err
	}
	lock, err := lockMigrations(ctx, db, dog)
	if err != nil {
		return fmt.Errorf("wait for other migrations: %w", err)
	}
	defer lock.Rollback()
	finished := make(chan struct{})
	var keeping sync.WaitGroup
	keeping.Go(func() { keepLock(ctx, lock, dog, finished) })
	defer keeping.Wait()
	defer close(finished)

	if err := createSchema(ctx, db); err != nil {
		return fmt.Errorf("create the schema redrive: %w", err)
	}
	provider, err := newProvider(ctx, db)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return nil
}

// Inspect makes Migrate's checks without writing, and reports whether Migrate would have work to do.
func Inspect(ctx context.Context, pool *pgxpool.Pool) (pending bool, err error) {
	db := stdlib.OpenDB(*pool.Config().ConnConfig)
	defer db.Close()
	if err := checkServer(ctx, db); err != nil {
		return false, err
	}
	var migrated bool
	if err := db.QueryRowContext(ctx, `SELECT to_regclass($1::text) IS NOT NULL`, versionTable).Scan(&migrated); err != nil || !migrated {
		return true, err
	}
	provider, err := newProvider(ctx, db)
	if err != nil {
		return false, err
	}
	return provider.HasPending(ctx)
}

// newProvider creates the version table if it is missing, and refuses a schema that is too new.
func newProvider(ctx context.Context, db *sql.DB) (*goose.Provider, error) {
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files,
		goose.WithTableName(versionTable), goose.WithAllowOutofOrder(true))
	if err != nil {
		return nil, fmt.Errorf("read migrations: %w", err)
	}
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the schema's version: %w", err)
	}
	if current > known {
		return nil, fmt.Errorf("the database's schema is version %d, newer than this Redrive knows (%d); upgrade Redrive", current, known)
	}
	return provider, nil
}

func checkServer(ctx context.Context, db *sql.DB) error {
	if err := checkPooler(ctx, db); err != nil {
		return fmt.Errorf("reach the database: %w", err)
	}
	var major int
	var encoding string
	err := db.QueryRowContext(ctx,
		`SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')`).Scan(&major, &encoding)
	switch {
	case err != nil:
		return fmt.Errorf("read the database's version: %w", err)
	case major < oldestMajor:
		return fmt.Errorf("the database is PostgreSQL %d; Redrive needs %d or later", major, oldestMajor)
	case encoding != "UTF8":
		return fmt.Errorf("the database's encoding is %s; Redrive needs one created with ENCODING 'UTF8'", encoding)
	}
	return nil
}

// checkPooler provokes at start-up what would otherwise fail at random later: behind a pooler that
// does not track prepared statements, two connections find each other's, or lose their own.
func checkPooler(ctx context.Context, db *sql.DB) error {
	const duplicateStatement, unknownStatement = "42P05", "26000"
	for range 2 {
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close() // held, so that the second is another connection
		_, err = conn.ExecContext(ctx, `SELECT $1::int`, 1)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && (refusal.Code == duplicateStatement || refusal.Code == unknownStatement) {
			return errors.New("a pooler such as PgBouncer is losing prepared statements; add default_query_exec_mode=cache_describe to the URL's query")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// lockMigrations holds the lock in an open transaction, because a session's lock would not
// survive PgBouncer. Waiters poll, so that they cannot use up a pooler's server connections.
func lockMigrations(ctx context.Context, db *sql.DB, dog watchdog) (*sql.Tx, error) {
	for {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return nil, err
		}
		var locked bool
		err = tx.QueryRowContext(ctx, `SELECT pg_try_advisory_xact_lock($1::bigint)
			FROM set_config('idle_in_transaction_session_timeout', $2::text, true)`,
			int64(migrationLock), strconv.FormatInt(patience.Milliseconds(), 10)).Scan(&locked)
		dog.alive()
		if locked {
			return tx, nil
		}
		_ = tx.Rollback()
		if err != nil {
			return nil, err
		}
		if err := pause(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// keepLock stops the lock's transaction from timing out while this process can reach it, and
// tells a slow migration from one whose connection has stalled by asking what the server is doing.
func keepLock(ctx context.Context, lock *sql.Tx, dog watchdog, finished <-chan struct{}) {
	beat := patience / 15
	for {
		select {
		case <-finished:
			return
		case <-time.After(beat):
		}
		var working bool
		_, err := lock.ExecContext(ctx, `SELECT pg_stat_clear_snapshot()`)
		if err == nil {
			err = lock.QueryRowContext(ctx, `SELECT EXISTS (
				SELECT FROM pg_stat_activity
				WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()
				  AND (wait_event_type IS DISTINCT FROM 'Client' OR state_change > clock_timestamp() - $1::interval))`, 2*beat).Scan(&working)
		}
		if err != nil {
			dog.abort(fmt.Errorf("keep the lock: %w", err))
			return
		}
		if working {
			dog.alive()
		}
	}
}

// createSchema looks first: IF NOT EXISTS would demand the right to create even when it exists.
func createSchema(ctx context.Context, db *sql.DB) error {
	var exists bool
	if err := db.QueryRowContext(ctx, `SELECT to_regnamespace('redrive') IS NOT NULL`).Scan(&exists); err != nil || exists {
		return err
	}
	_, err := db.ExecContext(ctx, `CREATE SCHEMA redrive`)
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
