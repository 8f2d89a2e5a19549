package postgres_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
)

func ask(url, sql string) (answer string, err error) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func expect(t *testing.T, url, sql, want string) {
	t.Helper()
	if got, err := ask(url, sql); err != nil || got != want {
		t.Fatalf("%s: got %q, %v; want %q", sql, got, err, want)
	}
}

func startPrivate(t *testing.T, dir string) *postgres.Private {
	t.Helper()
	private, err := postgres.StartPrivate(t.Context(), dir)
	assert.NoError(t, err)
	t.Cleanup(func() { _ = private.Stop() })
	return private
}

func TestPrivateServerLife(t *testing.T) {
	// Too long for a socket, awkward in a URL, and closed to the user that runs PostgreSQL for root.
	closed := t.TempDir()
	assert.NoError(t, os.Chmod(closed, 0o700))
	dir := filepath.Join(closed, "it's a dir, 100% "+strings.Repeat("long", 30))
	pidPath := filepath.Join(dir, "postgres", "postmaster.pid")

	first := startPrivate(t, dir)
	url := first.URL()
	expect(t, url, `SELECT concat_ws('|', current_setting('fsync'), current_setting('synchronous_commit'), current_setting('listen_addresses'))`, "on|on|")
	expect(t, url, `CREATE TABLE kept AS SELECT 'data' AS word; TABLE kept`, "data")

	t.Log("The first process leaves while a second is attached.")
	started, err := ask(url, `SELECT pg_postmaster_start_time()`)
	assert.NoError(t, err)
	second := startPrivate(t, dir)
	assert.NoError(t, first.Stop())
	expect(t, second.URL(), `SELECT pg_postmaster_start_time()`, started)

	t.Log("The server is killed, and comes back unaided.")
	pidFile, err := os.ReadFile(pidPath)
	assert.NoError(t, err)
	pidLine, otherLines, _ := strings.Cut(string(pidFile), "\n")
	pid, err := strconv.Atoi(pidLine)
	assert.NoError(t, err)
	assert.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if now, err := ask(url, `SELECT pg_postmaster_start_time()`); err == nil && now != started {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("no restart: %v", err)
		}
	}

	t.Log("The last process stops the server.")
	assert.NoError(t, second.Stop())
	if _, err := ask(url, `SELECT 1`); !postgres.Unavailable(err) {
		t.Fatalf("after the last stop: %v", err)
	}

	t.Log("A stale process id now belongs to another program.")
	assert.NoError(t, os.WriteFile(pidPath, []byte("1\n"+otherLines), 0o644))
	expect(t, startPrivate(t, dir).URL(), `TABLE kept`, "data")
}

func TestPrivateServerLeavesUnusableDataAlone(t *testing.T) {
	for file, want := range map[string]string{"notes.txt": "not a PostgreSQL data directory", "PG_VERSION": "PostgreSQL 99, which is not installed"} {
		dir := t.TempDir()
		path := filepath.Join(dir, "postgres", file)
		assert.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
		assert.NoError(t, os.WriteFile(path, []byte("99\n"), 0o600))
		if _, err := postgres.StartPrivate(t.Context(), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_, err := os.Stat(path)
		assert.NoError(t, err)
	}
}

func TestMissingProgramsSayHowToInstall(t *testing.T) {
	t.Setenv("REDRIVE_POSTGRES_BIN", t.TempDir())
	if _, err := postgres.StartPrivate(t.Context(), t.TempDir()); err == nil || !strings.Contains(err.Error(), "apt-get install postgresql") {
		t.Errorf("got %v", err)
	}
}
