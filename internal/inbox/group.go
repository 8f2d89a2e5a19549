package inbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"redrive/internal/postgres"
)

const (
	// Further writers fill the time that the first spends waiting for its flush, but
	// only for a group that is worth a statement and a flush of its own.
	maxWriters         = 4
	worthAnotherWriter = 32
	maxGroup           = 512 // the step of redrive.group_serial
	maxGroupBytes      = 4 << 20
	// A larger event is written alone, so that small ones do not wait for it.
	maxGroupedEventBytes = 256 << 10
	maxWaitingBytes      = 32 << 20
	groupTimeout         = 2 * time.Second
)

// ErrOverloaded means that more is waiting to be written than Redrive will hold in memory.
var ErrOverloaded = errors.New("too many events are waiting for the database")

// grouper runs one statement for whatever has queued up. There is no timer:
// groups grow exactly as far as the database is slow.
type grouper struct {
	statement func(context.Context, []*newcomer) error

	mu           sync.Mutex
	waiting      []waiter
	waitingBytes int
	writers      int
}

type waiter struct {
	event *newcomer
	gone  <-chan struct{}
	done  chan error
}

// join returns once the statement has run for n, or ctx has ended. After an error, n may still be in use.
func (g *grouper) join(ctx context.Context, n *newcomer) error {
	if len(n.sealed) > maxGroupedEventBytes {
		return g.statement(ctx, []*newcomer{n})
	}
	g.mu.Lock()
	if g.writers == 0 {
		// Nobody to share a commit with: spare the hand-over to another goroutine.
		g.writers++
		g.mu.Unlock()
		err := g.statement(ctx, []*newcomer{n})
		if group := g.next(); group != nil {
			go g.drain(group) // the group outlives this request
		}
		return err
	}
	if g.waitingBytes > maxWaitingBytes {
		g.mu.Unlock()
		return ErrOverloaded
	}
	done := make(chan error, 1)
	g.waiting = append(g.waiting, waiter{event: n, gone: ctx.Done(), done: done})
	g.waitingBytes += len(n.sealed)
	if g.writers < maxWriters && len(g.waiting) == worthAnotherWriter {
		g.writers++
		go func() { g.drain(g.next()) }()
	}
	g.mu.Unlock()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// next takes the next group, or retires the calling writer and returns nil.
func (g *grouper) next() []waiter {
	g.mu.Lock()
	defer g.mu.Unlock()
	var group []waiter
	taken, bytes := 0, 0
	wanted := g.writers == 1 || len(g.waiting) >= worthAnotherWriter
	for ; wanted && taken < len(g.waiting) && len(group) < maxGroup && bytes < maxGroupBytes; taken++ {
		next := g.waiting[taken]
		g.waitingBytes -= len(next.event.sealed)
		select {
		case <-next.gone:
		default:
			group = append(group, next)
			bytes += len(next.event.sealed)
		}
	}
	left := copy(g.waiting, g.waiting[taken:])
	clear(g.waiting[left:])
	g.waiting = g.waiting[:left]
	if group == nil {
		g.writers--
	}
	return group
}

func (g *grouper) drain(group []waiter) {
	for ; group != nil; group = g.next() {
		ctx, cancel := context.WithTimeout(context.Background(), groupTimeout)
		g.commit(ctx, group)
		cancel()
	}
}

// commit halves a group that PostgreSQL refuses, so that one bad event fails alone.
func (g *grouper) commit(ctx context.Context, group []waiter) {
	err := g.statement(ctx, column(group, func(member waiter) *newcomer { return member.event }))
	if _, refused := errors.AsType[*pgconn.PgError](err); refused && len(group) > 1 && !postgres.Unavailable(err) {
		g.commit(ctx, group[:len(group)/2])
		g.commit(ctx, group[len(group)/2:])
		return
	}
	for _, member := range group {
		member.done <- err
	}
}
