package audit

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"redrive/internal/fault"
	"redrive/internal/postgres"
	"redrive/internal/vault"
)

// Head names the end of the chain at some moment. Kept elsewhere, it later proves that nothing up
// to it was cut or rewritten. An empty trail's head is the zero value.
type Head struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
}

func (h Head) String() string { return fmt.Sprintf("%d:%s", h.Seq, h.Hash) }

// ParseHead reads the form SEQ:HASH.
func ParseHead(text string) (Head, error) {
	number, hash, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), ":")
	seq, err := strconv.ParseInt(number, 10, 64)
	sum, hashErr := hex.DecodeString(hash)
	empty := seq == 0 && len(sum) == 0
	if err != nil || hashErr != nil || !empty && (seq < 1 || len(sum) != sha256.Size) {
		return Head{}, fault.New(fault.Invalid, "A head is a record's number, a colon and 64 hexadecimal digits, as verification prints it.")
	}
	return Head{Seq: seq, Hash: hash}, nil
}

// Head is the chain's present end, unverified.
func (t *Trail) Head(ctx context.Context, db postgres.Querier) (Head, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var head Head
	err := db.QueryRow(ctx, `SELECT seq, encode(hash, 'hex') FROM redrive.audit ORDER BY seq DESC LIMIT 1`).Scan(&head.Seq, &head.Hash)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return Head{}, fmt.Errorf("read the audit trail's head: %w", err)
	}
	return head, nil
}

// Problem is the first place where the trail is not what was written.
type Problem struct {
	Seq     int64  `json:"seq"`
	Message string `json:"message"` // a whole sentence
}

func (p *Problem) Error() string { return p.Message }

func problem(seq int64, what string) *Problem {
	return &Problem{Seq: seq, Message: fmt.Sprintf("Record %d %s.", seq, what)}
}

// Verify checks every record, in constant memory, and returns the last good one. The trail must
// pass through each expected head and the last checkpoint. A broken trail gives a *Problem.
// Verify writes nothing.
func (t *Trail) Verify(ctx context.Context, db postgres.Querier, expected ...Head) (Head, error) {
	known, err := t.readCheckpoint(ctx, db)
	if err != nil {
		return Head{}, err
	}
	return t.walk(ctx, db, Head{}, math.MaxInt64, append(slices.Clone(expected), known.Head))
}

// walker follows the chain from a head that is taken on trust.
type walker struct {
	trail      *Trail
	db         postgres.Querier
	expected   []Head
	seq        int64
	hash       []byte
	generation int32
	signer     *signer
}

// walk verifies the records after from, and stops at the first chunk that reaches the Seq enough.
func (t *Trail) walk(ctx context.Context, db postgres.Querier, from Head, enough int64, expected []Head) (Head, error) {
	hash, err := hex.DecodeString(from.Hash)
	if err != nil {
		return Head{}, err
	}
	w := walker{trail: t, db: db, expected: expected, seq: from.Seq, hash: hash}
	var rows []row
	for more := true; more && w.seq < enough; more = len(rows) == chunk {
		if rows, err = w.read(ctx, rows[:0]); err == nil {
			err = w.follow(ctx, rows)
		}
		if err != nil {
			return w.head(), err
		}
	}
	for _, head := range expected {
		if head.Seq > w.seq {
			return w.head(), problem(w.seq+1, fmt.Sprintf("is missing: the trail was cut, for it once reached record %d", head.Seq))
		}
	}
	return w.head(), nil
}

func (w *walker) head() Head { return Head{Seq: w.seq, Hash: hex.EncodeToString(w.hash)} }

// read starts at the last good record, not after it, so that a second record with its number is seen.
func (w *walker) read(ctx context.Context, into []row) ([]row, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	first := w.seq
	if first == 0 {
		first = math.MinInt64
	}
	rows, _ := w.db.Query(ctx, `SELECT `+columns+` FROM redrive.audit a WHERE seq >= $1::bigint ORDER BY seq LIMIT $2::int`, first, chunk)
	var next row
	_, err := pgx.ForEachRow(rows, next.fields(), func() error {
		into = append(into, next)
		return nil
	})
	if _, malformed := errors.AsType[pgx.ScanArgError](err); malformed {
		return nil, problem(next.Seq, "was altered")
	}
	if err != nil {
		return nil, fmt.Errorf("read the audit trail: %w", err)
	}
	return into, nil
}

func (w *walker) follow(ctx context.Context, rows []row) error {
	if w.seq != 0 {
		if len(rows) == 0 || rows[0].Seq != w.seq || !hmac.Equal(rows[0].hash, w.hash) {
			return problem(w.seq, "was removed or replaced after it had been verified")
		}
		w.generation, rows = rows[0].generation, rows[1:]
	}
	for i := range rows {
		if err := w.step(ctx, &rows[i]); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) step(ctx context.Context, r *row) (err error) {
	switch {
	case r.Seq <= w.seq:
		return problem(r.Seq, "was inserted")
	case r.Seq > w.seq+1:
		return problem(w.seq+1, "is missing")
	case r.generation < w.generation:
		return problem(r.Seq, "was written with a retired key")
	}
	if w.signer == nil || w.signer.generation != r.generation {
		w.signer, err = w.trail.signer(ctx, w.db, r.generation)
		if errors.Is(err, vault.ErrUnknownGeneration) {
			return problem(r.Seq, "names a key that does not exist")
		} else if err != nil {
			return err
		}
	}
	if !hmac.Equal(w.signer.link(w.hash, r), r.hash) {
		return problem(r.Seq, "was altered, inserted or moved")
	}
	for _, head := range w.expected {
		if head.Seq == r.Seq && head.Hash != hex.EncodeToString(r.hash) {
			return problem(r.Seq, "is not the expected one: the trail was cut or rewritten at or before it")
		}
	}
	w.seq, w.hash, w.generation = r.Seq, r.hash, r.generation
	return nil
}
