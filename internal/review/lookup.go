package review

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
)

const (
	// judged is how many of a term's newest events the verdict rests on.
	judged = 500
	// followed is how many of an address's newest events a lookup takes customer ids from.
	followed = 20
)

var (
	lookupSQL = customerSQL(followed) + newestFirst

	lookupStatusSQL = `select found.event, s.status::text from (` + lookupSQL + `) found
		cross join lateral ` + stateOf(`found.event`, `status`, `status`) + ` s`
)

// customerSQL returns a query, to embed, for the events that hold a term as an id or a lookup value.
// Many events, such as a subscription's, name the customer only by id. So an email address also
// finds the customer ids of its newest events, as many as follow says: every provider lists that id first.
func customerSQL(follow int) string {
	return termSQL(inGivenSources, withLookup(`@sel_lookup::bigint`), `(select found.event from (
			select distinct (select lookups[1] from redrive.payloads where event = named.event) as hash
			from (select c.event from redrive.lookups c
			      where @sel_is_address::bool and c.hash between @sel_lookup::bigint and @sel_lookup::bigint and `+inGivenSources(`c.event`)+`
			      order by c.hash desc, c.event desc limit `+strconv.Itoa(follow)+`) named offset 0) customer
		cross join lateral `+withLookup(`customer.hash`)+` found)`)
}

// customerArgs are customerSQL's arguments for all of a term's events in scope.
func (s *Service) customerArgs(scope access.Scope, term string) pgx.NamedArgs {
	return merged(everything.args(Filter{}), s.termArgs(term), pgx.NamedArgs{
		"sel_lookup": s.vault.LookupHash(term), "sel_is_address": strings.Contains(term, "@"), "sel_sources": sourcesArg(scope),
	})
}

// Lookup finds events by a customer's email address or id, by an order, or by an event id,
// object id or operation key. It is audited, without the value.
func (s *Service) Lookup(ctx context.Context, p *access.Principal, value string, page Paging) (LookupResult, error) {
	return s.LookupWithin(ctx, p, value, Span{}, page)
}

// LookupWithin lists only the events received in span. Its verdict is still about all of them.
func (s *Service) LookupWithin(ctx context.Context, p *access.Principal, value string, span Span, page Paging) (LookupResult, error) {
	record := audit.Record{Action: audit.Lookup}
	if err := s.authorise(ctx, p, config.EventsLookup, record); err != nil {
		return LookupResult{}, err
	}
	if value = strings.TrimSpace(value); value == "" || len(value) > maxTermLength {
		return LookupResult{}, fault.New(fault.Invalid, "Give an email address, an order or an id to look up, of at most %d bytes.", maxTermLength)
	}
	received, err := span.filter()
	if err != nil {
		return LookupResult{}, err
	}
	page.Order = NewestFirst
	start, limit, err := page.start()
	if err != nil {
		return LookupResult{}, err
	}
	result, err := s.read(ctx, lookupScope(p), func(ctx context.Context, r *reading) (LookupResult, error) {
		return r.lookup(ctx, value, received, window{before: start.before, limit: limit})
	})
	if err != nil {
		return LookupResult{}, err
	}
	record.Actor, record.Allowed, record.Detail = p.Actor, true, map[string]string{"events_shown": strconv.Itoa(len(result.Events))}
	if err := s.trail.Log(ctx, s.pool, &record); err != nil {
		return LookupResult{}, fmt.Errorf("record a lookup: %w", err)
	}
	return result, nil
}

// lookupScope is the sources whose events p may both look up and see.
func lookupScope(p *access.Principal) access.Scope {
	lookup, visible := p.Scope(config.EventsLookup), p.Scope(config.EventsView)
	if lookup.All {
		return visible
	}
	return access.Scope{Sources: where(lookup.Sources, visible.Has)}
}

func (r *reading) lookup(ctx context.Context, value string, received Filter, w window) (result LookupResult, err error) {
	args := r.customerArgs(r.scope, value)
	var ids []int64
	r.askIDs(lookupSQL, merged(args, window{before: w.before, limit: w.limit + 1}.args(received)), &ids)

	// The focus is the oldest event in the worst state: the customer has waited for it longest.
	counts, focus := map[inbox.State]int64{}, map[inbox.State]int64{}
	var id int64
	var status inbox.Status
	r.ask(lookupStatusSQL, merged(args, newest(judged).args(Filter{})), []any{&id, (*string)(&status)}, func() {
		counts[status.State()]++
		focus[status.State()] = id
	})
	result.Freshness = r.askReconciliations(where(r.sources(nil), func(s *config.Source) bool { return !s.Builtin }))
	if err := r.send(ctx); err != nil {
		return result, err
	}
	if len(ids) > w.limit {
		ids = ids[:w.limit]
		result.NextCursor = place{lastRank, ids[w.limit-1]}.cursor()
	}
	r.askEvents(ids, &result.Events)
	if worst := slices.IndexFunc(inbox.States, func(s inbox.State) bool { return unresolved(s) && counts[s] > 0 }); worst >= 0 {
		e, err := r.row(ctx, focus[inbox.States[worst]])
		if err != nil {
			return result, err
		}
		result.Focus = &e.Event
	}
	result.At, result.Verdict = r.now, r.lookupVerdict(counts, result.Focus)
	err = r.send(ctx)
	return result, err
}

func (r *reading) lookupVerdict(counts map[inbox.State]int64, focus *Event) Verdict {
	var found int64
	for _, count := range counts {
		found += count
	}
	switch {
	case found == 0:
		return verdictOf(ToneNeutral, say("Nothing found"), say("The value must match exactly, so try another address, the customer's id or the order. ",
			"The provider may also not have sent the event yet."))
	case focus == nil && counts[inbox.Done] == 0:
		return verdictOf(ToneNeutral, say("Nothing is waiting, but nothing was run"), say(counted(found, "event was", "events were"), " received and dismissed."))
	case focus == nil:
		detail := say(counted(counts[inbox.Done], "event was", "events were"), " handled")
		if dismissed := counts[inbox.Dismissed]; dismissed > 0 {
			detail = detail.say(" and ", Number(dismissed), " dismissed")
		}
		if found == judged {
			detail = detail.say(", of the newest ", Number(judged))
		}
		return verdictOf(ToneGood, say("Nothing is late"), detail.say("."))
	}
	v := Verdict{Tone: ToneWarning}
	switch count := counts[focus.State]; focus.State {
	case inbox.Failed:
		v.Tone, v.Headline = ToneBad, say(counted(count, "event has failed and needs", "events have failed and need"), " a person")
	case inbox.Pending:
		v.Headline = say(counted(count, "event is", "events are"), " still waiting")
	default:
		v.Headline = say(counted(count, "event was", "events were"), " stored but not run")
	}
	if route := r.route(focus.Source, focus.Route); route != nil && route.Effect != "" {
		v.Detail = say("The step “", strings.TrimSuffix(route.Effect, "."), "” is held up. ")
	}
	v.Detail = v.Detail.say("The event (", focus.Type, ") arrived at ").at(focus.ReceivedAt).say(" and is safely stored. ")
	if focus.State == inbox.Failed {
		v.Detail = v.Detail.say("Why it stopped: ")
	}
	v.Detail = v.Detail.say(focus.Reason)
	if focus.NextAttemptAt != nil && focus.Status != inbox.StatusReady {
		v.Detail = v.Detail.say(" The next try is at ").at(*focus.NextAttemptAt).say(".")
	}
	v.Detail = v.Detail.say(" The owner is ", fullStop(focus.Owner))
	return v
}
