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
	worthAnotherWriter = 16
	maxGroup           = 512 // the step of redrive.group_serial
	maxGroupBytes      = 4 << 20
	// A larger event is written alone, so that small ones do not wait for it.
	maxGroupedEventBytes = 256 << 10
	maxWaitingBytes      = 32 << 20
	groupTimeout         = 2 * time.Second
)

// ErrOverloaded means that more is waiting to be written than Redrive will hold in memory.
var ErrOverloaded = errors.New("too many events are waiting for the database")

// writer commits whatever has queued up in one statement. There is no timer:
// groups grow exactly as far as the database is slow.
type writer struct {
	store func(context.Context, []*newcomer) error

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

// write returns once n is flushed or ctx has ended. After an error, n may still be in use.
func (w *writer) write(ctx context.Context, n *newcomer) error {
	if len(n.sealed) > maxGroupedEventBytes {
		return w.store(ctx, []*newcomer{n})
	}
	w.mu.Lock()
	if w.writers == 0 {
		// Nobody to share a commit with: spare the hand-over to another goroutine.
		w.writers++
		w.mu.Unlock()
		err := w.store(ctx, []*newcomer{n})
		if group := w.next(); group != nil {
			go w.drain(group) // the group outlives this request
		}
		return err
	}
	if w.waitingBytes > maxWaitingBytes {
		w.mu.Unlock()
		return ErrOverloaded
	}
	done := make(chan error, 1)
	w.waiting = append(w.waiting, waiter{event: n, gone: ctx.Done(), done: done})
	w.waitingBytes += len(n.sealed)
	if w.writers < maxWriters && len(w.waiting) == worthAnotherWriter {
		w.writers++
		go func() { w.drain(w.next()) }()
	}
	w.mu.Unlock()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// next takes the next group, or retires the calling writer and returns nil.
func (w *writer) next() []waiter {
	w.mu.Lock()
	defer w.mu.Unlock()
	var group []waiter
	taken, bytes := 0, 0
	wanted := w.writers == 1 || len(w.waiting) >= worthAnotherWriter
	for ; wanted && taken < len(w.waiting) && len(group) < maxGroup && bytes < maxGroupBytes; taken++ {
		next := w.waiting[taken]
		w.waitingBytes -= len(next.event.sealed)
		select {
		case <-next.gone:
		default:
			group = append(group, next)
			bytes += len(next.event.sealed)
		}
	}
	left := copy(w.waiting, w.waiting[taken:])
	clear(w.waiting[left:])
	w.waiting = w.waiting[:left]
	if group == nil {
		w.writers--
	}
	return group
}

func (w *writer) drain(group []waiter) {
	for ; group != nil; group = w.next() {
		ctx, cancel := context.WithTimeout(context.Background(), groupTimeout)
		w.commit(ctx, group)
		cancel()
	}
}

// commit halves a group that PostgreSQL refuses, so that one bad event fails alone.
func (w *writer) commit(ctx context.Context, group []waiter) {
	err := w.store(ctx, column(group, func(member waiter) *newcomer { return member.event }))
	if _, refused := errors.AsType[*pgconn.PgError](err); refused && len(group) > 1 && !postgres.Unavailable(err) {
		w.commit(ctx, group[:len(group)/2])
		w.commit(ctx, group[len(group)/2:])
		return
	}
	for _, member := range group {
		member.done <- err
	}
}
