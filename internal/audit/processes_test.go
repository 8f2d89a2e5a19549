package audit_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"redrive/internal/audit"
	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
)

// writerDatabase tells a copy of the test program to be one of the writers.
const writerDatabase = "REDRIVE_TEST_AUDIT_WRITER"

func TestWritersInTwoProcessesLeaveOneChain(t *testing.T) {
	if databaseURL := os.Getenv(writerDatabase); databaseURL != "" {
		writeAndAbandon(t, databaseURL)
		return
	}
	f := newFixture(t)
	f.exec(`CREATE TABLE public.writers (pid int)`)
	f.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database()); END $$`)
	var group errgroup.Group
	for range 2 {
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), writerDatabase+"="+f.pool.Config().ConnString())
		group.Go(func() error {
			if output, err := writer.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		})
	}
	assert.NoError(t, group.Wait())
	if head, err := f.Verify(t.Context(), f.pool); err != nil || head.Seq != 160 {
		t.Errorf("head %v, %v", head, err)
	}
}

// writeAndAbandon waits for the other process, then appends in 60 transactions at once and rolls a third back.
func writeAndAbandon(t *testing.T, databaseURL string) {
	pool := pgtest.Open(t, databaseURL)
	trail := audit.New(pgtest.Vault(t, pool))
	_, err := pool.Exec(t.Context(), `INSERT INTO public.writers VALUES ($1)`, os.Getpid())
	assert.NoError(t, err)
	for writers, deadline := 0, time.Now().Add(time.Minute); writers < 2; time.Sleep(time.Millisecond) {
		assert.NoError(t, pool.QueryRow(t.Context(), `SELECT count(*) FROM public.writers`).Scan(&writers))
		if time.Now().After(deadline) {
			t.Fatal("the other process did not start")
		}
	}
	abandoned := errors.New("abandoned")
	var group errgroup.Group
	for i := range 60 {
		group.Go(func() error {
			err := postgres.InTx(t.Context(), pool, func(tx pgx.Tx) error {
				if err := trail.Append(t.Context(), tx, replays(2)...); err != nil || i%3 != 0 {
					return err
				}
				return abandoned
			})
			if errors.Is(err, abandoned) {
				return nil
			}
			return err
		})
	}
	assert.NoError(t, group.Wait())
}
