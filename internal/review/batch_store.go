package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/postgres"
)

var (
	errNoBatch = fault.New(fault.NotFound, "There is no such batch. A preview that is not started is removed after a while.")
	// errBatchMoved rolls back a feeder's work when someone else has got to the batch first.
	errBatchMoved = errors.New("the batch has changed meanwhile")
)

// storedBatch is a row of redrive.batches.
type storedBatch struct {
	Batch
	version          int64
	routes           []batchRoute
	creator, starter audit.Actor
	credential       access.Credential
	startRecords     []int64
	skips            map[string]int
	pacing           pacing
	now              time.Time // by the database's clock, when the row was read
}

// batchRoute is where some of a batch's events would run, as the preview stated it.
type batchRoute struct {
	Source      string             `json:"source"`
	Name        string             `json:"name"`
	SideEffects config.SideEffects `json:"side_effects"`
	Effect      string             `json:"effect"`
	// Guessed is set when the events will be routed afresh and several routes could take them.
	Guessed bool `json:"guessed"`
}

const selectBatch = `
	SELECT id, version, action, state, description, include_unknown, sources, routes, risks, not_found,
		created_at, created_by, started_at, started_by, credential, start_records, reason, ended_at, halt, halt_reason,
		total, left_out, outstanding, held, succeeded, failed, skipped, skips, waits, pacing, clock_timestamp()
	FROM redrive.batches `

func scanBatch(row pgx.CollectableRow) (*storedBatch, error) {
	var b storedBatch
	return &b, row.Scan(&b.ID, &b.version, &b.Action, &b.State, (*[]Phrase)(&b.Description), &b.IncludeUnknown, &b.Sources, &b.routes, &b.Risks, &b.NotFound,
		&b.CreatedAt, &b.creator, &b.StartedAt, &b.starter, &b.credential, &b.startRecords, &b.Reason, &b.EndedAt, &b.Halt, &b.HaltReason,
		&b.Total, &b.LeftOut, &b.Outstanding, &b.Held, &b.Succeeded, &b.Failed, &b.Skipped, &b.skips, &b.WaitingFor, &b.pacing, &b.now)
}

func queryBatches(ctx context.Context, db postgres.Querier, where string, args ...any) ([]*storedBatch, error) {
	rows, _ := db.Query(ctx, selectBatch+where, args...)
	batches, err := pgx.CollectRows(rows, scanBatch)
	if err != nil {
		return nil, fmt.Errorf("read batches: %w", err)
	}
	return batches, nil
}

// rowLock is how a read of a batch locks it.
type rowLock string

const (
	noLock   rowLock = ""
	waitLock rowLock = " FOR UPDATE"
	// tryLock is for transactions that may already hold the trail's lock, and so must not wait for another.
	tryLock rowLock = " FOR UPDATE SKIP LOCKED"
)

