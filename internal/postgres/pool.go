// Package postgres opens the database, migrates it, and can run a private server.
package postgres

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

const connectTimeout = 5 * time.Second

// Durable is an expression for a select list. It makes the transaction's commit wait for the
// flush when the default would not, and leaves stronger settings such as remote_apply alone.
const Durable = `CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`

// A process that freezes inside a transaction must not hold its locks for long.
const (
	begin    = `BEGIN ISOLATION LEVEL READ COMMITTED`
	settings = `SELECT set_config('idle_in_transaction_session_timeout', '20s', true), ` + Durable
)

// Querier is a pool or a transaction.
type Querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Tx is a connection inside a transaction.
type Tx interface {
	Querier
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
}

// Open returns a pool that connects on first use, and reads times as UTC. The URL's pool_max_conns overrides maxConns.
// A statement whose context has no deadline gets a minute.
func Open(ctx context.Context, url string, maxConns int32) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(strings.TrimSpace(url))
	if err != nil {
		// The parser's message can quote the password.
		return nil, errors.New("the database URL is not valid; it should look like postgres://user:password@host:5432/database")
	}
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = maxConns
	}
	config.MaxConnIdleTime = 5 * time.Minute
	config.MaxConnLifetimeJitter = 10 * time.Minute
	config.PingTimeout = time.Second
	config.AfterConnect = readTimesAsUTC

	conn := config.ConnConfig
	conn.Tracer = deadlines{}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	conn.DialFunc = (&net.Dialer{
		Timeout:         conn.ConnectTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
	}).DialContext
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "redrive"
	}
	return pgxpool.NewWithConfig(ctx, config)
}

func readTimesAsUTC(_ context.Context, conn *pgx.Conn) error {
	conn.TypeMap().RegisterType(&pgtype.Type{
		Name: "timestamptz", OID: pgtype.TimestamptzOID, Codec: &pgtype.TimestamptzCodec{ScanLocation: time.UTC},
	})
	return nil
}

// InTx runs work in a durable READ COMMITTED transaction, whatever the database's defaults,
// and commits unless work returns an error.
func InTx(ctx context.Context, pool *pgxpool.Pool, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{BeginQuery: begin + "; " + settings}, work)
}

// InPipelinedTx is InTx without round trips of its own, for work that counts them. The batch that
// work is given begins the transaction when it is sent, and work ends it by sending COMMIT.
func InPipelinedTx(ctx context.Context, pool *pgxpool.Pool, work func(Tx, *pgx.Batch) error) error {
	return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var first pgx.Batch
		first.Queue(begin)
		first.Queue(settings)
		err := work(conn, &first)
		if err != nil {
			// If this fails too, the pool closes the connection, to the same effect.
			_, _ = conn.Exec(ctx, `ROLLBACK`)
		}
		return err
	})
}

// Unavailable reports whether err means that the database is down, too slow, read-only, or out
// of disk or connections, so that the same request may succeed later.
func Unavailable(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return unavailableState(refusal.Code)
	}
	_, network := errors.AsType[net.Error](err) // includes context.DeadlineExceeded
	return network || pgconn.Timeout(err) || errors.Is(err, pgconn.ErrConnClosed) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func unavailableState(code string) bool {
	for _, prefix := range []string{
		"08",    // connection exception
		"53",    // insufficient resources
		"57",    // operator intervention, statement timeout
		"58",    // system error
		"25006", // read-only: a standby, or a managed server whose disk is full
		"25P03", // idle in transaction for too long
		"55P03", // lock timeout
	} {
		if strings.HasPrefix(code, prefix) {
			return true
		}
	}
	return false
}

// Text makes a user's text storable: NUL and invalid UTF-8 become U+FFFD.
func Text(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}
