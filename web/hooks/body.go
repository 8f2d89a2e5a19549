package hooks

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Nearly every webhook fits here, and so never waits for room.
	smallBodyBytes = 16 << 10
	// All larger bodies together take at most this, or one body at the limit.
	roomBytes = 64 << 20
	roomWait  = 2 * time.Second
	// Whoever holds room has to keep sending at this pace.
	minBytesPerSecond = 1 << 20
	readGrace         = 5 * time.Second
)

var (
	errTooLarge = errors.New("the body is over the limit")
	errNoRoom   = errors.New("too many large bodies are being received")
)

// bodies reads request bodies within a size limit and a shared memory budget.
type bodies struct {
	limit int64
	room  *semaphore.Weighted
	small sync.Pool
}

func newBodies(limit int64) *bodies {
	return &bodies{
		limit: limit, room: semaphore.NewWeighted(max(roomBytes, limit+1)),
		small: sync.Pool{New: func() any { return new([smallBodyBytes]byte) }},
	}
}

// read returns a body that is valid until release is called.
func (b *bodies) read(w http.ResponseWriter, r *http.Request) (body []byte, release func(), err error) {
	if r.ContentLength > b.limit {
		if r.Header.Get("Expect") == "" {
			b.discard(w, r)
		}
		return nil, func() {}, errTooLarge
	}
	buffer, _ := b.small.Get().(*[smallBodyBytes]byte)
	release = func() { b.small.Put(buffer) }
	body, ended, err := fill(r.Body, buffer[:0])
	if err == nil && !ended {
		release = func() {}
		body, err = b.readLarge(w, r, body, &release)
	}
	if err == nil && int64(len(body)) > b.limit {
		b.discard(w, r)
		err = errTooLarge
	}
	return body, release, err
}

func (b *bodies) readLarge(w http.ResponseWriter, r *http.Request, start []byte, release *func()) ([]byte, error) {
	// One byte more than there should be, to see the end or the excess.
	most := b.limit + 1
	if r.ContentLength >= 0 {
		most = r.ContentLength + 1
	}
	ctx, cancel := context.WithTimeout(r.Context(), roomWait)
	defer cancel()
	if b.room.Acquire(ctx, most) != nil {
		b.discard(w, r)
		return nil, errNoRoom
	}
	body, ended, err := start, false, error(nil)
	for err == nil && !ended && int64(len(body)) < most {
		size := most
		if r.ContentLength < 0 {
			size = min(most, 8*int64(len(body)))
		}
		setReadTime(w, readGrace+time.Duration(size/minBytesPerSecond)*time.Second)
		body, ended, err = fill(r.Body, append(make([]byte, 0, size), body...))
	}
	held := min(most, int64(cap(body)))
	b.room.Release(most - held)
	*release = func() { b.room.Release(held) }
	return body, err
}

// fill reads until the buffer is full or the body has ended.
func fill(from io.Reader, buffer []byte) (filled []byte, ended bool, err error) {
	for len(buffer) < cap(buffer) {
		n, err := from.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		if errors.Is(err, io.EOF) {
			return buffer, true, nil
		}
		if err != nil {
			return nil, false, err
		}
	}
	return buffer, false, nil
}

// discard briefly reads on, because many senders see no answer until they have sent everything.
func (b *bodies) discard(w http.ResponseWriter, r *http.Request) {
	setReadTime(w, 400*time.Millisecond)
	_, _ = io.CopyN(io.Discard, r.Body, 2*b.limit)
}

func setReadTime(w http.ResponseWriter, d time.Duration) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(d))
}
