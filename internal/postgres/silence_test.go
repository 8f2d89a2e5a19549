package postgres_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/stall"
)

const (
	patience = 4 * time.Second
	// A lock is free, or a call has returned, long before this unless nothing bounds the wait.
	forEver = time.Minute
)

// The cases spend their time waiting, so they all run at once, whatever -parallel says.
func TestSilence(t *testing.T) {
	emptyURL := pgtest.EmptyURL(t)
	assert.NoError(t, postgres.Migrate(t.Context(), pgtest.New(t))) // builds the template at full patience
	dir := t.TempDir()
	startPrivate(t, dir)
	postgres.SetPatience(t, patience)

	var cases sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"calls without a deadline get one":          callsGetADeadline,
		"a caller's longer deadline stands":         longerDeadlineStands,
		"start-up gives up":                         func(t *testing.T) { migrationGivesUp(t, pgtest.URL(t), "server_version_num") },
		"a migration that is cut off gives up":      func(t *testing.T) { migrationGivesUp(t, emptyURL, "CREATE SCHEMA redrive") },
		"a slow migration goes on":                  slowMigrationGoesOn,
		"a cut-off migrator loses its lock":         cutOffMigratorLosesItsLock,
		"a process cut off in COPY loses its locks": func(t *testing.T) { cutOffLosesLocks(t, "PGCOPY") },
		"one cut off in a batch loses its locks":    func(t *testing.T) { cutOffLosesLocks(t, "last of the batch") },
		"others' transactions are left alone":       othersAreLeftAlone,
		"a hung private server is reported":         func(t *testing.T) { hungPrivateServer(t, dir) },
	} {
		cases.Go(func() { t.Run(name, test) })
	}
	cases.Wait()
}

// start runs work with no deadline, and returns the way to wait for its result.
func start(t *testing.T, work func(context.Context) error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- work(t.Context()) }()
	return func() error {
		t.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(forEver):
			t.Fatal("still waiting")
			return nil
		}
	}
}

func throughProxy(t *testing.T, url string) (*stall.Proxy, *pgxpool.Pool) {
	proxy, through := stall.Database(t, url)
	pool := pgtest.Open(t, through)
	t.Cleanup(proxy.Close)
	return proxy, pool
}

func await(t *testing.T, stalled <-chan struct{}) {
	t.Helper()
	assert.NoError(t, start(t, func(context.Context) error { <-stalled; return nil })())
}

func endAbandoned(t *testing.T, pool *pgxpool.Pool) {
	var ending sync.WaitGroup
	ending.Go(func() { postgres.EndAbandoned(t.Context(), pool) })
	t.Cleanup(ending.Wait)
}

func execute(ctx context.Context, db postgres.Querier, sql string) error {
	_, err := db.Exec(ctx, sql)
	return err
}

// lockAndWrite takes lock 1, and then sends a batch and a COPY.
func lockAndWrite(ctx context.Context, pool *pgxpool.Pool) error {
	return postgres.InTx(ctx, pool, func(tx pgx.Tx) error {
		var batch pgx.Batch
		batch.Queue(`SELECT pg_advisory_xact_lock(1)`)
		batch.Queue(`SELECT $1::text`, "last of the batch")
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"numbers"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}}))
		return err
	})
}

func withNumbers(t *testing.T) string {
	url := pgtest.EmptyURL(t)
	expect(t, url, `CREATE TABLE numbers (n int); SELECT 1`, "1")
	return url
}

func callsGetADeadline(t *testing.T) {
	waits := map[string]func() error{}
	var pools []*pgxpool.Pool
	for _, marker := range []string{"BEGIN", "last of the batch", "PGCOPY", "commit"} {
		proxy, pool := throughProxy(t, withNumbers(t))
		defer proxy.Close() // no database of the server can be dropped while a session waits in COPY
		proxy.StallAt(marker)
		waits[marker] = start(t, func(ctx context.Context) error { return lockAndWrite(ctx, pool) })
		pools = append(pools, pool)
	}
	full := assert.Must(postgres.Open(t.Context(), pgtest.EmptyURL(t), 1))
	defer full.Close()
	defer assert.Must(full.Acquire(t.Context())).Release()
	waits["a full pool"] = start(t, full.Ping)

	for where, wait := range waits {
		if err := wait(); !postgres.Unavailable(err) {
			t.Errorf("stalled at %s: %v", where, err)
		}
	}
	for _, pool := range pools {
		assert.NoError(t, pool.Ping(t.Context()))
	}
}

