package review

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/inbox"
)

const (
	mostCauses      = 200
	samplesPerCause = 3
)

// Causes is the review queue: every cause that still has unresolved events.
func (s *Service) Causes(ctx context.Context, p *access.Principal, f CauseFilter) (CauseList, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (CauseList, error) {
		runs, err := r.runs(ctx)
		if err != nil {
			return CauseList{}, err
		}
		f.Source, f.Route = strings.TrimSpace(f.Source), strings.TrimSpace(f.Route)
		runs = where(runs, Filter{Source: f.Source, Route: f.Route}.matches)
		causes, waiting, err := r.causes(ctx, p, causesOf(runs), runs)
		if err != nil {
			return CauseList{}, err
		}
		list := CauseList{Causes: []Cause{}, Waiting: waiting, All: len(causes)}
		for _, c := range causes {
			if c.Mine {
				list.Mine++
			} else if c.Assignee == "" {
				list.Unassigned++
			}
			if f.Mine && !c.Mine || f.Unassigned && c.Assignee != "" {
				continue
			}
			if list.Events += c.Total; len(list.Causes) < mostCauses {
				list.Causes = append(list.Causes, c)
			} else {
				list.Omitted++
			}
		}
		r.askSamples(list.Causes, runs)
		err = r.send(ctx)
		return list, err
	})
}

// OpenCauses counts the causes that need a person.
func (s *Service) OpenCauses(ctx context.Context, p *access.Principal) (int, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (int, error) {
		totals, err := r.totals(ctx)
		if err != nil {
			return 0, err
		}
		causes, _, err := r.causes(ctx, p, causesOf(totals), totals)
		return len(where(causes, Cause.needsPerson)), err
	})
}

// stopped counts the events that will not move unless someone acts.
func (c Cause) stopped() int64 { return c.Failed + c.Unsupported + c.Conflicts }

// OnlyWaits reports whether the events wait for the provider, as their replays would.
func (c Cause) OnlyWaits() bool { return c.Class == inbox.CauseProvider && c.Failed == 0 }

// Recovered reports whether the route works again. Other objects' successes say nothing for events that still wait for the provider.
func (c Cause) Recovered() bool {
	return c.SucceedingSince != nil && (c.Class != inbox.CauseProvider || c.Retrying == 0)
}

func (c Cause) needsPerson() bool {
	return c.Escalations > 0 || c.stopped() > 0 && c.Status != CauseResolved
}

func inReview(n run) bool { return n.cause != 0 && unresolved(n.status.State()) }

func causesOf(runs []run) []int64 {
	var ids []int64
	for _, n := range where(runs, inReview) {
		ids = append(ids, n.cause)
	}
	return sortedSet(ids)
}

func byCause(runs []run) map[int64][]run {
	grouped := map[int64][]run{}
	for _, n := range where(runs, inReview) {
		grouped[n.cause] = append(grouped[n.cause], n)
	}
	return grouped
}

const causesSQL = `
	select c.id, c.source, c.route, c.class, c.summary, c.pattern, c.first_at, c.last_at, c.recovered_at, c.status, c.assignee,
	       (select count(*) from redrive.notes where cause = c.id)
	from unnest(@ids::bigint[]) wanted (id)
	cross join lateral (select * from redrive.cause_states where id = wanted.id limit 1) c`

