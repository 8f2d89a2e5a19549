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
	// What has been done so far, by any confirmation.
	erased, dismissed map[int64]bool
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
	// This follows every event of an address, for one with more than the limit is refused anyway.
	matching, args := customerSQL(MaxErasureEvents), s.customerArgs(p.Scope(config.PayloadErase), value)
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
	var events, erased, dismissed []int64
	err := s.pool.QueryRow(ctx, `SELECT id, created_at, created_by, sources, events, erased, dismissed, receipt, now() FROM redrive.erasures WHERE id = $1::bigint`, id).
		Scan(&e.ID, &e.CreatedAt, &e.creator, &e.sources, &events, &erased, &dismissed, &e.Receipt, &e.now)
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
	e.erased, e.dismissed = setOf(erased), setOf(dismissed)
	// One that has begun does not expire: what it has erased can no longer be looked up for another.
	if e.Receipt == nil && len(erased)+len(dismissed) == 0 {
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
	case e.ExpiresAt != nil && e.now.After(*e.ExpiresAt):
		return Erasure{}, errStalePreview
	case e.Total == 0:
		return Erasure{}, fault.New(fault.Conflict, "No events were found, so there is nothing to erase.")
	}
	for _, source := range e.sources {
		left := where(e.Events, func(event ErasureEvent) bool { return event.Source == source && !e.erased[event.ID] })
		for events := range slices.Chunk(left, chunkSize) {
			order := inbox.Erasure{Source: source, Actor: p.Actor, Reason: reason}
			if err := s.eraseEvents(ctx, id, order, events, req.DismissUnresolved); err != nil {
				return Erasure{}, err
			}
		}
	}
	if e, err = s.visibleErasure(ctx, p, id); err != nil {
		return Erasure{}, err
	}
	if err := s.issueReceipt(ctx, p.Actor, e, reason); err != nil {
		return Erasure{}, err
	}
	return s.Erasure(ctx, p, id)
}

var errErased = fault.New(fault.Conflict, "This erasure has already been carried out.")

// eraseEvents erases some events of one source. Each step notes what it did in its own transaction.
func (s *Service) eraseEvents(ctx context.Context, id int64, order inbox.Erasure, events []ErasureEvent, dismiss bool) error {
	var open []inbox.Target
	for _, event := range events {
		order.Events = append(order.Events, event.ID)
		if dismiss && unresolved(event.State) {
			open = append(open, inbox.Target{Event: event.ID})
		}
	}
	if len(open) > 0 {
		_, err := s.inbox.Act(ctx, inbox.Command{
			Action: audit.Dismiss, Source: order.Source, Targets: open, Actor: order.Actor, Reason: order.Reason,
			Within: func(ctx context.Context, tx postgres.Tx, verdicts []inbox.Verdict) error {
				var dismissed []int64
				for _, verdict := range where(verdicts, func(v inbox.Verdict) bool { return v.Refusal == "" }) {
					dismissed = append(dismissed, verdict.Event)
				}
				return noteProgress(ctx, tx, id, nil, dismissed)
			},
		})
		if err != nil {
			return err
		}
	}
	order.Within = func(ctx context.Context, tx postgres.Tx, erased []int64) error {
		if _, err := tx.Exec(ctx, `DELETE FROM redrive.notes WHERE event = ANY($1::bigint[])`, erased); err != nil {
			return err
		}
		return noteProgress(ctx, tx, id, erased, nil)
	}
	_, err := s.inbox.Erase(ctx, order)
	return err
}

// noteProgress may hold the trail's lock already, so it does not wait for another confirmation of the same erasure.
func noteProgress(ctx context.Context, tx postgres.Tx, id int64, erased, dismissed []int64) error {
	tag, err := tx.Exec(ctx, `
		UPDATE redrive.erasures SET erased = erased || $2::bigint[], dismissed = dismissed || $3::bigint[]
		WHERE id = (SELECT id FROM redrive.erasures WHERE id = $1::bigint AND receipt IS NULL FOR UPDATE SKIP LOCKED)`, id, erased, dismissed)
	if err == nil && tag.RowsAffected() == 0 {
		return fault.New(fault.Conflict, "This erasure is being carried out by another request.")
	}
	return err
}

func setOf(ids []int64) map[int64]bool {
	set := make(map[int64]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// figures counts what has become of one source's events.
func (e *storedErasure) figures(source string) (part ErasureReceipt) {
	for _, event := range e.Events {
		switch {
		case event.Source != source:
		case !e.erased[event.ID]:
			part.Kept++
		case e.dismissed[event.ID]:
			part.Erased, part.Dismissed = part.Erased+1, part.Dismissed+1
		default:
			part.Erased++
		}
	}
	return part
}

// issueReceipt records each source's figures in the trail, and stores their sum.
func (s *Service) issueReceipt(ctx context.Context, by audit.Actor, e *storedErasure, reason string) error {
	receipt := ErasureReceipt{By: postgres.Text(by.Name), Reason: reason}
	records := make([]*audit.Record, len(e.sources))
	for i, source := range e.sources {
		part := e.figures(source)
		receipt.Erased, receipt.Dismissed, receipt.Kept = receipt.Erased+part.Erased, receipt.Dismissed+part.Dismissed, receipt.Kept+part.Kept
		records[i] = &audit.Record{Actor: by, Action: AuditErasure, Allowed: true, Source: source, Reason: reason, Detail: map[string]string{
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
