package audit

import (
	"context"
	"crypto/hmac"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/postgres"
	"redrive/internal/vault"
)

const (
	// statusBudget is about how many new records Status verifies while someone waits.
	statusBudget = chunk - 1
	fullEvery    = 24 * time.Hour
)

// Status says what has been verified, and when. Records up to FullThrough were last read at
// FullAt; each later one up to Head was read once, some time before CheckedAt. An edit to a record
// after it was read shows only at the next full verification.
type Status struct {
	Problem     *Problem  `json:"problem"` // nil if none is known; it stays until a full verification passes
	Head        Head      `json:"head"`
	CheckedAt   time.Time `json:"checked_at"`
	FullAt      time.Time `json:"full_at,omitzero"` // zero if there has been no full verification
	FullThrough int64     `json:"full_through"`
	Unchecked   int64     `json:"unchecked"` // records after Head
}

// Status verifies a bounded number of the records added since the last check. It is cheap enough
// for every view of a page.
func (t *Trail) Status(ctx context.Context, pool *pgxpool.Pool) (Status, error) {
	known, err := t.readCheckpoint(ctx, pool)
	if err != nil {
		return Status{}, err
	}
	head, err := t.walk(ctx, pool, known.Head, known.Head.Seq+statusBudget, nil)
	return t.record(ctx, pool, head, err, false)
}

// VerifyFully reads every record, and keeps the result for Status.
func (t *Trail) VerifyFully(ctx context.Context, pool *pgxpool.Pool) (Status, error) {
	head, err := t.Verify(ctx, pool)
	return t.record(ctx, pool, head, err, true)
}

// Attest brings the status up to date, in full if that was last done a day ago, and publishes the
// head in the log, where it can be kept out of the database's reach.
func (t *Trail) Attest(ctx context.Context, pool *pgxpool.Pool, log *slog.Logger) error {
	status, err := t.Status(ctx, pool)
	if err == nil && status.CheckedAt.Sub(status.FullAt) > fullEvery {
		status, err = t.VerifyFully(ctx, pool)
	}
	for err == nil && status.Problem == nil && status.Unchecked > statusBudget {
		status, err = t.Status(ctx, pool)
	}
	switch {
	case err != nil:
		return err
	case status.Problem != nil:
		log.ErrorContext(ctx, "the audit trail fails verification", "seq", status.Problem.Seq, "problem", status.Problem.Message)
	default:
		log.InfoContext(ctx, "audit head", "head", status.Head.String())
	}
	return nil
}

// record merges a walk's result into the checkpoint, which other processes update too.
func (t *Trail) record(ctx context.Context, pool *pgxpool.Pool, head Head, result error, full bool) (status Status, err error) {
	found, broken := errors.AsType[*Problem](result)
	if result != nil && !broken {
		return Status{}, result
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = postgres.InTx(ctx, pool, func(tx pgx.Tx) error {
		var now time.Time
		var last int64
		err := tx.QueryRow(ctx, `SELECT now(), (SELECT coalesce(max(seq), 0) FROM redrive.audit)
			FROM (SELECT count(*) FROM (SELECT FROM redrive.audit_checkpoint FOR UPDATE) locked) always`).Scan(&now, &last)
		if err != nil {
			return err
		}
		if status, err = t.readCheckpoint(ctx, tx); err != nil {
			return err
		}
		if full {
			status.FullAt, status.FullThrough = now, head.Seq
		}
		if full || status.Problem == nil {
			status.Problem = found
		}
		if head.Seq > status.Head.Seq {
			status.Head = head
		}
		status.CheckedAt, status.Unchecked = now, max(0, last-status.Head.Seq)
		return t.writeCheckpoint(ctx, tx, status)
	})
	if err != nil {
		return Status{}, fmt.Errorf("record the audit trail's status: %w", err)
	}
	return status, nil
}

// readCheckpoint treats one that is missing or not ours as "never verified".
func (t *Trail) readCheckpoint(ctx context.Context, db postgres.Querier) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var (
		encoded, signature []byte
		generation         int32
		signer             *signer
		status             Status
	)
	err := db.QueryRow(ctx, `SELECT status, generation, signature FROM redrive.audit_checkpoint`).Scan(&encoded, &generation, &signature)
	if err == nil {
		signer, err = t.signer(ctx, db, generation)
	}
	switch {
	case errors.Is(err, pgx.ErrNoRows), errors.Is(err, vault.ErrUnknownGeneration):
		return Status{}, nil
	case err != nil:
		return Status{}, fmt.Errorf("read the audit trail's checkpoint: %w", err)
	case generation < int32(t.vault.Generation()) || !hmac.Equal(signer.checkpoint(encoded), signature):
		return Status{}, nil
	}
	err = json.Unmarshal(encoded, &status)
	return status, err
}

func (t *Trail) writeCheckpoint(ctx context.Context, tx pgx.Tx, status Status) error {
	encoded, err := json.Marshal(status)
	if err != nil {
		return err
	}
	signer, err := t.signer(ctx, tx, int32(t.vault.Generation()))
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `
		INSERT INTO redrive.audit_checkpoint (status, generation, signature) VALUES ($1::bytea, $2::int, $3::bytea)
		ON CONFLICT (only_row) DO UPDATE SET status = excluded.status, generation = excluded.generation, signature = excluded.signature`,
		encoded, signer.generation, signer.checkpoint(encoded))
	return err
}
