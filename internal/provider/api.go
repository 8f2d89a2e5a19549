package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Fetcher gets the current state of an event's object from the provider's API.
type Fetcher interface {
	// CanFetch says in plain words why this event's object cannot be fetched.
	CanFetch(m Message, e Event) error
	// FetchKey is equal for events that may share one fetch: same object, account and API version.
	FetchKey(m Message, e Event) string
	// Fetch makes one request. A tombstone is a success. Its error is an *APIError, unless ctx
	// was cancelled.
	Fetch(ctx context.Context, m Message, e Event) ([]byte, error)
	// WithObject returns the original envelope with its object replaced by a fetched one.
	WithObject(m Message, object []byte) (Message, error)
	// Rate is how many requests a second Redrive may spend, fetching and listing together.
	Rate() float64
}

// FetcherOf reports false for a source without an API key, or whose provider cannot fetch.
func FetcherOf(s Sender) (Fetcher, bool) {
	fetcher, ok := s.(Fetcher)
	return fetcher, ok
}

// Lister pages through the events that the provider has on record.
type Lister interface {
	// List returns one page, in no promised order. A window is covered once Next is "".
	List(ctx context.Context, r ListRequest) (Page, error)
	// Keeps is how far back the provider's record goes.
	Keeps() time.Duration
	// Interval is how often to list, by default.
	Interval() time.Duration
}

// ListRequest asks for one page. Only Cursor may change between the pages of one window.
type ListRequest struct {
	From, To time.Time // both included
	Types    []string  // MatchType patterns; none means every type
	Account  string    // a Stripe connected account; the other providers ignore it
	Cursor   string    // the previous page's Next

	// Wait, if set, is called before each request.
	Wait func(ctx context.Context) error
	// Missing, if set, picks the event ids that are not stored yet. Only providers that spend
	// a request on each event call it, so a page may still hold stored events.
	Missing func(ctx context.Context, ids []string) ([]string, error)
}

// Page holds kept, unsigned messages. It may be empty and still have a Next.
type Page struct {
	Messages []Message
	Next     string // printable ASCII; "" at the end
}

// ListerOf returns the source's Lister, or says in plain words why it has none.
func ListerOf(s Sender) (Lister, error) {
	if limited, ok := s.(interface{ cannotList() error }); ok {
		if err := limited.cannotList(); err != nil {
			return nil, err
		}
	}
	if lister, ok := s.(Lister); ok {
		return lister, nil
	}
	return nil, errors.New("this provider offers no list of past events")
}

// listsWithKey marks a sender that would be a Lister if its source had an API key.
type listsWithKey struct{}

func (listsWithKey) cannotList() error { return ErrNoAPIKey }

func (r ListRequest) wants(eventType string) bool {
	return len(r.Types) == 0 || slices.ContainsFunc(r.Types, func(pattern string) bool { return MatchType(pattern, eventType) })
}

// covers compares whole seconds, which is all that some providers record.
func (r ListRequest) covers(at time.Time) bool {
	return !r.startsAfter(at) && at.Unix() <= r.To.Unix()
}

func (r ListRequest) startsAfter(at time.Time) bool { return at.Unix() < r.From.Unix() }

// ErrNoAPIKey is the answer of Probe and ListerOf for a source that has no API key.
var ErrNoAPIKey = errors.New("the source has no api_key")

// Probe tries the source's API key with one harmless read.
func Probe(ctx context.Context, s Sender) error {
	if prober, ok := s.(interface{ probe(context.Context) error }); ok {
		return prober.probe(ctx)
	}
	return ErrNoAPIKey
}

// APIClass is what an API's refusal means for the caller.
type APIClass string

// Throttled and Down pass with time; the others need a person.
const (
	Throttled APIClass = "throttled"
	Down      APIClass = "down"
	NotFound  APIClass = "not_found"
	Forbidden APIClass = "forbidden"
	Invalid   APIClass = "invalid"
)

// APIError is a failed request to a provider. Its text is safe for every viewer.
type APIError struct {
	Class      APIClass
	Status     int           // 0 if no answer came
	RetryAfter time.Duration // 0 if the provider named no time
	Detail     string        // Redrive's own words, never the provider's
}

func (e *APIError) Error() string {
	text := map[APIClass]string{
		Throttled: "the provider is limiting requests",
		Down:      "the provider's API is unavailable",
		NotFound:  "the provider found no such object for this API key",
		Forbidden: "the provider refused the API key",
		Invalid:   "the provider's API could not be used",
	}[e.Class]
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	if e.Status != 0 {
		text += fmt.Sprintf(" (HTTP %d)", e.Status)
	}
	return text
}

// MaxRetryAfter is the longest wait that a Retry-After header can ask for.
const MaxRetryAfter = time.Hour

// RetryAfter reads a Retry-After header, in seconds or as a date. It returns 0 for one that is
// absent or nonsense, and otherwise between a second and MaxRetryAfter.
func RetryAfter(header string, now time.Time) time.Duration {
	header = strings.TrimSpace(header)
	if at, err := http.ParseTime(header); err == nil {
		return boundedWait(at.Sub(now).Seconds())
	}
	seconds, err := strconv.ParseFloat(header, 64)
	if err != nil || strings.Trim(header, "0123456789.") != "" {
		return 0
	}
	return boundedWait(seconds)
}

func boundedWait(seconds float64) time.Duration {
	return time.Duration(min(max(seconds, 1), MaxRetryAfter.Seconds()) * float64(time.Second))
}
