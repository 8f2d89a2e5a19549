package review

import (
	"context"
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/postgres"
)

// NoteEvent adds a note to an event's timeline.
func (s *Service) NoteEvent(ctx context.Context, p *access.Principal, id int64, req NoteRequest) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	record, err := s.authoriseEvent(ctx, p, id, audit.Record{Action: AuditNote}, config.EventsNote)
	if err != nil {
		return err
	}
	return s.note(ctx, &record, 0, req.Text)
}

// NoteCause adds a note to a cause.
func (s *Service) NoteCause(ctx context.Context, p *access.Principal, cause int64, req NoteRequest) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	record, err := s.authoriseCause(ctx, p, cause, AuditNote, config.EventsNote)
	if err != nil {
		return err
	}
	return s.note(ctx, &record, cause, req.Text)
}

func (s *Service) note(ctx context.Context, record *audit.Record, cause int64, typed string) error {
	text, err := s.typedText("note", typed, MaxNote)
	if err != nil {
		return err
	}
	if text == "" {
		return fault.New(fault.Invalid, "The note is empty.")
	}
	return s.storeNote(ctx, record, cause, text, "")
}

func (s *Service) storeNote(ctx context.Context, record *audit.Record, cause int64, text, ticket string) error {
	return postgres.InTx(ctx, s.pool, func(tx pgx.Tx) error {
		// The note's foreign key would take this lock anyway, but after the trail's.
		if _, err := tx.Exec(ctx, `SELECT FROM redrive.events WHERE id = $1::bigint FOR KEY SHARE`, record.Event); err != nil {
			return err
		}
		if err := s.trail.Append(ctx, tx, record); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `
			INSERT INTO redrive.notes (seq, at, event, cause, escalation, waiting, author, body, ticket)
			VALUES ($1::bigint, $2::timestamptz, nullif($3::bigint, 0), nullif($4::bigint, 0), $5::boolean, $5::boolean, $6::text, $7::text, $8::text)`,
			record.Seq, record.At, record.Event, cause, record.Action == AuditEscalate, postgres.Text(record.Actor.Name), text, ticket)
		return err
	})
}

// Escalate records that a customer is waiting for an event. Until the event
// is done or dismissed, that lifts whichever cause it has in the review queue.
func (s *Service) Escalate(ctx context.Context, p *access.Principal, id int64, req EscalateRequest) (Escalated, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	record, err := s.authoriseEvent(ctx, p, id, audit.Record{Action: AuditEscalate}, config.EventsNote)
	if err != nil {
		return Escalated{}, err
	}
	text, err := s.typedText("note", req.Text, MaxNote)
	if err != nil {
		return Escalated{}, err
	}
	ticket, err := s.ticketLink(req.Ticket)
	if err != nil {
		return Escalated{}, err
	}
	if err := s.storeNote(ctx, &record, 0, text, ticket); err != nil {
		return Escalated{}, err
	}
	return Escalated{Seq: record.Seq, Owner: s.owner(record.Source, record.Route)}, nil
}

// ticketLink checks a link that pages will offer, and scrubs its query. Scrubbing
// any other part would break the link, so one that needs it is refused instead.
func (s *Service) ticketLink(typed string) (string, error) {
	text, err := boundedText("ticket link", typed, MaxTicket)
	if err != nil || text == "" {
		return "", err
	}
	link, err := url.Parse(text)
	if err != nil || link.Scheme != "http" && link.Scheme != "https" || link.Hostname() == "" {
		return "", fault.New(fault.Invalid, "The ticket link must be a whole address that starts with https:// or http://.")
	}
	page := url.URL{Scheme: link.Scheme, Host: link.Host, Path: link.Path}
	if strings.Contains(text, "@") || strings.Contains(text, "%40") || s.cfg.Scrubber.Text(page.String()) != page.String() {
		return "", fault.New(fault.Invalid, "The ticket link must not hold credentials or an email address: every viewer will see it.")
	}
	// One by one, so that a token does not take the ticket's number with it.
	parameters := strings.Split(link.RawQuery, "&")
	for i, parameter := range parameters {
		parameters[i] = s.cfg.Scrubber.Text(parameter)
	}
	link.RawQuery, link.Fragment = strings.Join(parameters, "&"), s.cfg.Scrubber.Text(link.Fragment)
	return link.String(), nil
}

// TriageCause sets a cause's assignee, its status or both.
func (s *Service) TriageCause(ctx context.Context, p *access.Principal, cause int64, req TriageRequest) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	record, err := s.authoriseCause(ctx, p, cause, AuditTriage, config.EventsTriage)
	if err != nil {
		return err
	}
	if req.Assignee == nil && req.Status == nil {
		return fault.New(fault.Invalid, "Give an assignee, a status or both.")
	}
	var assignee, status *string
	if req.Assignee != nil {
		name, err := boundedText("assignee", *req.Assignee, MaxAssignee)
		if err != nil {
			return err
		}
		name = s.colleague(name)
		assignee, record.Detail["assignee"] = &name, name
	}
	if req.Status != nil {
		word := strings.ToLower(strings.TrimSpace(string(*req.Status)))
		if to := CauseStatus(word); to != CauseOpen && to != CauseInvestigating && to != CauseResolved {
			return fault.New(fault.Invalid, "The status must be open, investigating or resolved.")
		}
		status, record.Detail["status"] = &word, word
	}
	return postgres.InTx(ctx, s.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			INSERT INTO redrive.triage AS t (cause, assignee, status, resolved_at)
			VALUES ($1::bigint, coalesce($2::text, ''), coalesce($3::text, 'open'), CASE WHEN $3::text = 'resolved' THEN now() END)
			ON CONFLICT (cause) DO UPDATE SET
				assignee = coalesce($2::text, t.assignee),
				status = coalesce($3::text, t.status),
				resolved_at = CASE WHEN $3::text IS NULL THEN t.resolved_at ELSE excluded.resolved_at END`, cause, assignee, status)
		if err != nil {
			return fmt.Errorf("triage a cause: %w", err)
		}
		return s.trail.Append(ctx, tx, &record)
	})
}

// colleague scrubs the name of a member of staff, unless it is just an email address, as such names often are.
func (s *Service) colleague(name string) string {
	if address, err := mail.ParseAddress(name); err == nil && address.Address == name {
		return name
	}
	return s.cfg.Scrubber.Text(name)
}

// authoriseCause checks an action on a cause, and returns its allowed record.
func (s *Service) authoriseCause(ctx context.Context, p *access.Principal, cause int64, action audit.Action, perm config.Permission) (audit.Record, error) {
	record := audit.Record{Actor: p.Actor, Action: action, Allowed: true, Detail: map[string]string{"cause": strconv.FormatInt(cause, 10)}}
	err := s.pool.QueryRow(ctx, `SELECT source, route FROM redrive.causes WHERE id = $1::bigint`, cause).Scan(&record.Source, &record.Route)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return record, fmt.Errorf("identify a cause: %w", err)
	}
	return record, s.permit(ctx, p, perm, record, errNoCause)
}
