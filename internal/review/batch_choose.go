package review

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/fault"
	"redrive/internal/inbox"
)

const (
	maxShownTerms      = 100
	maxShownTermLength = 200
)

// chosenEvents is a statement that selects the column "event".
type chosenEvents struct {
	sql      string
	args     pgx.NamedArgs
	words    string // what the filter's sentence leaves unsaid
	notFound BatchNotFound
}

func (s *Service) chooseEvents(ctx context.Context, tx pgx.Tx, scope access.Scope, filter Filter, req BatchRequest) (chosenEvents, error) {
	if req.UnknownOf != 0 && req.Events == nil && req.List == "" {
		return chosenEvents{}, errNoneChosen
	}
	// A list that is given but empty must not fall back to everything that the filter matches.
	if req.Events == nil && req.List == "" {
		sql, args, err := s.selectAll(ctx, tx, scope, filter)
		return chosenEvents{sql: sql, args: args}, err
	}
	switch {
	case len(req.Events) > 0 && req.List != "":
		return chosenEvents{}, fault.New(fault.Invalid, "Tick events or paste a list, not both.")
	case len(req.Events) > MaxBatchTicked:
		return chosenEvents{}, fault.New(fault.Invalid, "At most %s events can be ticked. Use a filter instead.", Number(MaxBatchTicked))
	case len(req.List) > MaxBatchList:
		return chosenEvents{}, errListTooLong
	case req.List != "" && filter.Query != "":
		return chosenEvents{}, fault.New(fault.Invalid, "Search for one id or paste a list, not both.")
	}
	lines, words := pastedLines(req.List), ", chosen from a pasted list"
	if req.List == "" {
		lines, words = pastedLines(strings.Join(req.Events, "\n")), ", ticked one by one"
	}
	if len(lines) == 0 {
		return chosenEvents{}, errNoneChosen
	}
	search := termSearch{service: s, tx: tx, scope: scope, filter: filter}
	if req.UnknownOf != 0 {
		if err := search.keepToUnknownOf(ctx, req.UnknownOf); err != nil {
			return chosenEvents{}, err
		}
		words += fmt.Sprintf(", among the unknown outcomes of batch %d", req.UnknownOf)
	}
	// A key may hold spaces or commas, so a line, and then a spreadsheet's cell, is taken apart only if it matches nothing as it stands.
	missing, err := search.find(ctx, lines)
	if err == nil && slices.ContainsFunc(missing, func(line string) bool { return strings.Contains(line, "\t") }) {
		missing, err = search.find(ctx, distinctTerms(strings.Split(strings.Join(missing, "\t"), "\t")))
	}
	if err == nil {
		missing, err = search.find(ctx, pastedTerms(missing))
	}
	if err != nil {
		return chosenEvents{}, err
	}
	slices.Sort(search.events)
	return chosenEvents{
		sql:   `SELECT unnest(@named::bigint[]) AS event`,
		args:  pgx.NamedArgs{"named": slices.Compact(search.events)},
		words: words, notFound: s.reportMissing(missing),
	}, nil
}

func (s *Service) reportMissing(terms []string) BatchNotFound {
	report := BatchNotFound{Count: len(terms)}
	for _, term := range terms[:min(len(terms), maxShownTerms)] {
		shown, err := s.typedText("id", term, maxShownTermLength)
		if err != nil {
			shown = "(too long to show)"
		}
		report.Terms = append(report.Terms, shown)
	}
	return report
}

var errNoneChosen = fault.New(fault.Invalid, "No events were chosen. Tick some, or paste their ids or operation keys.")

var errListTooLong = fault.New(fault.Invalid, "A pasted list can hold at most %s ids or keys, in %d MB. Use a filter, or several batches.",
	Number(MaxBatchTerms), MaxBatchList>>20)

