package review

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/provider"
)

// sources lists the configured sources in scope by name. A built-in one appears once it has routes or events.
func (r *reading) sources(runs []run) []*config.Source {
	var sources []*config.Source
	for _, name := range slices.Sorted(maps.Keys(r.cfg.Sources)) {
		source := r.cfg.Sources[name]
		inUse := !source.Builtin || len(source.Routes) > 0 || slices.ContainsFunc(runs, func(n run) bool { return n.source == name })
		if inUse && r.scope.Has(name) {
			sources = append(sources, source)
		}
	}
	return sources
}

// pulse is when a line last saw each thing happen.
type pulse struct{ received, success, failure *time.Time }

type pulses map[line]pulse

func (r *reading) askPulses() pulses {
	found := pulses{}
	var at line
	var p pulse
	r.ask(`select source, route, last_received_at, last_success_at, last_failure_at from redrive.pulses where `+inScope,
		r.scopeArgs(), []any{&at.source, &at.route, &p.received, &p.success, &p.failure}, func() { found[at] = p })
	return found
}

func (all pulses) lastReceived(source string) (last *time.Time) {
	for at, p := range all {
		if at.source == source && p.received != nil && (last == nil || p.received.After(*last)) {
			last = p.received
		}
	}
	return last
}

// An account that has never been checked holds its whole source back.
const reconciliationsSQL = `
	select source, case when bool_and(checked_through is not null) then min(checked_through) end,
	       coalesce(bool_or(lease_until > now() or requested_at is not null), false),
	       coalesce(max(problem), ''), min(gap_from), max(gap_to), coalesce(sum(recovered), 0)::bigint
	from redrive.reconciliations where source = any(@sources::text[]) group by source`

// askReconciliations returns an entry for each source; the next send fills them in.
func (r *reading) askReconciliations(sources []*config.Source) []Reconciliation {
	all := make([]Reconciliation, len(sources))
	places := map[string]int{}
	for i, source := range sources {
		if source.Builtin {
			all[i] = Reconciliation{Source: source.Name, Tone: ToneNeutral, Status: say("Not needed: its events start in this database.")}
			continue
		}
		if _, err := provider.ListerOf(source.Sender); err != nil {
			all[i] = Reconciliation{Source: source.Name, Tone: ToneNeutral, Status: say("Not checked for missed events: ", fullStop(err.Error()))}
			continue
		}
		all[i], places[source.Name] = Reconciliation{Source: source.Name, Possible: true}.described(), i
	}
	if len(places) > 0 {
		c := Reconciliation{Possible: true}
		r.ask(reconciliationsSQL, pgx.NamedArgs{"sources": slices.Collect(maps.Keys(places))},
			[]any{&c.Source, &c.CheckedThrough, &c.Running, &c.Problem, &c.GapFrom, &c.GapTo, &c.Recovered},
			func() { all[places[c.Source]] = c.described() })
	}
	return all
}

func (c Reconciliation) described() Reconciliation {
	c.Tone, c.Status = ToneNeutral, say("Not checked against the provider yet.")
	if c.CheckedThrough != nil {
		c.Tone, c.Status = ToneGood, say("Checked through ").at(*c.CheckedThrough).say(".")
	}
	if c.Running {
		c.Status = c.Status.say(" A check is under way.")
	}
	if c.Problem != "" {
		c.Tone, c.Status = ToneWarning, c.Status.say(" The last check did not finish: ", fullStop(c.Problem))
	}
	if c.GapFrom != nil && c.GapTo != nil {
		c.Tone, c.Status = ToneWarning, c.Status.say(" The gap from ").at(*c.GapFrom).say(" to ").at(*c.GapTo).
			say(" is older than the provider keeps, and cannot be checked.")
	}
	return c
}

// Rejections lists the requests that were refused in a period, with the likely fix for each reason.
func (s *Service) Rejections(ctx context.Context, p *access.Principal, period Period) (RejectionList, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (RejectionList, error) {
		period, layout, err := period.or(PeriodDay)
		if err != nil {
			return RejectionList{}, err
		}
		list := RejectionList{Period: period}
		r.askRejections(layout.length(), r.askPulses(), &list.Rejections)
		err = r.send(ctx)
		for _, rejection := range list.Rejections {
			list.Total += rejection.Count
		}
		slices.SortFunc(list.Rejections, func(a, b Rejection) int {
			return cmp.Or(b.LastAt.Compare(a.LastAt), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Reason, b.Reason))
		})
		return list, err
	})
}

func (r *reading) askRejections(back time.Duration, pulses pulses, rejections *[]Rejection) {
	*rejections = []Rejection{}
	var j Rejection
	r.ask(`select source, reason, sum(n)::bigint, min(minute), max(minute) from redrive.rejections
		where minute >= now() - @back::interval and `+inScope+` group by source, reason`,
		merged(r.scopeArgs(), pgx.NamedArgs{"back": back}), []any{&j.Source, &j.Reason, &j.Count, &j.FirstAt, &j.LastAt}, func() {
			j.Owner, j.Fix, j.LastReceivedAt = r.owner(j.Source, ""), rejectionFix(j.Reason), pulses.lastReceived(j.Source)
			*rejections = append(*rejections, j)
		})
}

func rejectionFix(reason string) string {
	switch reason {
	case inbox.RejectedTooLarge:
		return "The body was over the size limit. If the provider really sends events this large, raise hooks.max_body."
	case inbox.RejectedEncoding:
		return "The body was compressed. Have the sender, or the proxy in between, send it without a Content-Encoding."
	}
	return cmp.Or(provider.RejectionHint(reason), "Look at what the provider's own delivery log says about these requests.")
}
