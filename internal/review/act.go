package review

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
)

const writeTimeout = 15 * time.Second

// actionPermissions lists the actions on an event, with the permission that each needs.
var actionPermissions = map[audit.Action]config.Permission{
	audit.Replay:   config.EventsReplay,
	audit.Refetch:  config.EventsRefetch,
	audit.Dismiss:  config.EventsTriage,
	audit.Restore:  config.EventsTriage,
	audit.MarkDone: config.EventsTriage,
}

// Act replays, refetches, dismisses, restores or marks done one event.
func (s *Service) Act(ctx context.Context, p *access.Principal, id int64, action audit.Action, req ActionRequest) (ActionResult, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	perm, known := actionPermissions[action]
	if !known {
		return ActionResult{}, fault.New(fault.Invalid, "The action must be replay, refetch, dismiss, restore or mark_done.")
	}
	perms := []config.Permission{perm}
	if req.Force && action.RunsHandler() {
		perms = append(perms, config.EventsForce)
	}
	reason, badReason := s.reason(req.Reason)
	subject, err := s.authoriseEvent(ctx, p, id, audit.Record{Action: action, Reason: reason}, perms...)
	switch {
	case err != nil:
		return ActionResult{}, err
	case badReason != nil:
		return ActionResult{}, badReason
	case req.Force && !action.RunsHandler():
		return ActionResult{}, fault.New(fault.Invalid, "Only a replay or a refetch can be forced.")
	}
	verdicts, err := s.inbox.Act(ctx, inbox.Command{
		Action: action, Source: subject.Source, Force: req.Force, Actor: p.Actor, Reason: reason,
		Targets: []inbox.Target{{Event: id, Revision: req.Revision, Route: req.Route, SideEffects: req.SideEffects}},
	})
	if err != nil {
		return ActionResult{}, err
	}
	verdict := verdicts[0]
	if verdict.Refusal != "" {
		return ActionResult{}, s.refuse(ctx, subject, verdict.Refusal)
	}
	result := ActionResult{Event: id, Action: action, Seq: verdict.Seq}
	if route := verdict.Route; route != nil && action.RunsHandler() {
		result.Route, result.SideEffects, result.ExternalSideEffects = route.Name, route.SideEffects, route.SideEffects != config.None
	}
	return result, nil
}

// OutcomeRefused marks the record of a request that was permitted, but that the event's state ruled out.
const OutcomeRefused = "refused"

// refusalWords is the key under which such a record says why.
const refusalWords = "refusal"

// refuse records a request that came to nothing, so that whoever asked can still see why later.
func (s *Service) refuse(ctx context.Context, attempt audit.Record, why string) error {
	attempt.Allowed, attempt.Outcome, attempt.Detail = false, OutcomeRefused, map[string]string{refusalWords: why}
	if err := s.trail.Log(ctx, s.pool, &attempt); err != nil {
		return fmt.Errorf("record a refusal: %w", err)
	}
	return fault.New(fault.Conflict, "%s", why)
}

// Reveal returns an event's stored bytes, once that is in the trail.
func (s *Service) Reveal(ctx context.Context, p *access.Principal, id int64, typedReason string) (Revealed, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	reason, badReason := s.reason(typedReason)
	record, err := s.authoriseEvent(ctx, p, id, audit.Record{Action: audit.Reveal, Reason: reason}, config.PayloadReveal)
	if err != nil {
		return Revealed{}, err
	}
	if badReason != nil {
		return Revealed{}, badReason
	}
	message, err := s.inbox.Message(ctx, id)
	if errors.Is(err, inbox.ErrPayloadGone) {
		return Revealed{}, s.refuse(ctx, record, payloadGone)
	}
	if err != nil {
		return Revealed{}, err
	}
	if err := s.trail.Log(ctx, s.pool, &record); err != nil {
		return Revealed{}, err
	}
	return Revealed{EventID: record.EventID, ContentType: message.Header.Get("Content-Type"), Body: message.Body}, nil
}

// PauseRoute stops a route's work. It keeps receiving.
func (s *Service) PauseRoute(ctx context.Context, p *access.Principal, name, reason string) error {
	return s.setPaused(ctx, p, name, audit.Pause, reason)
}

// ResumeRoute lets a paused route work again.
func (s *Service) ResumeRoute(ctx context.Context, p *access.Principal, name, reason string) error {
	defer s.wakeBatches()
	return s.setPaused(ctx, p, name, audit.Resume, reason)
}

func (s *Service) setPaused(ctx context.Context, p *access.Principal, name string, action audit.Action, typedReason string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	reason, badReason := s.reason(typedReason)
	attempt := audit.Record{Action: action, Reason: reason}
	route := s.cfg.Route(name)
	if route != nil {
		attempt.Source, attempt.Route = route.Source.Name, route.Name
	}
	if err := s.permit(ctx, p, config.EventsTriage, attempt, fault.New(fault.NotFound, "There is no such route.")); err != nil {
		return err
	}
	if badReason != nil {
		return badReason
	}
	return s.inbox.SetPaused(ctx, route, action == audit.Pause, p.Actor, reason)
}

// authoriseEvent checks an action on an event. It returns attempt as an allowed record with the event's identities.
func (s *Service) authoriseEvent(ctx context.Context, p *access.Principal, id int64, attempt audit.Record, perms ...config.Permission) (audit.Record, error) {
	err := s.pool.QueryRow(ctx, `
		SELECT e.id, e.source, e.account, e.event_id, k.type, e.object_id, e.operation_key, k.route
		FROM redrive.events e JOIN redrive.kinds k ON k.id = e.kind WHERE e.id = $1::bigint`, id).Scan(
		&attempt.Event, &attempt.Source, &attempt.Account, &attempt.EventID, &attempt.Type, &attempt.ObjectID, &attempt.OperationKey, &attempt.Route)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return attempt, fmt.Errorf("identify an event: %w", err)
	}
	if route := s.route(attempt.Source, attempt.Route); route != nil && attempt.Action.RunsHandler() {
		attempt.SideEffects, attempt.ExternalSideEffects = string(route.SideEffects), route.SideEffects != config.None
	}
	for _, perm := range perms {
		if err := s.permit(ctx, p, perm, attempt, errNoEvent); err != nil {
			return attempt, err
		}
	}
	attempt.Actor, attempt.Allowed = p.Actor, true
	return attempt, nil
}

// permit checks an action on something of attempt.Source, which is empty if that thing does not exist.
// What lies outside the caller's scope gets the same answer as what does not exist, but is recorded as a denial.
func (s *Service) permit(ctx context.Context, p *access.Principal, perm config.Permission, attempt audit.Record, missing error) error {
	err := s.authorise(ctx, p, perm, attempt)
	hidden := p.CanAny(perm) && !p.Can(config.EventsView, attempt.Source)
	if err == nil && attempt.Source == "" || fault.CodeOf(err) == fault.Forbidden && hidden {
		return missing
	}
	return err
}
