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
	// Up to here a body takes room only as its bytes arrive, and never queues behind a larger one.
	mediumBodyBytes = 1 << 20
	mediumRoomBytes = 32 << 20
	// Larger bodies reserve all their room at once, so that some of them can always finish.
	largeRoomBytes = 64 << 20
	roomWait       = 2 * time.Second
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
	limit         int64
	medium, large *semaphore.Weighted
	small         sync.Pool
}

func newBodies(limit int64) *bodies {
	return &bodies{
		limit: limit, medium: semaphore.NewWeighted(mediumRoomBytes), large: semaphore.NewWeighted(max(largeRoomBytes, limit+1)),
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
	for err == nil && !ended && int64(len(body)) <= b.limit {
		room, size := b.nextRoom(r.ContentLength, int64(len(body)))
		if err = reserve(r.Context(), room, size); err != nil {
			break
		}
		body = append(make([]byte, 0, size), body...)
		release()
		release = func() { room.Release(size) }
		setReadTime(w, readGrace+time.Duration(size/minBytesPerSecond)*time.Second)
		body, ended, err = fill(r.Body, body)
	}
	if err == nil && int64(len(body)) > b.limit {
		err = errTooLarge
	}
	if err != nil {
		b.discard(w, r)
	}
	return body, release, err
}

// nextRoom allows one byte more than there should be, to see the end or the excess.
func (b *bodies) nextRoom(declared, read int64) (room *semaphore.Weighted, size int64) {
	most := b.limit + 1
	if declared >= 0 {
		most = declared + 1
	}
	if declared >= mediumBodyBytes || read >= mediumBodyBytes {
		return b.large, most
	}
	return b.medium, min(most, 4*read)
}

func reserve(ctx context.Context, room *semaphore.Weighted, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, roomWait)
	defer cancel()
	if room.Acquire(ctx, size) != nil {
		return errNoRoom
	}
	return nil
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