// causes returns the given causes, most urgent first, and the escalations that belong to no cause.
func (r *reading) causes(ctx context.Context, p *access.Principal, ids []int64, runs []run) ([]Cause, []Note, error) {
	escalations := r.askEscalations()
	grouped, diagnose := byCause(runs), p.Scope(config.EventsDiagnose)
	var causes []Cause
	var c Cause
	r.ask(causesSQL, pgx.NamedArgs{"ids": ids}, []any{
		&c.ID, &c.Source, &c.Route, (*string)(&c.Class), &c.Summary, &c.Pattern, &c.FirstAt, &c.LastAt, &c.SucceedingSince,
		(*string)(&c.Status), &c.Assignee, &c.NoteCount,
	}, func() {
		if !diagnose.Has(c.Source) {
			c.Pattern = ""
		}
		c.Mine = c.Assignee != "" && (strings.EqualFold(c.Assignee, p.Actor.Name) || strings.EqualFold(c.Assignee, p.Email))
		if r.scope.Has(c.Source) {
			causes = append(causes, r.describe(c, grouped[c.ID], escalations[c.ID]))
		}
	})
	if err := r.send(ctx); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(
			cmp.Compare(b.Escalations, a.Escalations),
			trueFirst(a.needsPerson(), b.needsPerson()),
			trueFirst(a.Failed > 0, b.Failed > 0),
			cmp.Compare(b.Total, a.Total),
			cmp.Compare(a.ID, b.ID))
	})
	return causes, append([]Note{}, escalations[0]...), nil
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (r *reading) describe(c Cause, runs []run, escalations []Note) Cause {
	c.Owner, c.RouteInfo = r.owner(c.Source, c.Route), r.routeInfo(c.Source, c.Route)
	c.Reopened, c.Samples, c.Total = c.Status == CauseReopened, []EventRef{}, total(runs)
	if c.Escalations = len(escalations); c.Escalations > 0 {
		c.EscalatedAt = new(slices.MinFunc(escalations, func(a, b Note) int { return a.At.Compare(b.At) }).At)
	}
	// Other events succeeding says nothing about those that no handler was asked to take.
	if c.Class == inbox.CauseUnsupported || c.Class == inbox.CauseConflict {
		c.SucceedingSince = nil
	}
	for _, n := range runs {
		switch n.status {
		case inbox.StatusFailed:
			c.Failed += n.count
		case inbox.StatusUnsupported:
			c.Unsupported += n.count
		case inbox.StatusConflict:
			c.Conflicts += n.count
		case inbox.StatusHeldOrder, inbox.StatusHeldOperation:
			c.Held += n.count
		default:
			c.Retrying += n.count
		}
	}
	return c
}

// askEscalations gathers, by cause, the escalations whose customer is still waiting.
func (r *reading) askEscalations() map[int64][]Note {
	escalations := map[int64][]Note{}
	var cause int64
	var at time.Time
	var author, text, ticket string
	var event EventRef
	r.ask(`select cause, at, author, body, ticket, event, event_id from redrive.open_escalations where `+inScope+` order by seq`,
		r.scopeArgs(), []any{&cause, &at, &author, &text, &ticket, &event.ID, &event.EventID}, func() {
			note := Note{At: at, Author: author, Text: text, Escalation: true, Ticket: ticket, Event: new(event)}
			escalations[cause] = append(escalations[cause], note)
		})
	return escalations
}

func stoppedThenLargest(a, b run) int {
	return cmp.Or(trueFirst(!isPending(a), !isPending(b)), cmp.Compare(b.count, a.count), cmp.Compare(a.kindID, b.kindID))
}

var samplesSQL = `
	select r.cause, e.event, (select event_id from redrive.events where id = e.event),
	       r.status = 'failed' and (select effect = 'unknown' from redrive.settled where event = e.event)
	from ` + givenRuns + ` cross join lateral ` + newestOfRun(`@sel_limit::int`) + ` e`

// askSamples takes each cause's samples from as few of its runs as will do.
func (r *reading) askSamples(causes []Cause, runs []run) {
	grouped, byID := byCause(runs), map[int64]*Cause{}
	var chosen []run
	for i, c := range causes {
		byID[c.ID] = &causes[i]
		own := grouped[c.ID]
		slices.SortFunc(own, stoppedThenLargest)
		for found := int64(0); found < samplesPerCause && len(own) > 0; own = own[1:] {
			chosen, found = append(chosen, own[0]), found+own[0].count
		}
	}
	if len(chosen) == 0 {
		return
	}
	var cause int64
	var sample EventRef
	var unknown bool
	r.ask(samplesSQL, merged(newest(samplesPerCause).args(Filter{}), runArgs(chosen)), []any{&cause, &sample.ID, &sample.EventID, &unknown}, func() {
		if c := byID[cause]; len(c.Samples) < samplesPerCause {
			c.Samples, c.Unknown = append(c.Samples, sample), c.Unknown || unknown && !c.RouteInfo.safeToRepeat()
		}
	})
}
