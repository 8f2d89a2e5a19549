package review

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/inbox"
)

const (
	mostAttempts = 200
	mostRelated  = 20
)

// dossier is what one snapshot says about an event.
type dossier struct {
	EventDetail
	row      row
	parent   row    // a conflict's original, or the emitter
	claim    *claim // on its explicit operation
	notes    []Note
	trail    []audit.Entry
	skips    []Moment
	workless bool // no live worker knows its route
}

// claim says which event holds or has applied an operation.
type claim struct {
	by      EventRef // the provider's id is empty once retention has removed the event
	at      time.Time
	applied bool
}

// Event returns everything that p may know about one event.
func (s *Service) Event(ctx context.Context, p *access.Principal, id int64) (EventDetail, error) {
	d, err := s.view(ctx, p, func(ctx context.Context, r *reading) (*dossier, error) { return r.dossier(ctx, p, id) })
	if err != nil {
		return EventDetail{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := s.addPayloads(ctx, d); err != nil {
		return EventDetail{}, err
	}
	if d.Actions, err = s.availableActions(ctx, p, d); err != nil {
		return EventDetail{}, err
	}
	d.Operation = d.operation()
	d.Advice = d.advice()
	d.NextStep, d.Timeline = d.nextStep(), d.timeline()
	return d.EventDetail, nil
}

func (r *reading) dossier(ctx context.Context, p *access.Principal, id int64) (*dossier, error) {
	e, err := r.row(ctx, id)
	if err != nil {
		return nil, err
	}
	d := &dossier{row: e, workless: r.workers[inbox.Line(e.Source, e.Route)] == 0}
	d.Event, d.RouteInfo = e.Event, r.routeInfo(e.Source, e.Route)
	r.askAttempts(d, p.Can(config.EventsDiagnose, e.Source))
	r.askNotes(`event`, id, &d.notes)
	r.askSkips(d)
	r.askClaim(d)
	r.askFamily(d)
	r.askNeighbours(d, lookupScope(p))
	if err := r.send(ctx); err != nil {
		return nil, err
	}
	slices.Reverse(d.Attempts)
	if e.Status == inbox.StatusRunning && e.startedAt != nil {
		d.Attempts = append(d.Attempts, e.runningAttempt(d.Attempts, r.now))
	}
	trail, err := r.trail.List(ctx, r.db, audit.Filter{Event: id}, 0, mostAttempts)
	d.trail = trail.Entries
	return d, err
}

const attemptsSQL = `
	select number, trigger, outcome, started_at, duration_ms, cause, case when @diagnose::boolean then coalesce(diagnostic, '') else '' end,
	       late, forced, fetched, changes, coalesce(request, 0), coalesce(related, 0),
	       coalesce((select event_id from redrive.events where id = related), '')
	from redrive.attempts where event = @id::bigint order by number desc limit @limit::int`

func (r *reading) askAttempts(d *dossier, diagnose bool) {
	d.Attempts = []Attempt{}
	var a Attempt
	var related EventRef
	r.ask(attemptsSQL, pgx.NamedArgs{"id": d.ID, "diagnose": diagnose, "limit": mostAttempts}, []any{
		&a.Number, (*string)(&a.Trigger), (*string)(&a.Outcome), &a.StartedAt, &a.DurationMS, &a.Cause, &a.Diagnostic,
		&a.Late, &a.Forced, &a.Fetched, &a.Changes, &a.Request, &related.ID, &related.EventID,
	}, func() {
		if related.EventID != "" && related.ID != d.ID {
			a.Related = new(related)
		}
		d.Attempts, a = append(d.Attempts, a), Attempt{}
	})
}

func (e row) runningAttempt(earlier []Attempt, now time.Time) Attempt {
	a := Attempt{Number: 1, Trigger: inbox.TriggerDelivery, Running: true, StartedAt: *e.startedAt, DurationMS: max(0, now.Sub(*e.startedAt).Milliseconds())}
	if len(earlier) > 0 {
		a.Number, a.Trigger = earlier[len(earlier)-1].Number+1, inbox.TriggerRetry
	}
	if e.request != nil {
		a.Trigger, a.Forced, a.Request = e.request.Action, e.request.Force, e.request.Seq
	}
	return a
}

// askSkips finds the batches that passed the event over. They did nothing to it, so the trail has no record.
func (r *reading) askSkips(d *dossier) {
	m := Moment{Kind: MomentOutcome}
	var action audit.Action
	r.ask(`select batch, moved_at, why, (select action from redrive.batches where id = batch) from redrive.batch_items
		where state = 'skipped' and event between @id::bigint and @id::bigint order by event desc, batch desc limit @limit::int`,
		pgx.NamedArgs{"id": d.ID, "limit": mostRelated}, []any{&m.Batch, &m.At, &m.Text, (*string)(&action)}, func() {
			m.Title = "A batch was to " + deeds[action].do + ", and skipped it"
			d.skips = append(d.skips, m)
		})
}

func (r *reading) askClaim(d *dossier) {
	if d.row.operation == nil {
		return
	}
	var c claim
	r.ask(`select event, coalesce((select event_id from redrive.events where id = event), ''), at, state = 'applied'
		from redrive.operations where hash = @hash::uuid and source = @source::text and account = @account::text`,
		pgx.NamedArgs{"hash": *d.row.operation, "source": d.Source, "account": d.Account},
		[]any{&c.by.ID, &c.by.EventID, &c.at, &c.applied}, func() { d.claim = &c })
}

var (
	offspringSQL = rowsSQL(`(select id from redrive.events where parent between @id::bigint and @id::bigint order by parent limit 100) wanted`)

	sameObjectSQL = rowsSQL(matching(`events`, `object_id`, `c.id`, `@object::text`,
		`c.object_id <> '' and c.id <> @id::bigint and (c.source, c.account, c.object_kind) = (@source::text, @account::text, @kind::text)`) + ` wanted (id)`)

	sameCustomerSQL = rowsSQL(`(select distinct found.event from redrive.payloads p cross join unnest(p.lookups) own (hash) cross join lateral ` +
		matching(`lookups`, `hash`, `c.event`, `own.hash`, `c.event <> @id::bigint and `+inGivenSources(`c.event`)) +
		` found where p.event = @id::bigint` + newestFirst + `) wanted (id)`)
)

// askFamily finds the events that this one conflicts with, came from or emitted.
func (r *reading) askFamily(d *dossier) {
	d.Conflicts, d.Children = []Event{}, []Event{}
	r.askRows(offspringSQL, pgx.NamedArgs{"id": d.ID}, func(e row) {
		if e.variant != 0 {
			d.Conflicts = append(d.Conflicts, e.Event)
		} else {
			d.Children = append(d.Children, e.Event)
		}
	})
	if d.row.parent != nil {
		r.askRows(rowsByIDSQL, pgx.NamedArgs{"ids": []int64{*d.row.parent}}, func(e row) {
			if d.parent = e; d.row.variant == 0 {
				d.Parent = &e.Event
			}
		})
	}
}

func (r *reading) askNeighbours(d *dossier, lookup access.Scope) {
	d.SameObject, d.SameCustomer = []Event{}, []Event{}
	args := merged(newest(mostRelated).args(Filter{}), pgx.NamedArgs{
		"id": d.ID, "object": d.ObjectID, "source": d.Source, "account": d.Account, "kind": d.ObjectKind, "sel_sources": sourcesArg(lookup),
	})
	if d.ObjectID != "" {
		r.askRows(sameObjectSQL, args, func(e row) { d.SameObject = append(d.SameObject, e.Event) })
	}
	if lookup.Has(d.Source) {
		r.askRows(sameCustomerSQL, args, func(e row) { d.SameCustomer = append(d.SameCustomer, e.Event) })
	}
}

const payloadGone = "The payload is gone: it passed its retention period, or was erased."

// addPayloads adds the redacted payload, and for a conflict that of its original and what differs.
func (s *Service) addPayloads(ctx context.Context, d *dossier) error {
	document, err := s.showPayload(ctx, d.Event, &d.Payload)
	if err != nil || d.row.variant == 0 || d.parent.ID == 0 {
		return err
	}
	d.Comparison = &Comparison{Original: d.parent.Event}
	original, err := s.showPayload(ctx, d.parent.Event, &d.Comparison.Payload)
	if document != nil && original != nil {
		d.Comparison.Changes = s.cfg.Sources[d.Source].Policy.Diff(original, document)
	}
	return err
}

// showPayload fills in the view, and returns the whole document if there is one.
func (s *Service) showPayload(ctx context.Context, e Event, view *Payload) ([]byte, error) {
	source := s.cfg.Sources[e.Source]
	if source == nil {
		view.Missing = "Source " + e.Source + " is no longer configured, so Redrive cannot tell which values are safe to show."
		return nil, nil
	}
	message, err := s.inbox.Message(ctx, e.ID)
	switch {
	case errors.Is(err, inbox.ErrPayloadGone):
		view.Missing = payloadGone
		return nil, nil
	case errors.Is(err, inbox.ErrPayloadUnreadable):
		view.Missing = "The stored payload does not open: it is damaged, or its key has been retired."
		return nil, nil
	case err != nil:
		return nil, err
	}
	if !unresolved(e.State) && e.SettledAt != nil && source.KeepPayloads > 0 {
		view.ExpiresAt = new(e.SettledAt.Add(source.KeepPayloads))
	}
	if document, err := source.Sender.Document(message); err == nil && json.Valid(document) {
		view.Document = source.Policy.View(document)
		return document, nil
	}
	view.Missing = "The payload is stored, but it cannot be read as JSON or a form, so no part of it is known to be safe to show."
	return nil, nil
}

// availableActions asks the inbox what each action would come to, and adds what p lacks.
func (s *Service) availableActions(ctx context.Context, p *access.Principal, d *dossier) (a Actions, err error) {
	for _, offer := range []struct {
		into   *Availability
		action audit.Action
		force  bool
		needs  []config.Permission
	}{
		{&a.Replay, audit.Replay, false, []config.Permission{config.EventsReplay}},
		{&a.Refetch, audit.Refetch, false, []config.Permission{config.EventsRefetch}},
		{&a.Force, audit.Replay, true, []config.Permission{config.EventsReplay, config.EventsForce}},
		{&a.Dismiss, audit.Dismiss, false, []config.Permission{config.EventsTriage}},
		{&a.Restore, audit.Restore, false, []config.Permission{config.EventsTriage}},
		{&a.MarkDone, audit.MarkDone, false, []config.Permission{config.EventsTriage}},
	} {
		verdicts, err := s.inbox.Preview(ctx, inbox.Command{Action: offer.action, Source: d.Source, Targets: []inbox.Target{{Event: d.ID}}, Force: offer.force})
		if err != nil {
			return a, err
		}
		*offer.into = availability(p, d.Source, verdicts[0].Refusal, offer.needs...)
	}
	a.Note, a.Reveal = availability(p, d.Source, "", config.EventsNote), availability(p, d.Source, "", config.PayloadReveal)
	if d.Missing == payloadGone {
		a.Reveal.Allowed, a.Reveal.Impossible = false, payloadGone
	}
	return a, nil
}

func availability(p *access.Principal, source, impossible string, needs ...config.Permission) Availability {
	for _, perm := range needs {
		if !p.Can(perm, source) {
			return Availability{Missing: perm, Impossible: impossible}
		}
	}
	return Availability{Allowed: impossible == "", Impossible: impossible}
}
