package review

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
)

// Filter selects events. Its zero value selects all that the caller may see.
type Filter struct {
	State  inbox.State  `json:"state,omitempty"`
	Status inbox.Status `json:"status,omitempty"` // one of the kinds of pending
	Source string       `json:"source,omitempty"`
	Route  string       `json:"route,omitempty"`
	Type   string       `json:"type,omitempty"`
	Cause  int64        `json:"cause,string,omitempty"`
	// Query must equal the event's id, its object's id or its operation key. A key may hold hidden values, so it is never stored.
	Query string    `json:"q,omitempty"`
	From  time.Time `json:"from,omitzero"` // received at or after
	To    time.Time `json:"to,omitzero"`   // received before
}

const maxTermLength = 2048

var pendingWords = map[inbox.Status]string{
	inbox.StatusReady:         "queued",
	inbox.StatusRunning:       "running",
	inbox.StatusRetry:         "waiting for a retry",
	inbox.StatusProvider:      "waiting for the provider",
	inbox.StatusHeldOrder:     "held behind an earlier event",
	inbox.StatusHeldOperation: "held by another event of their operation",
}

// clean returns the filter without stray spaces, or says what is wrong with it.
func (f Filter) clean() (Filter, error) {
	f.State = inbox.State(strings.ToLower(strings.TrimSpace(string(f.State))))
	f.Status = inbox.Status(strings.ToLower(strings.TrimSpace(string(f.Status))))
	for _, text := range []*string{&f.Source, &f.Route, &f.Type, &f.Query} {
		if *text = strings.TrimSpace(*text); len(*text) > maxTermLength {
			return f, fault.New(fault.Invalid, "A filter's values can be at most %d bytes long.", maxTermLength)
		}
	}
	switch {
	case f.State != "" && !slices.Contains(inbox.States, f.State):
		return f, fault.New(fault.Invalid, "The state must be pending, failed, done, unsupported, conflict or dismissed.")
	case f.Status != "" && pendingWords[f.Status] == "":
		return f, fault.New(fault.Invalid, "The status must be ready, running, retry, provider, held_order or held_operation.")
	case !f.From.IsZero() && !f.To.IsZero() && f.To.Before(f.From):
		return f, fault.New(fault.Invalid, `"to" is earlier than "from".`)
	}
	return f, nil
}

// matches applies all of the filter but its query and times.
func (f Filter) matches(r run) bool {
	return (f.State == "" || f.State == r.status.State()) &&
		(f.Status == "" || f.Status == r.status) &&
		(f.Source == "" || f.Source == r.source) &&
		(f.Route == "" || f.Route == r.route) &&
		(f.Type == "" || f.Type == r.eventType) &&
		(f.Cause == 0 || f.Cause == r.cause)
}

// countable reports whether the rollups know how many events match.
func (f Filter) countable() bool { return f.Query == "" && f.From.IsZero() && f.To.IsZero() }

// Sentence states the filter, such as "Failed events on route fulfilment".
// It names the cause by its summary if one is given, and never repeats the query.
func (f Filter) Sentence(causeSummary string) Sentence {
	s := say("All events")
	switch {
	case f.Status != "":
		s = say("Pending events that are ", pendingWords[f.Status])
	case f.State == inbox.Conflict:
		s = say("Conflicting events")
	case f.State != "":
		s = say(Capitalised(string(f.State)), " events")
	}
	if causeSummary == "" && f.Cause != 0 {
		causeSummary = strconv.FormatInt(f.Cause, 10)
	}
	for _, clause := range [][3]string{
		{" of type ", f.Type, ""}, {" from ", f.Source, ""}, {" on route ", f.Route, ""},
		{" with the cause “", strings.TrimSuffix(causeSummary, "."), "”"},
	} {
		if clause[1] != "" {
			s = s.say(clause[0], postgres.Text(clause[1]), clause[2])
		}
	}
	if f.Query != "" {
		s = s.say(" matching one id or operation key")
	}
	switch {
	case !f.From.IsZero() && !f.To.IsZero():
		s = s.say(", received from ").at(f.From).say(" until ").at(f.To)
	case !f.From.IsZero():
		s = s.say(", received since ").at(f.From)
	case !f.To.IsZero():
		s = s.say(", received before ").at(f.To)
	}
	return s
}

// Span limits a list to the times from From and before To. Either may be zero.
type Span struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

func (s Span) filter() (Filter, error) { return Filter{From: s.From, To: s.To}.clean() }

// Order is the order of a list of events.
type Order string

// The orders.
const (
	NewestFirst    Order = ""
	AttentionFirst Order = "attention" // failed, then pending, then the rest; each newest first
)

// The bounds of a page.
const (
	DefaultLimit = 50
	MaxLimit     = 500
)

// Paging picks one page of a list. Its zero value is the first page, newest first.
type Paging struct {
	Cursor string
	Limit  int
	Order  Order
}

// limit is the size of the page. Asking for more than the most gets the most.
func (p Paging) limit() (int, error) {
	switch {
	case p.Limit < 0:
		return 0, fault.New(fault.Invalid, "The limit must be between 1 and %d.", MaxLimit)
	case p.Limit == 0:
		return DefaultLimit, nil
	}
	return min(p.Limit, MaxLimit), nil
}

var errCursor = fault.New(fault.Invalid, "That cursor does not belong to this list. Start again from the first page.")