func longerDeadlineStands(t *testing.T) {
	pool := pgtest.Open(t, pgtest.EmptyURL(t))
	endAbandoned(t, pool)
	ctx, cancel := context.WithTimeout(t.Context(), forEver)
	defer cancel()
	assert.NoError(t, postgres.InTx(ctx, pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT pg_sleep($1)`, 2.5*patience.Seconds())
		return err
	}))
}

func migrationGivesUp(t *testing.T, url, marker string) {
	proxy, pool := throughProxy(t, url)
	proxy.StallAt(marker)
	err := start(t, func(ctx context.Context) error { return postgres.Migrate(ctx, pool) })()
	if err == nil || !strings.Contains(err.Error(), "has not answered") {
		t.Errorf("got %v", err)
	}
}

// holdUpMigrations makes Migrate wait in a statement, with its lock taken.
func holdUpMigrations(t *testing.T, url string) (release func()) {
	conn := assert.Must(pgx.Connect(t.Context(), url))
	release = func() { _ = conn.Close(context.Background()) }
	t.Cleanup(release)
	assert.NoError(t, execute(t.Context(), conn, `BEGIN; LOCK redrive.migrations`))
	return release
}

func slowMigrationGoesOn(t *testing.T) {
	url := pgtest.URL(t)
	pool := pgtest.Open(t, url)
	endAbandoned(t, pool)
	release := holdUpMigrations(t, url)
	migrate := func(ctx context.Context) error { return postgres.Migrate(ctx, pool) }
	one, other := start(t, migrate), start(t, migrate)
	time.Sleep(patience * 5 / 2)
	release()
	assert.NoError(t, one())
	assert.NoError(t, other())
}

func cutOffMigratorLosesItsLock(t *testing.T) {
	url := pgtest.URL(t)
	release := holdUpMigrations(t, url)
	proxy, cutOff := throughProxy(t, url)
	locked := proxy.StallAt("to_regnamespace")
	start(t, func(ctx context.Context) error { return postgres.Migrate(ctx, cutOff) })
	await(t, locked)
	proxy.Stall()
	release()

	pool := pgtest.Open(t, url)
	assert.NoError(t, start(t, func(ctx context.Context) error { return postgres.Migrate(ctx, pool) })())
}

func cutOffLosesLocks(t *testing.T, marker string) {
	url := withNumbers(t)
	proxy, cutOff := throughProxy(t, url)
	stalled := proxy.StallAt(marker)
	start(t, func(ctx context.Context) error { return lockAndWrite(ctx, cutOff) })
	await(t, stalled)

	pool := pgtest.Open(t, url)
	endAbandoned(t, pool)
	ctx, cancel := context.WithTimeout(t.Context(), forEver)
	defer cancel()
	assert.NoError(t, lockAndWrite(ctx, pool))
	expect(t, url, `SELECT count(*) FROM numbers`, "1")
}

func othersAreLeftAlone(t *testing.T) {
	url := pgtest.EmptyURL(t)
	application := assert.Must(pgx.Connect(t.Context(), url))
	defer application.Close(t.Context())
	assert.NoError(t, execute(t.Context(), application, `BEGIN; SELECT pg_advisory_xact_lock(2)`))

	// Once a later transaction of Redrive's has been ended, the application's has been passed over.
	pool := pgtest.Open(t, url)
	idle, abandoned := assert.Must(pool.Acquire(t.Context())), assert.Must(pool.Acquire(t.Context()))
	defer idle.Release()
	defer abandoned.Release()
	assert.NoError(t, execute(t.Context(), abandoned, `BEGIN; SELECT pg_advisory_xact_lock(1)`))
	endAbandoned(t, pool)
	ctx, cancel := context.WithTimeout(t.Context(), forEver)
	defer cancel()
	assert.NoError(t, execute(ctx, pool, `SELECT pg_advisory_xact_lock(1)`))

	assert.NoError(t, execute(ctx, application, `COMMIT`))
	assert.NoError(t, idle.Ping(ctx))
}

func hungPrivateServer(t *testing.T, dir string) {
	pidLine, _, _ := strings.Cut(string(assert.Must(os.ReadFile(filepath.Join(dir, "postgres", "postmaster.pid")))), "\n")
	pid := assert.Must(strconv.Atoi(pidLine))
	assert.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	defer func() { assert.NoError(t, syscall.Kill(pid, syscall.SIGCONT)) }()

	err := start(t, func(ctx context.Context) error {
		_, err := postgres.StartPrivate(ctx, dir)
		return err
	})()
	if err == nil || !strings.Contains(err.Error(), "has not answered") {
		t.Errorf("got %v", err)
	}
}