// loadBatch returns nil if there is no such batch, or if tryLock finds it locked.
func loadBatch(ctx context.Context, db postgres.Querier, id int64, lock rowLock) (*storedBatch, error) {
	found, err := queryBatches(ctx, db, `WHERE id = $1::bigint`+string(lock), id)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// claim locks the batch and returns a fresh copy, provided that it is still as b saw it.
func (b *storedBatch) claim(ctx context.Context, tx postgres.Tx) (*storedBatch, error) {
	fresh, err := loadBatch(ctx, tx, b.ID, tryLock)
	if err == nil && (fresh == nil || fresh.version != b.version) {
		return nil, errBatchMoved
	}
	return fresh, err
}

// save writes a batch that the transaction has locked.
func (b *storedBatch) save(ctx context.Context, tx postgres.Tx) error {
	b.version++
	_, err := tx.Exec(ctx, `
		UPDATE redrive.batches SET version = $2::bigint, state = $3::text, include_unknown = $4::boolean, sources = $5::text[],
			routes = $6::jsonb, risks = $7::jsonb, not_found = $8::jsonb, started_at = $9::timestamptz, started_by = $10::jsonb,
			credential = $11::text, reason = $12::text, ended_at = $13::timestamptz, halt = $14::text, halt_reason = $15::text,
			total = $16::int, left_out = $17::int, outstanding = $18::int, held = $19::int, succeeded = $20::int, failed = $21::int,
			skipped = $22::int, skips = $23::jsonb, waits = $24::jsonb, pacing = $25::jsonb, start_records = $26::bigint[]
		WHERE id = $1::bigint`,
		b.ID, b.version, string(b.State), b.IncludeUnknown, b.Sources,
		b.routes, b.Risks, b.NotFound, b.StartedAt, b.starter,
		string(b.credential), b.Reason, b.EndedAt, string(b.Halt), b.HaltReason,
		b.Total, b.LeftOut, b.Outstanding, b.Held, b.Succeeded, b.Failed,
		b.Skipped, b.skips, b.WaitingFor, b.pacing, b.startRecords)
	if err != nil {
		return fmt.Errorf("save batch %d: %w", b.ID, err)
	}
	return nil
}

func (b *storedBatch) remaining() int {
	return b.Total - b.Outstanding - b.Succeeded - b.Failed - b.Skipped
}

func (b *storedBatch) expired() bool {
	return b.State == BatchPreview && b.now.After(b.CreatedAt.Add(PreviewLifetime))
}

// batchItem is a row of redrive.batch_items.
type batchItem struct {
	event          int64
	request        int64
	state          ItemState
	route, ordinal int32
	revision       int32
}

// itemMove takes an item to another state.
type itemMove struct {
	batchItem
	to  ItemState
	why string
}

// move writes the moves and brings the counts in line. The caller saves the batch.
func (b *storedBatch) move(ctx context.Context, tx postgres.Tx, moves []itemMove) error {
	if len(moves) == 0 {
		return nil
	}
	n := len(moves)
	from, to, whys := make([]string, n), make([]string, n), make([]string, n)
	routes, ordinals, requests := make([]int32, n), make([]int32, n), make([]int64, n)
	for i, m := range moves {
		from[i], to[i], whys[i] = string(m.state), string(m.to), m.why
		routes[i], ordinals[i], requests[i] = m.route, m.ordinal, m.request
		b.count(m.state, -1)
		b.count(m.to, 1)
		if m.to == ItemSkipped {
			b.skips[m.why]++
		}
	}
	// The statistics know nothing of a new batch, so the lateral probe spells out one index lookup for each item.
	tag, err := tx.Exec(ctx, `
		UPDATE redrive.batch_items i SET state = m.next::redrive.item_state, request = nullif(m.request, 0), why = m.why, moved_at = now()
		FROM unnest($2::text[], $3::int[], $4::int[], $5::text[], $6::bigint[], $7::text[]) AS m (state, route, ordinal, next, request, why)
		CROSS JOIN LATERAL (
			SELECT ctid FROM redrive.batch_items
			WHERE (batch, state, route, ordinal) = ($1::bigint, m.state::redrive.item_state, m.route, m.ordinal) LIMIT 1) found
		WHERE i.ctid = found.ctid`, b.ID, from, routes, ordinals, to, requests, whys)
	if err != nil {
		return fmt.Errorf("move items of batch %d: %w", b.ID, err)
	}
	if tag.RowsAffected() != int64(n) {
		return errBatchMoved
	}
	return nil
}

func (b *storedBatch) count(state ItemState, n int) {
	switch state {
	case ItemRequested:
		b.Outstanding += n
	case ItemHeld:
		b.Outstanding += n
		b.Held += n
	case ItemSucceeded:
		b.Succeeded += n
	case ItemFailed:
		b.Failed += n
	case ItemSkipped:
		b.Skipped += n
	case ItemWaiting, ItemLeftOut:
	}
}

// view is the batch as p may see it.
func (b *storedBatch) view(p *access.Principal) Batch {
	view := b.Batch
	view.CreatedBy, view.StartedBy = b.creator.Name, b.starter.Name
	view.Remaining = b.remaining()
	view.Rate, view.TryFirst = b.pacing.Rate, b.pacing.TrialEnd > 0
	if b.State == BatchPreview {
		view.ExpiresAt = new(b.CreatedAt.Add(PreviewLifetime))
	}
	if b.State == BatchRunning {
		view.Pace = b.pacing.paceAt(b.now)
	}
	if b.State != BatchRunning || view.WaitingFor == nil {
		view.WaitingFor = []string{}
	}
	if !sameActor(b.creator, p.Actor) || view.NotFound.Terms == nil {
		view.NotFound.Terms = []string{}
	}
	view.Skips = []BatchSkip{}
	for why, n := range b.skips {
		view.Skips = append(view.Skips, BatchSkip{Why: why, Count: n})
	}
	slices.SortFunc(view.Skips, func(x, y BatchSkip) int { return cmp.Or(y.Count-x.Count, cmp.Compare(x.Why, y.Why)) })
	if perm := actionPermissions[b.Action]; !canAll(p, perm, b.Sources) {
		view.MissingPermission = perm
	}
	view.CanStop = canAll(p, b.stopPermission(p), b.Sources)
	return view
}

// stopPermission lets whoever may pause a route also stop a batch that they could not have started.
func (b *storedBatch) stopPermission(p *access.Principal) config.Permission {
	if canAll(p, config.EventsTriage, b.Sources) {
		return config.EventsTriage
	}
	return actionPermissions[b.Action]
}

// visibleTo hides a batch from anyone who may not see all of it. An empty one is its creator's alone.
func (b *storedBatch) visibleTo(p *access.Principal) bool {
	if len(b.Sources) == 0 {
		return sameActor(b.creator, p.Actor)
	}
	return canAll(p, config.EventsView, b.Sources) || canAll(p, actionPermissions[b.Action], b.Sources)
}

func canAll(p *access.Principal, perm config.Permission, sources []string) bool {
	scope := p.Scope(perm)
	return !scope.Empty() && !slices.ContainsFunc(sources, func(source string) bool { return !scope.Has(source) })
}

func sameActor(a, b audit.Actor) bool { return a.Issuer == b.Issuer && a.Subject == b.Subject }
