package review

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"redrive/internal/access"
	"redrive/internal/fault"
	"redrive/internal/inbox"
)

// Summary counts the events in every state.
func (s *Service) Summary(ctx context.Context, p *access.Principal) (Summary, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (Summary, error) {
		totals, err := r.totals(ctx)
		return Summary{States: countStates(totals)}, err
	})
}

// FilterOptions lists the sources, routes and types that p can filter by.
func (s *Service) FilterOptions(ctx context.Context, p *access.Principal) (FilterOptions, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (FilterOptions, error) {
		runs, err := r.runs(ctx)
		return r.filterOptions(runs), err
	})
}

func (r *reading) filterOptions(runs []run) FilterOptions {
	var sources, routes, types []string
	for _, source := range r.sources(runs) {
		sources = append(sources, source.Name)
		for _, route := range source.Routes {
			routes = append(routes, route.Name)
		}
	}
	for _, n := range runs {
		sources, routes, types = append(sources, n.source), append(routes, n.route), append(types, n.eventType)
	}
	named := func(value string) bool { return value != "" }
	return FilterOptions{Sources: sortedSet(sources), Routes: where(sortedSet(routes), named), Types: where(sortedSet(types), named)}
}

// Events returns one page of the events that match a filter.
func (s *Service) Events(ctx context.Context, p *access.Principal, f Filter, page Paging) (EventList, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (list EventList, err error) {
		if f, err = f.clean(); err != nil {
			return list, err
		}
		start, limit, err := page.start()
		if err != nil {
			return list, err
		}
		var markFrom int64
		r.ask(`select redrive.first_event_id(now())`, nil, []any{&markFrom}, nil)
		if f.Cause != 0 {
			args := r.scopeArgs()
			args["id"] = f.Cause
			r.ask(`select summary from redrive.causes where id = @id::bigint and `+inScope, args, []any{&list.Cause}, nil)
		}
		runs, err := r.runs(ctx)
		if err != nil {
			return list, err
		}
		ids, next, err := r.page(ctx, runs, f, page.Order, start, limit)
		if err != nil {
			return list, err
		}
		r.askEvents(ids, &list.Events)
		list.NextCursor, list.Options = next, r.filterOptions(runs)

		matches := total(where(runs, f.matches))
		if f.countable() {
			anyState := f
			anyState.State, anyState.Status = "", ""
			list.Total, list.States = &matches, countStates(where(runs, anyState.matches))
		} else if page.Cursor == "" && next == nil {
			list.Total = new(int64(len(ids)))
		}
		for _, id := range ids {
			markFrom = max(markFrom, id+1)
		}
		list.Mark = fmt.Sprintf("%d-%d", markFrom, matches)
		err = r.send(ctx)
		return list, err
	})
}

// place is a position in a list: among the events of one rank, before one id.
type place struct {
	rank   int
	before int64
}

const lastRank = 2

func (o Order) rank(status inbox.Status) int {
	switch {
	case o == AttentionFirst && status == inbox.StatusFailed:
		return 0
	case o == AttentionFirst && status.State() == inbox.Pending:
		return 1
	}
	return lastRank
}

func (p place) cursor() *string { return new(fmt.Sprintf("%d-%d", p.rank, p.before)) }

// pair reads the two numbers of a cursor or a mark.
func pair(text string) (first, second int64, ok bool) {
	left, right, _ := strings.Cut(strings.TrimSpace(text), "-")
	first, leftErr := strconv.ParseInt(left, 10, 64)
	second, rightErr := strconv.ParseInt(right, 10, 64)
	return first, second, leftErr == nil && rightErr == nil && second >= 0
}

func (p Paging) start() (place, int, error) {
	if p.Order != NewestFirst && p.Order != AttentionFirst {
		return place{}, 0, fault.New(fault.Invalid, "The order must be %s, or left out for newest first.", AttentionFirst)
	}
	limit, err := p.limit()
	if err != nil || p.Cursor == "" {
		return place{before: math.MaxInt64}, limit, err
	}
	rank, before, ok := pair(p.Cursor)
	if !ok || rank > lastRank || p.Order != AttentionFirst && rank != lastRank {
		return place{}, 0, errCursor
	}
	return place{int(rank), before}, limit, nil
}

// page reads one id more than it returns, to learn whether there is a next page.
func (r *reading) page(ctx context.Context, all []run, f Filter, order Order, from place, limit int) (ids []int64, next *string, err error) {
	matching := where(all, f.matches)
	var last place
	for at := from; at.rank <= lastRank && len(ids) <= limit; at = (place{at.rank + 1, math.MaxInt64}) {
		runs := where(matching, func(n run) bool { return order.rank(n.status) == at.rank })
		w, had := window{before: at.before, limit: limit + 1 - len(ids)}, len(ids)
		var found []int64
		if r.scope.All && f.Query == "" && len(runs) == len(all) {
			r.askIDs(allEventsSQL, w.args(f), &found)
			err = r.send(ctx)
		} else {
			found, err = r.newest(ctx, runs, f, w)
		}
		if err != nil {
			return nil, nil, err
		}
		ids = append(ids, found...)
		if kept := min(len(ids), limit); kept > had {
			last = place{at.rank, ids[kept-1]}
		}
	}
	if len(ids) > limit {
		return ids[:limit], last.cursor(), nil
	}
	return ids, nil, nil
}

const mostNews = 100

// NewSince counts what has joined a list since the read that gave the mark:
// events received since, or the growth of its total if that is more.
func (s *Service) NewSince(ctx context.Context, p *access.Principal, f Filter, mark string) (News, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (news News, err error) {
		if f, err = f.clean(); err != nil {
			return news, err
		}
		from, before, ok := pair(mark)
		if !ok {
			return news, errCursor
		}
		runs, err := r.runs(ctx)
		if err != nil {
			return news, err
		}
		runs = where(runs, f.matches)
		if growth := total(runs) - before; f.countable() {
			if news.Count = max(growth, 0); growth >= mostNews {
				return news, nil
			}
		}
		ids, err := r.newest(ctx, runs, f, window{from: from, before: math.MaxInt64, limit: mostNews})
		return News{Count: max(news.Count, int64(len(ids))), AtLeast: len(ids) == mostNews}, err
	})
}
