package inbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/config"
)

// Feed is a worker's place in one route's queue.
//
// It remembers the earliest due time that may hold work, for live events and
// for batches. A claim starts reading there, and so never wades through the
// dead index entries that an old snapshot leaves at the front of the queue.
type Feed struct {
	Route *config.Route
	// Ready fires when there may be work.
	Ready chan struct{}

	line string
	scan int // rows to look at beyond the free slots, after a turn that mostly met held events

	mu   sync.Mutex
	from map[bool]time.Time // by background
}

// feeds are this process's feeds, by line.
type feeds struct {
	mu     sync.RWMutex
	byLine map[string]*Feed
}

// Feed returns this process's feed for a route. One goroutine takes its turns.
func (in *Inbox) Feed(route *config.Route) *Feed {
	f := &Feed{Route: route, Ready: make(chan struct{}, 1), line: Line(route.Source.Name, route.Name), from: map[bool]time.Time{}}
	in.feeds.mu.Lock()
	defer in.feeds.mu.Unlock()
	if in.feeds.byLine == nil {
		in.feeds.byLine = map[string]*Feed{}
	}
	in.feeds.byLine[f.line] = f
	return f
}

// nudge may come before the commit if the source's lock is held: the turn it starts waits for that lock.
func (fs *feeds) nudge(line string, background bool, due time.Time) {
	fs.mu.RLock()
	f := fs.byLine[line]
	fs.mu.RUnlock()
	if f != nil {
		f.rewind(background, due)
	}
}

func (f *Feed) rewind(background bool, due time.Time) {
	f.mu.Lock()
	if from, ok := f.from[background]; !ok || due.Before(from) {
		f.from[background] = due
	}
	f.mu.Unlock()
	select {
	case f.Ready <- struct{}{}:
	default:
	}
}

// take hands over the place to read from; whoever leaves work behind rewinds to it.
func (f *Feed) take(background bool) (from time.Time, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	from, ok = f.from[background]
	delete(f.from, background)
	return from, ok
}

// HasWork reports whether a turn could claim anything.
func (f *Feed) HasWork() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.from) > 0
}

// Poll finds the work that no nudge announced: retries that have come due,
// and whatever other processes have added. It reports whether the outbox has rows.
func (in *Inbox) Poll(ctx context.Context) (outbox bool, err error) {
	in.feeds.mu.RLock()
	lines := slices.Collect(maps.Keys(in.feeds.byLine))
	in.feeds.mu.RUnlock()

	var batch pgx.Batch
	batch.Queue(`select ` + indexedPlans)
	batch.Queue(`
		select known.line, priority.background, first.due_at
		from unnest($1::text[]) as known (line), unnest(array[false, true]) as priority (background), lateral (
			select due_at from redrive.queue
			where line = known.line and background = priority.background and due_at <= statement_timestamp()
			order by due_at limit 1
		) first
		where not exists (select from redrive.routes where name = split_part(known.line, '/', 2) and paused_at is not null)`, lines,
	).Query(func(rows pgx.Rows) error {
		var (
			line       string
			background bool
			due        time.Time
		)
		_, err := pgx.ForEachRow(rows, []any{&line, &background, &due}, func() error {
			in.feeds.nudge(line, background, due)
			return nil
		})
		return err
	})
	batch.Queue(`select exists (select from redrive.outbox where payload is not null)`).
		QueryRow(func(row pgx.Row) error { return row.Scan(&outbox) })
	if err := in.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return false, fmt.Errorf("looking for due events: %w", err)
	}
	return outbox, nil
}
