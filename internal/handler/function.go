package handler

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/config"
	"redrive/internal/postgres"
)

const (
	// A call that takes longer is run alone, so that it holds up no other.
	sharedCallTimeout = 250 * time.Millisecond
	// For the commit, and for a function that traps its statement timeout.
	graceTime = 15 * time.Second

	queryCanceled = "57014"
)

// Function is a route's SQL handler.
type Function struct {
	route     *config.Route
	pool      *pgxpool.Pool
	statement string
}

// NewFunction prepares the handler of a route that names a function.
func NewFunction(route *config.Route, pool *pgxpool.Pool) *Function {
	name := pgx.Identifier(strings.Split(route.Function, ".")).Sanitize()
	// redrive.emit reads the setting to name an outbox event's parent.
	return &Function{route: route, pool: pool, statement: `select ` + name + `($1::jsonb) is null from set_config('redrive.event', $2::text, true)`}
}

// SQLError is a transaction that was rolled back because of what a function did.
type SQLError struct {
	Outcome
	// Index is the call that raised it, or -1 if it came later, as from a deferred constraint.
	Index int
	// Disconnected may be the function's doing or the database's.
	Disconnected bool
}

func (e *SQLError) Error() string { return e.Cause }

// Run makes the calls in one transaction, lets record add to it, and commits:
// all of it or nothing. An error other than *SQLError is no fault of the function.
func (f *Function) Run(ctx context.Context, calls []Argument, record func(context.Context, pgx.Tx) error) error {
	timeout := f.route.Timeout
	if len(calls) > 1 {
		timeout = min(timeout, sharedCallTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout*time.Duration(len(calls))+graceTime)
	defer cancel()

	var batch pgx.Batch
	batch.Queue(`select set_config('statement_timeout', $1::text, true), set_config('redrive.side_effects', $2::text, true)`,
		strconv.FormatInt(max(timeout.Milliseconds(), 1), 10), f.route.SideEffects)
	returned, calling := 0, false
	for _, call := range calls {
		batch.Queue(f.statement, call.json(), strconv.FormatInt(call.Event, 10)).Exec(func(pgconn.CommandTag) error {
			returned++
			return nil
		})
	}
	// Deferred checks belong to the function's time, not to that of the source's lock.
	batch.Queue(`set constraints all immediate`)
	batch.Queue(`select set_config('statement_timeout', '0', true)`)

	err := postgres.InTx(ctx, f.pool, func(tx pgx.Tx) error {
		calling = true
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		calling = false
		return record(ctx, tx)
	})
	if returned == len(calls) {
		returned = -1
	}
	return f.classify(err, calling, returned)
}

func (f *Function) classify(err error, calling bool, index int) error {
	refusal := &SQLError{Verdict: Failed, Index: index}
	pgErr, fromServer := errors.AsType[*pgconn.PgError](err)
	raised := fromServer && pgErr.SeverityUnlocalized == "ERROR"
	switch {
	case calling && (errors.Is(err, context.DeadlineExceeded) || fromServer && pgErr.Code == queryCanceled):
		refusal.Cause = "The function did not finish within " + config.FormatDuration(f.route.Timeout)
	case calling && !raised:
		refusal.Cause, refusal.Disconnected = "The database connection was lost during the call", true
	case calling, raised && !postgres.Unavailable(err):
		// The error's detail quotes rows, and is left out.
		words := strings.TrimSpace(pgErr.Message+"\n"+pgErr.Hint) + "\n" + pgErr.Where
		refusal.Cause, refusal.Label, refusal.Output = "SQL error "+pgErr.Code, pgErr.ConstraintName, []byte(strings.TrimSpace(words))
	default:
		return err
	}
	return refusal
}
