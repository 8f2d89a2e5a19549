package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// patience is how long either end of a connection may be silent when it has no work to show for
// it. TCP keep-alives cannot tell: a hung proxy goes on answering them. Only tests change it.
var patience = 30 * time.Second

func unanswered() error { return fmt.Errorf("the database has not answered for %s", patience) }

// deadlines gives a deadline to every use of a pool whose caller set none. It is a tracer
// because that is where pgx lets a context be replaced.
type deadlines struct{}

type boundedContext struct {
	context.Context
	cancel context.CancelFunc
}

func bound(ctx context.Context) context.Context {
	if _, set := ctx.Deadline(); set {
		return ctx
	}
	// Long enough to outwait a lock that EndAbandoned has to free.
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	return boundedContext{ctx, cancel}
}

func unbind(ctx context.Context) {
	if bounded, ok := ctx.(boundedContext); ok {
		bounded.cancel()
	}
}

func (deadlines) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	return bound(ctx)
}

func (deadlines) TraceAcquireEnd(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireEndData) {
	unbind(ctx)
}

func (deadlines) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return bound(ctx)
}

func (deadlines) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	unbind(ctx)
}

func (deadlines) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return bound(ctx)
}

func (deadlines) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func (deadlines) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchEndData) {
	unbind(ctx)
}

func (deadlines) TraceCopyFromStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceCopyFromStartData) context.Context {
	return bound(ctx)
}

func (deadlines) TraceCopyFromEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceCopyFromEndData) {
	unbind(ctx)
}

// The name keeps an application's own sessions out of it, where it shares Redrive's role.
const waitingForClient = `
	FROM pg_stat_activity
	WHERE datname = current_database() AND usename = session_user AND starts_with(application_name, 'redrive')
	  AND xact_start IS NOT NULL AND wait_event_type = 'Client' AND state_change < now() - $1::interval`

// EndAbandoned ends the transactions of Redrive processes that have been cut off, until ctx ends.
// PostgreSQL's own timeouts do not reach a session that waits in the middle of a batch, a COPY
// or a result, which would keep its locks for as long as its connection seemed open.
func EndAbandoned(ctx context.Context, pool *pgxpool.Pool) {
	failing := false
	for rest := patience / 30; pause(ctx, rest) == nil; rest = patience / 6 {
		err := endAbandoned(ctx, pool)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("could not look for abandoned transactions", "error", err)
		}
		failing = err != nil
	}
}

func endAbandoned(ctx context.Context, pool *pgxpool.Pool) error {
	ctx, cancel := context.WithTimeout(ctx, patience/3)
	defer cancel()
	var pids []int32
	err := pool.QueryRow(ctx, `SELECT array(SELECT pid`+waitingForClient+`)`, patience).Scan(&pids)
	if err != nil || len(pids) == 0 {
		return err
	}
	// A long statement also waits for its client, for an instant as it ends; so look twice.
	if err := pause(ctx, patience/30); err != nil {
		return err
	}
	var name string
	rows, _ := pool.Query(ctx, `SELECT application_name, pg_terminate_backend(pid)`+waitingForClient+` AND pid = ANY ($2::int[])`, patience, pids)
	_, err = pgx.ForEachRow(rows, []any{&name, nil}, func() error {
		slog.Warn("ended the transaction of a process that has been cut off from the database", "application_name", name)
		return nil
	})
	return err
}
