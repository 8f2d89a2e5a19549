package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
)

// AuditErasure is the action of an erasure's receipt. Each erased event has a record of its own.
const AuditErasure audit.Action = "erasure"

var errNoErasure = fault.New(fault.NotFound, "There is no such erasure. A preview that is not confirmed is removed after a while.")

// storedErasure is a row of redrive.erasures, with the present state of those of its events that still exist.
type storedErasure struct {
	Erasure
	creator audit.Actor
	sources []string
	now     time.Time
}

// PreviewErasure freezes the events that a lookup finds, and those that their handlers emitted.
// It is recorded as a lookup, without the term.
func (s *Service) PreviewErasure(ctx context.Context, p *access.Principal, req ErasureRequest) (Erasure, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	record := audit.Record{Actor: p.Actor, Action: audit.Lookup, Allowed: true, Detail: map[string]string{"for": "erasure"}}
	if err := s.authorise(ctx, p, config.PayloadErase, record); err != nil {
		return Erasure{}, err
	}
	value := strings.TrimSpace(req.Value)
	if value == "" || len(value) > maxTermLength {
		return Erasure{}, fault.New(fault.Invalid, "Give an email address or an id of at most %d bytes.", maxTermLength)
	}
	matching, args := s.selectLookup(p.Scope(config.PayloadErase), value)
	var id int64
	err := postgres.InTx(ctx, s.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, pinnedPlans); err != nil {
			return err
		}
		var found int
		err := tx.QueryRow(ctx, `
			WITH RECURSIVE family AS (
				SELECT event FROM (`+matching+`) matching
				UNION
				SELECT emitted.id FROM family CROSS JOIN LATERAL (
					SELECT id FROM redrive.events WHERE parent = family.event AND variant = 0 AND `+inScope+` OFFSET 0) emitted)
			INSERT INTO redrive.erasures (created_by, sources, events)
			SELECT @by::jsonb, coalesce(array_agg(DISTINCT e.source), '{}'), coalesce(array_agg(e.id), '{}')
			FROM (SELECT event FROM family LIMIT @most::int) chosen
			CROSS JOIN LATERAL (SELECT id, source FROM redrive.events WHERE id = chosen.event LIMIT 1) e
			RETURNING id, cardinality(events)`, merged(args, pgx.NamedArgs{"by": p.Actor, "most": MaxErasureEvents + 1})).Scan(&id, &found)
		if err != nil {
			return fmt.Errorf("freeze an erasure: %w", err)
		}
		if found > MaxErasureEvents {
			return fault.New(fault.Invalid, "That value names more than %s events, which is more than one erasure can cover.", Number(MaxErasureEvents))
		}
		record.Detail["erasure"], record.Detail["matches"] = strconv.FormatInt(id, 10), strconv.Itoa(found)
		return s.trail.Append(ctx, tx, &record)
	})
	if err != nil {
		return Erasure{}, err
	}
	return s.Erasure(ctx, p, id)
}

// Erasure returns a preview, or a receipt once it has been carried out.
func (s *Service) Erasure(ctx context.Context, p *access.Principal, id int64) (Erasure, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	e, err := s.visibleErasure(ctx, p, id)
	if err != nil {
		return Erasure{}, err
	}
	e.Events = e.Events[:min(len(e.Events), MaxLimit)]
	return e.Erasure, nil
}

func (s *Service) visibleErasure(ctx context.Context, p *access.Principal, id int64) (*storedErasure, error) {
	if _, err := scopeOf(p, config.PayloadErase); err != nil {
		return nil, err
	}
	var e storedErasure
	var events []int64
	err := s.pool.QueryRow(ctx, `SELECT id, created_at, created_by, sources, events, receipt, now() FROM redrive.erasures WHERE id = $1::bigint`, id).
		Scan(&e.ID, &e.CreatedAt, &e.creator, &e.sources, &events, &e.Receipt, &e.now)
	if errors.Is(err, pgx.ErrNoRows) || err == nil && !canAll(p, config.PayloadErase, e.sources) {
		return nil, errNoErasure
	}
	if err != nil {
		return nil, fmt.Errorf("read an erasure: %w", err)
	}
	rows, _ := s.pool.Query(ctx, `
		SELECT e.id, e.source, e.event_id, e.type, e.state, e.received_at, (SELECT true FROM redrive.payloads WHERE event = e.id) IS NOT NULL
		FROM unnest($1::bigint[]) AS frozen (id)
		CROSS JOIN LATERAL (SELECT * FROM redrive.event_states WHERE id = frozen.id LIMIT 1) e
		ORDER BY e.state IN ('done', 'dismissed'), e.id DESC`, events)
	if e.Events, err = pgx.CollectRows(rows, pgx.RowToStructByPos[ErasureEvent]); err != nil {
		return nil, fmt.Errorf("read an erasure's events: %w", err)
	}
	e.CreatedBy, e.Total = e.creator.Name, len(e.Events)
	e.Unresolved = len(where(e.Events, func(event ErasureEvent) bool { return unresolved(event.State) }))
	if e.Receipt == nil {
		e.ExpiresAt = new(e.CreatedAt.Add(PreviewLifetime))
	}
	return &e, nil
}

