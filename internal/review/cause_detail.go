package review

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/inbox"
)

const (
	eventsPerCause = 10
	mostNotes      = 200
)

// Cause returns one cause in detail, even after its last event is resolved.
func (s *Service) Cause(ctx context.Context, p *access.Principal, id int64) (CauseDetail, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (d CauseDetail, err error) {
		runs, err := r.runs(ctx)
		if err != nil {
			return d, err
		}
		runs = byCause(runs)[id]
		ids, err := r.newest(ctx, runs, Filter{}, newest(eventsPerCause))
		if err != nil {
			return d, err
		}
		causes, _, err := r.causes(ctx, p, []int64{id}, runs)
		if err != nil {
			return d, err
		}
		if len(causes) == 0 {
			return d, errNoCause
		}
		r.askSamples(causes, runs)
		r.askEvents(ids, &d.Events)
		r.askNotes(`cause`, id, &d.Notes)
		escalations := r.askEscalations()
		if err := r.send(ctx); err != nil {
			return d, err
		}
		d.Cause, d.Types = causes[0], countTypes(runs)
		d.NextStep = d.nextStep()
		d.Notes = append(d.Notes, escalations[id]...)
		slices.SortStableFunc(d.Notes, func(a, b Note) int { return a.At.Compare(b.At) })
		if len(d.Samples) > 0 && p.Can(config.EventsDiagnose, d.Source) {
			r.ask(`select coalesce(diagnostic, '') from redrive.attempts where event = @id::bigint order by number desc limit 1`,
				pgx.NamedArgs{"id": d.Samples[0].ID}, []any{&d.Diagnostic}, nil)
		}
		err = r.send(ctx)
		return d, err
	})
}

// askNotes reads the latest notes on an event or a cause, as column says, newest first.
func (r *reading) askNotes(column string, id int64, notes *[]Note) {
	*notes = []Note{}
	var n Note
	r.ask(`select at, author, body, escalation, ticket from redrive.notes
		where `+column+` between @id::bigint and @id::bigint order by `+column+` desc, seq desc limit @limit::int`,
		pgx.NamedArgs{"id": id, "limit": mostNotes}, []any{&n.At, &n.Author, &n.Text, &n.Escalation, &n.Ticket},
		func() { *notes = append(*notes, n) })
}

func countTypes(runs []run) []TypeCount {
	counts := map[string]int64{}
	for _, n := range runs {
		counts[n.eventType] += n.count
	}
	types := []TypeCount{}
	for name, count := range counts {
		types = append(types, TypeCount{Type: name, Count: count})
	}
	slices.SortFunc(types, func(a, b TypeCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Type, b.Type)) })
	return types
}

// TellsRecovery reports whether the next step already says since when the route has been succeeding.
func (d CauseDetail) TellsRecovery() bool {
	return d.SucceedingSince != nil && slices.ContainsFunc(d.NextStep, func(p Phrase) bool { return p.Time.Equal(*d.SucceedingSince) })
}

func (c Cause) nextStep() Sentence {
	switch {
	case c.Total == 0:
		return say("No event has this cause any more.")
	case c.Class == inbox.CauseConflict:
		return say("Compare each event with the original whose id it claimed. Dismiss it, or force it if it must run too.")
	case c.Class == inbox.CauseUnsupported:
		return say("If these events matter, change the configuration so that a route takes them, then replay them. ",
			"If not, dismiss them, and list their type under the source's ignore setting.")
	case c.Unknown:
		return say("These calls may have taken effect, so Redrive will not repeat them by itself. ",
			"Find out from the application which did: mark those as done, and replay the others.")
	case c.RouteInfo != nil && c.RouteInfo.Pause != nil:
		return say("The route is paused. Once the cause is fixed, resume it and try a few replays before the rest.")
	case c.OnlyWaits():
		return say("These events wait for the provider and spend no retries. They move on by themselves when it answers.")
	case c.Failed == 0:
		return say("Redrive is still retrying these events. Any that run out of retries will wait here for a person.")
	case c.SucceedingSince != nil:
		return say("The route has been succeeding again since ").at(*c.SucceedingSince).say(". Try a few replays, then release the rest.")
	}
	return say("Nothing on this route has succeeded since this last happened at ").at(c.LastAt).
		say(". Fix the cause first, then try a few replays before the rest.")
}
