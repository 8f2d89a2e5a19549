package drill

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/servertest"
)

const (
	parallelStories = 32
	resendAfter     = 50 * time.Millisecond
)

// sender is the provider and the load balancer: it spreads events over the processes, and sends
// each again until it is acknowledged, but never after.
type sender struct {
	t       *testing.T
	targets []atomic.Pointer[string] // hooks URLs; nil while a process is down
	turn    atomic.Int64
	stories int // begun so far
	running sync.WaitGroup

	tries, acknowledgements []atomic.Int32 // by event
	unanswered, refused     atomic.Int64
	// written, if set, runs when a request has left for the target of that index.
	written atomic.Pointer[func(e event, target int)]
}

func newSender(t *testing.T, maxEvents int, hooksURLs ...string) *sender {
	s := &sender{
		t: t, targets: make([]atomic.Pointer[string], len(hooksURLs)),
		tries: make([]atomic.Int32, maxEvents), acknowledgements: make([]atomic.Int32, maxEvents),
	}
	for i, hooksURL := range hooksURLs {
		s.pointAt(i, hooksURL)
	}
	t.Cleanup(s.running.Wait)
	return s
}

func (s *sender) pointAt(target int, hooksURL string) { s.targets[target].Store(&hooksURL) }

func (s *sender) withdraw(target int) { s.targets[target].Store(nil) }

func (s *sender) events() int { return s.stories * storyLength }

// begin sends the next stories in the background. The channel closes when all are acknowledged.
func (s *sender) begin(stories int) <-chan struct{} {
	queue := make(chan int, stories)
	for range stories {
		queue <- s.stories
		s.stories++
	}
	close(queue)
	var telling sync.WaitGroup
	for range parallelStories {
		telling.Go(func() {
			for story := range queue {
				s.tell(story)
			}
		})
	}
	acknowledged := make(chan struct{})
	s.running.Go(func() {
		telling.Wait()
		close(acknowledged)
	})
	return acknowledged
}

func (s *sender) tell(story int) {
	for _, e := range storyEvents(story) {
		var twin sync.WaitGroup
		if e.repeated() {
			twin.Go(func() { s.deliver(e) })
		}
		s.deliver(e)
		twin.Wait()
	}
}

func (s *sender) deliver(e event) {
	for ctx := s.t.Context(); ctx.Err() == nil && !s.try(ctx, e); {
		time.Sleep(resendAfter)
	}
}

func (s *sender) try(ctx context.Context, e event) (finished bool) {
	target := int(s.turn.Add(1)) % len(s.targets)
	hooksURL := s.targets[target].Load()
	if hooksURL == nil {
		return false
	}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) {
		s.tries[e].Add(1)
		if written := s.written.Load(); written != nil {
			(*written)(e, target)
		}
	}})
	reply, err := proctest.Post(ctx, *hooksURL, servertest.Secret, e.body())
	switch {
	case err != nil:
		s.unanswered.Add(1)
		return false
	case reply.Status == http.StatusServiceUnavailable && reply.Header.Get("Retry-After") != "":
		s.refused.Add(1)
		return false
	case reply.Status == http.StatusOK:
		s.acknowledgements[e].Add(1)
	default:
		s.t.Errorf("%s was answered with %d: %s", e.id(), reply.Status, reply.Body)
	}
	return true
}

// await receives from a channel, or ends the test after two minutes.
func await[T any](t *testing.T, what string, signal <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-signal:
	case <-time.After(2 * time.Minute):
		t.Fatalf("gave up waiting until %s", what)
	}
	return value
}

// send returns once the next stories are acknowledged.
func (s *sender) send(stories int) {
	s.t.Helper()
	await(s.t, "every event is acknowledged", s.begin(stories))
}