// Erase removes the payloads, diagnostics, notes and lookup entries of a previewed set. Identities stay, so that
// a redelivery brings nothing back. If it is interrupted, confirming again finishes the work.
func (s *Service) Erase(ctx context.Context, p *access.Principal, id int64, req ErasureConfirmation) (Erasure, error) {
	ctx, cancel := context.WithTimeout(ctx, freezeTimeout)
	defer cancel()
	reason, badReason := s.reason(req.Reason)
	attempt := audit.Record{Action: audit.Erase, Reason: reason, Detail: map[string]string{"erasure": strconv.FormatInt(id, 10)}}
	if err := s.authorise(ctx, p, config.PayloadErase, attempt); err != nil {
		return Erasure{}, err
	}
	e, err := s.visibleErasure(ctx, p, id)
	if err != nil {
		return Erasure{}, err
	}
	for _, event := range e.Events {
		if attempt.Source = event.Source; req.DismissUnresolved && unresolved(event.State) {
			if err := s.authorise(ctx, p, config.EventsTriage, attempt); err != nil {
				return Erasure{}, err
			}
		}
	}
	switch {
	case badReason != nil:
		return Erasure{}, badReason
	case e.Receipt != nil:
		return Erasure{}, errErased
	case e.now.After(*e.ExpiresAt):
		return Erasure{}, errStalePreview
	case e.Total == 0:
		return Erasure{}, fault.New(fault.Conflict, "No events were found, so there is nothing to erase.")
	}
	receipts := make([]ErasureReceipt, len(e.sources))
	for i, source := range e.sources {
		receipts[i].Reason = reason
		for events := range slices.Chunk(where(e.Events, func(event ErasureEvent) bool { return event.Source == source }), chunkSize) {
			if err := s.eraseEvents(ctx, p.Actor, events, req.DismissUnresolved, &receipts[i]); err != nil {
				return Erasure{}, err
			}
		}
	}
	if err := s.issueReceipt(ctx, p.Actor, e, receipts); err != nil {
		return Erasure{}, err
	}
	return s.Erasure(ctx, p, id)
}

var errErased = fault.New(fault.Conflict, "This erasure has already been carried out.")

// eraseEvents erases some events of one source, and counts them on that source's receipt.
func (s *Service) eraseEvents(ctx context.Context, by audit.Actor, events []ErasureEvent, dismiss bool, receipt *ErasureReceipt) error {
	source := events[0].Source
	var ids []int64
	var open []inbox.Target
	for _, event := range events {
		ids = append(ids, event.ID)
		if dismiss && unresolved(event.State) {
			open = append(open, inbox.Target{Event: event.ID})
		}
	}
	if len(open) > 0 {
		verdicts, err := s.inbox.Act(ctx, inbox.Command{Action: audit.Dismiss, Source: source, Targets: open, Actor: by, Reason: receipt.Reason})
		if err != nil {
			return err
		}
		receipt.Dismissed += len(where(verdicts, func(v inbox.Verdict) bool { return v.Refusal == "" }))
	}
	erased, err := s.inbox.Erase(ctx, inbox.Erasure{
		Source: source, Events: ids, Actor: by, Reason: receipt.Reason,
		Within: func(ctx context.Context, tx pgx.Tx, erased []int64) error {
			_, err := tx.Exec(ctx, `DELETE FROM redrive.notes WHERE event = ANY($1::bigint[])`, erased)
			return err
		},
	})
	receipt.Erased += len(erased)
	receipt.Kept += len(ids) - len(erased)
	return err
}

// issueReceipt records each source's figures in the trail, and stores their sum.
func (s *Service) issueReceipt(ctx context.Context, by audit.Actor, e *storedErasure, parts []ErasureReceipt) error {
	receipt := ErasureReceipt{By: postgres.Text(by.Name), Reason: parts[0].Reason}
	records := make([]*audit.Record, len(parts))
	for i, part := range parts {
		receipt.Erased, receipt.Dismissed, receipt.Kept = receipt.Erased+part.Erased, receipt.Dismissed+part.Dismissed, receipt.Kept+part.Kept
		records[i] = &audit.Record{Actor: by, Action: AuditErasure, Allowed: true, Source: e.sources[i], Reason: part.Reason, Detail: map[string]string{
			"erasure": strconv.FormatInt(e.ID, 10),
			"erased":  strconv.Itoa(part.Erased), "dismissed": strconv.Itoa(part.Dismissed), "kept": strconv.Itoa(part.Kept),
		}}
	}
	return postgres.InTx(ctx, s.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, `SELECT FROM redrive.erasures WHERE id = $1::bigint AND receipt IS NULL FOR UPDATE`, e.ID)
		if err != nil || tag.RowsAffected() == 0 {
			return cmp.Or[error](err, errErased)
		}
		if err := s.trail.Append(ctx, tx, records...); err != nil {
			return err
		}
		receipt.Seq, receipt.At = records[0].Seq, records[0].At
		_, err = tx.Exec(ctx, `UPDATE redrive.erasures SET receipt = $2::jsonb WHERE id = $1::bigint`, e.ID, receipt)
		return err
	})
}
