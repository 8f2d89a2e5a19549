package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/postgres"
	"redrive/internal/vault"
)

const (
	queryTimeout = 30 * time.Second
	chainLock    = 0x7265647269766503 // "redrive", 3
	maxNameBytes = 512                // three names share one index entry, which PostgreSQL limits to 2,704 bytes
)

// Trail appends to the chain, reads it and verifies it.
type Trail struct{ vault *vault.Vault }

// New returns the trail of the database whose keyring v holds.
func New(v *vault.Vault) *Trail { return &Trail{vault: v} }

// Append adds records in the caller's READ COMMITTED transaction, and sets their Seq and At.
// The chain's lock is held until that ends, so it must be the last lock the transaction takes.
func (t *Trail) Append(ctx context.Context, tx postgres.Tx, records ...*Record) error {
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if err := t.append(ctx, tx, records); err != nil {
		return fmt.Errorf("append to the audit trail: %w", err)
	}
	return nil
}

// Log appends in a transaction of its own, for what changes nothing else, such as a denial.
func (t *Trail) Log(ctx context.Context, pool *pgxpool.Pool, records ...*Record) error {
	// A client that hangs up must not escape the record.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	return postgres.InTx(ctx, pool, func(tx pgx.Tx) error { return t.Append(ctx, tx, records...) })
}

func (t *Trail) append(ctx context.Context, tx postgres.Tx, records []*Record) error {
	last, err := lockChain(ctx, tx)
	if err != nil {
		return err
	}
	signer, err := t.signer(ctx, tx, max(last.generation, int32(t.vault.Generation())))
	if err != nil {
		return err
	}
	// Rows are hashed as they are sent, while the database stores the earlier ones.
	current := row{generation: signer.generation, hash: last.hash}
	fields := current.fields()
	_, err = tx.CopyFrom(ctx, pgx.Identifier{"redrive", "audit"}, columnNames,
		pgx.CopyFromSlice(len(records), func(i int) (_ []any, err error) {
			records[i].Seq, records[i].At = last.Seq+1+int64(i), last.At
			current.Record = *records[i]
			current.makeStorable()
			current.detail, err = encodeDetail(current.Detail)
			current.hash = signer.link(current.hash, &current)
			return fields, err
		}))
	return err
}

// lockChain returns the last record, with At moved up to the present.
func lockChain(ctx context.Context, tx postgres.Tx) (last row, err error) {
	// Two statements: the second needs a snapshot taken after the wait for the lock.
	var batch pgx.Batch
	batch.Queue(`SELECT pg_advisory_xact_lock($1::bigint)`, int64(chainLock))
	batch.Queue(`
		SELECT coalesce(seq, 0), greatest(at, clock_timestamp()), coalesce(generation, 0), hash
		FROM (SELECT) always
		LEFT JOIN (SELECT seq, at, generation, hash FROM redrive.audit ORDER BY seq DESC LIMIT 1) last ON true`,
	).QueryRow(func(found pgx.Row) error { return found.Scan(&last.Seq, &last.At, &last.generation, &last.hash) })
	err = tx.SendBatch(ctx, &batch).Close()
	return last, err
}

// makeStorable ensures that no text, however odd, can make an append fail.
func (r *Record) makeStorable() {
	for _, text := range r.texts() {
		*text = postgres.Text(*text)
	}
	r.Actor.Name, r.Source, r.Action = clip(r.Actor.Name), clip(r.Source), Action(clip(string(r.Action)))
}

func clip(name string) string {
	if len(name) <= maxNameBytes {
		return name
	}
	return strings.ToValidUTF8(name[:maxNameBytes], "")
}

var noDetail = []byte("{}")

func encodeDetail(detail map[string]string) ([]byte, error) {
	if len(detail) == 0 {
		return noDetail, nil
	}
	storable := make(map[string]string, len(detail))
	for key, value := range detail {
		storable[postgres.Text(key)] = postgres.Text(value)
	}
	return json.Marshal(storable)
}
