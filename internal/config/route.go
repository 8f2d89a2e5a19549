package config

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"redrive/internal/provider"
)

// Ordering says how a route treats several events about one object.
type Ordering string

// The orderings.
const (
	Independent  Ordering = "independent"
	History      Ordering = "history"
	Latest       Ordering = "latest"
	CurrentState Ordering = "current_state"
)

// SideEffects says what running a route's handler again can do.
type SideEffects string

// The kinds of side effect.
const (
	External   SideEffects = "external"
	Idempotent SideEffects = "idempotent"
	None       SideEffects = "none"
)

const maxRetries = 100

// Route sends some of a source's events to one handler.
type Route struct {
	Name       string
	Source     *Source
	Types      []string // patterns
	Conditions string   // the when table as one line, for people; empty without one
	Ordering   Ordering
	Owner      string

	URL      string // may be a secret: display Target instead
	Function string // "name" or "schema.name", each part safe to quote as an identifier
	Target   string // the function, or the URL without anything secret
	Secret   string // signs HTTP calls; empty on an alerts route that does not sign
	Headers  http.Header

	Key         *KeyTemplate // nil means that each event is its own operation
	SideEffects SideEffects
	Effect      string
	Retry       []time.Duration
	Timeout     time.Duration
	AlertAfter  time.Duration
	Concurrency int

	when []condition
}

// TakesType reports whether one of the route's patterns fits the type.
func (r *Route) TakesType(eventType string) bool { return matchAny(r.Types, eventType) }

func readRoutes(tables []*table, sources map[string]*Source) []*Route {
	var routes []*Route
	for _, t := range tables {
		r := readRoute(t, sources)
		if r.Name != "" && slices.ContainsFunc(routes, func(other *Route) bool { return strings.EqualFold(other.Name, r.Name) }) {
			t.fail("name", "is taken by an earlier route; choose another")
		}
		checkReachable(t, r)
		routes, r.Source.Routes = append(routes, r), append(r.Source.Routes, r)
	}
	return routes
}

func readRoute(t *table, sources map[string]*Source) *Route {
	t.require("name", `"fulfilment"`)
	t.require("source", `"billing"`)
	t.require("types", `["invoice.paid"], or ["*"] for all`)
	t.require("ordering", `"independent" (or "history", "latest", "current_state")`)
	r := &Route{
		Name:        t.text("name"),
		Source:      cmp.Or(sources[t.choose("source", t.text("source"), sortedNames(sources))], &Source{}),
		Types:       readTypes(t, "types"),
		Ordering:    t.choose("ordering", t.text("ordering"), []Ordering{Independent, History, Latest, CurrentState}),
		SideEffects: cmp.Or(t.choose("side_effects", t.text("side_effects"), []SideEffects{External, Idempotent, None}), External),
		Effect:      t.text("effect"),
		Retry:       readRetry(t),
		Timeout:     t.duration("timeout", 30*time.Second, time.Hour),
		AlertAfter:  t.duration("alert_after", 15*time.Minute, year),
		Concurrency: t.whole("concurrency", 16, 1024),
	}
	t.checkName("name", r.Name)
	if r.Owner = cmp.Or(t.text("owner"), r.Source.Owner); r.Owner == builtinOwner {
		t.require("owner", `"Platform on-call" (a built-in source has no owner to inherit)`)
	}
	r.when, r.Conditions = readWhen(t.table("when"))
	readHandler(t, r)
	readKey(t, r)
	if r.Ordering == CurrentState && r.Source.Sender != nil {
		if _, ok := provider.FetcherOf(r.Source.Sender); !ok {
			t.fail("ordering", `is current_state, but the source %s cannot fetch objects; give it an api_key if its provider takes one, or use "latest"`, r.Source.Name)
		}
	}
	return r
}

func readRetry(t *table) []time.Duration {
	if !t.has("retry") {
		return []time.Duration{10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 6 * time.Hour}
	}
	delays := []time.Duration{}
	for _, item := range t.list("retry") {
		delays = append(delays, t.asDuration("retry", item, 30*day))
	}
	if len(delays) > maxRetries {
		t.fail("retry", "must list at most %d delays", maxRetries)
	}
	return delays
}

func readKey(t *table, r *Route) {
	text := t.text("operation_key")
	if text == "" {
		return
	}
	var err error
	if r.Key, err = ParseKeyTemplate(text); err != nil {
		t.fail("operation_key", "%v", err)
		return
	}
	wild := slices.ContainsFunc(r.Types, func(pattern string) bool { return strings.Contains(pattern, "*") })
	if wild && !r.Key.uses(typeField) && !r.Key.uses(eventIDField) {
		t.fail("operation_key", "needs {type} while types has a *: different types would share one key, and only the first to succeed would run; add {type}, or list the types")
	}
}

// checkReachable refuses a route that can take no event. Matching a pattern as if it were a type
// is sound: only a * in the other pattern can match its own.
func checkReachable(t *table, r *Route) {
	var takers []string
	for _, pattern := range r.Types {
		earlier := slices.IndexFunc(r.Source.Routes, func(other *Route) bool {
			return other.TakesType(pattern) && implies(r.when, other.when)
		})
		switch {
		case r.Source.Ignores(pattern):
			t.fail("types", "has %s, which sources.%s.ignore dismisses first; remove it from one of them", quote(pattern), r.Source.Name)
			return
		case earlier >= 0:
			takers = append(takers, r.Source.Routes[earlier].Name)
		}
	}
	if len(takers) > 0 && len(takers) == len(r.Types) {
		t.fail("types", "can never match: the earlier route %s takes these events, and only the first match does; move this route up, or fan out with redrive.emit",
			strings.Join(slices.Compact(takers), " or "))
	}
}