func pastedLines(text string) []string {
	return distinctTerms(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' || r == '\uFEFF' }))
}

// pastedTerm is something quoted, or a bare word, as in CSV, JSON, SQL or a chat message.
var pastedTerm = regexp.MustCompile(`"([^"]*)"|'([^']*)'|“([^”]*)”|‘([^’]*)’|` + "`([^`]*)`|([^`" + `\s\pZ,;|"'“”‘’()\[\]]+)`)

func pastedTerms(lines []string) []string {
	var terms []string
	for _, line := range lines {
		for _, match := range pastedTerm.FindAllStringSubmatch(line, MaxBatchTerms+1) {
			terms = append(terms, strings.Join(match[1:], ""))
		}
	}
	return distinctTerms(terms)
}

// distinctTerms trims the terms and drops blanks, repeats and the bullets of a list.
func distinctTerms(terms []string) []string {
	seen := map[string]bool{"": true, "-": true, "*": true, "•": true}
	var kept []string
	for _, term := range terms {
		if term = strings.TrimSpace(term); !seen[term] {
			seen[term] = true
			kept = append(kept, term)
		}
	}
	return kept
}

// termSearch collects the events that terms name, within a scope and a filter.
type termSearch struct {
	service *Service
	tx      pgx.Tx
	scope   access.Scope
	filter  Filter
	among   map[int64]bool // nil for any event
	events  []int64
}

// keepToUnknownOf narrows the search, because an object's id also names its other events, about which nobody was asked.
func (t *termSearch) keepToUnknownOf(ctx context.Context, batch int64) error {
	b, err := loadBatch(ctx, t.tx, batch, noLock)
	if err != nil {
		return err
	}
	if b == nil || !slices.ContainsFunc(b.Sources, t.scope.Has) {
		return errNoBatch
	}
	t.among = map[int64]bool{}
	var event int64
	rows, _ := t.tx.Query(ctx, `SELECT event FROM redrive.batch_items WHERE batch = $1::bigint AND state = 'left_out' AND why = $2::text`, batch, whyUnknown)
	_, err = pgx.ForEachRow(rows, []any{&event}, func() error {
		t.among[event] = true
		return nil
	})
	return err
}

// find returns the terms that name no such event.
func (t *termSearch) find(ctx context.Context, terms []string) ([]string, error) {
	if len(terms) > MaxBatchTerms {
		return nil, errListTooLong
	}
	stored, hashes, ids := make([]string, len(terms)), make([][16]byte, len(terms)), make([]int64, len(terms))
	for i, term := range terms {
		stored[i], hashes[i] = inbox.Storable(term), t.service.vault.OperationHash(term)
		ids[i], _ = strconv.ParseInt(term, 10, 64)
	}
	rows, _ := t.tx.Query(ctx, `
		SELECT t.n - 1, e.id, e.source, e.route, e.type, e.status::text, e.cause, e.received_at
		FROM unnest($1::text[], $2::uuid[], $3::bigint[]) WITH ORDINALITY AS t (term, hash, id, n)
		CROSS JOIN LATERAL (
			SELECT id FROM redrive.events WHERE event_id = t.term
			UNION ALL SELECT id FROM redrive.events WHERE object_id = t.term AND object_id <> ''
			UNION ALL SELECT id FROM redrive.events WHERE operation = t.hash
			UNION ALL SELECT t.id WHERE t.id > 0 OFFSET 0) named
		CROSS JOIN LATERAL (SELECT * FROM redrive.event_states WHERE id = named.id LIMIT 1) e`, stored, hashes, ids)
	found := make([]bool, len(terms))
	var n int
	var event int64
	r := run{kind: &kind{}}
	var at time.Time
	_, err := pgx.ForEachRow(rows, []any{&n, &event, &r.source, &r.route, &r.eventType, &r.status, &r.cause, &at}, func() error {
		if t.among != nil && !t.among[event] {
			return nil
		}
		if t.scope.Has(r.source) && t.filter.matches(r) && !at.Before(t.filter.From) && (t.filter.To.IsZero() || at.Before(t.filter.To)) {
			found[n], t.events = true, append(t.events, event)
		}
		if len(t.events) > MaxBatchEvents {
			return errBatchTooLarge
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("find listed events: %w", err)
	}
	var missing []string
	for i, term := range terms {
		if !found[i] {
			missing = append(missing, term)
		}
	}
	return missing, nil
}
