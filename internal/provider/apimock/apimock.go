// Package apimock holds what the mock provider APIs share: outages, throttling and a request log.
package apimock

import (
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const maxLogged = 10_000

// Request is a request that a mock received.
type Request struct {
	Path   string
	Query  url.Values
	Header http.Header
}

// Trouble is why a mock will not serve a request. Each mock words it as its provider does.
type Trouble int

// The kinds of Trouble.
const (
	None Trouble = iota
	Down
	Throttled
)

// Controls are a mock's knobs. They may be turned while it serves.
type Controls struct {
	mu                              sync.Mutex
	limiter                         *rate.Limiter
	down, throttled, refuseOverlaps bool
	latency                         time.Duration
	inFlight                        map[string]int
	log                             []Request
}

// NewControls starts with the provider's documented limit.
func NewControls(perSecond float64, burst int) *Controls {
	return &Controls{limiter: rate.NewLimiter(rate.Limit(perSecond), burst), inFlight: map[string]int{}}
}

func (c *Controls) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// SetDown starts or ends an outage.
func (c *Controls) SetDown(down bool) { c.locked(func() { c.down = down }) }

// SetThrottled makes every request exceed the rate limit, or stops doing so.
func (c *Controls) SetThrottled(throttled bool) { c.locked(func() { c.throttled = throttled }) }

// SetRateLimit replaces the provider's documented limit.
func (c *Controls) SetRateLimit(perSecond float64, burst int) {
	c.locked(func() { c.limiter = rate.NewLimiter(rate.Limit(perSecond), burst) })
}

// SetLatency delays every answer.
func (c *Controls) SetLatency(latency time.Duration) { c.locked(func() { c.latency = latency }) }

// RefuseOverlaps throttles a request while another for the same path is being answered.
func (c *Controls) RefuseOverlaps(refuse bool) { c.locked(func() { c.refuseOverlaps = refuse }) }

// Requests returns the latest requests, oldest first, refused ones included.
func (c *Controls) Requests() (requests []Request) {
	c.locked(func() { requests = slices.Clone(c.log) })
	return requests
}

// Admit logs a request, waits out the latency, and says whether to serve it.
func (c *Controls) Admit(r *http.Request) (trouble Trouble) {
	var latency time.Duration
	c.locked(func() {
		c.log = append(c.log[max(0, len(c.log)-maxLogged):], Request{r.URL.Path, r.URL.Query(), r.Header.Clone()})
		switch {
		case c.down:
			trouble = Down
		case c.throttled || c.refuseOverlaps && c.inFlight[r.URL.Path] > 0 || !c.limiter.Allow():
			trouble = Throttled
		}
		latency = c.latency
		c.inFlight[r.URL.Path]++
	})
	select {
	case <-time.After(latency):
	case <-r.Context().Done():
	}
	c.locked(func() {
		if c.inFlight[r.URL.Path]--; c.inFlight[r.URL.Path] == 0 {
			delete(c.inFlight, r.URL.Path)
		}
	})
	return trouble
}

// Reply writes a JSON answer.
func Reply(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body)) //nolint:gosec // JSON, to a client that may have gone
}
