package providermock

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"redrive/internal/provider/apimock"
)

// Paddle imitates the Billing API. Its resources have paths such as "/subscriptions/sub_1".
type Paddle struct {
	*apimock.Controls
	Endpoint
	resources

	mu     sync.Mutex
	events []gjson.Result
}

// NewPaddle starts a Paddle API that allows 240 requests a minute, until the test ends.
func NewPaddle(t testing.TB) *Paddle {
	p := &Paddle{Controls: apimock.NewControls(4, 240)}
	p.Endpoint = Endpoint{serve(t, p), "pdl_live_apikey_mock", "pdl_ntfset_mock"}
	return p
}

// AddEvent puts an event on record. Events are listed in the order of their ids, as text.
func (p *Paddle) AddEvent(body []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events = append(p.events, gjson.Parse(string(body)))
}

func (p *Paddle) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	trouble := p.Admit(r)
	object, found := p.resource(r.URL.Path)
	switch {
	case trouble == apimock.Down:
		paddleError(w, http.StatusServiceUnavailable, "service_unavailable")
	case r.Header.Get("Authorization") != "Bearer "+p.Key:
		paddleError(w, http.StatusForbidden, "invalid_token")
	case trouble == apimock.Throttled:
		w.Header().Set("Retry-After", "2")
		paddleError(w, http.StatusTooManyRequests, "too_many_requests")
	case r.URL.Path == "/events":
		p.list(w, r)
	case r.URL.Path == "/event-types":
		paddleList(w, "", false)
	case r.URL.Path == "/adjustments":
		object, _ = p.resource("/adjustments/" + r.FormValue("id"))
		paddleList(w, object, false)
	case found && !strings.HasPrefix(r.URL.Path, "/adjustments/"):
		apimock.Reply(w, http.StatusOK, `{"data":`+object+`,"meta":{"request_id":"mock"}}`)
	default:
		paddleError(w, http.StatusNotFound, "not_found")
	}
}

func paddleError(w http.ResponseWriter, status int, code string) {
	apimock.Reply(w, status, fmt.Sprintf(`{"error":{"type":"request_error","code":%q},"meta":{"request_id":"mock"}}`, code))
}

func paddleList(w http.ResponseWriter, data string, more bool) {
	apimock.Reply(w, http.StatusOK, fmt.Sprintf(`{"data":[%s],"meta":{"request_id":"mock","pagination":{"has_more":%t}}}`, data, more))
}

func (p *Paddle) list(w http.ResponseWriter, r *http.Request) {
	direction, known := map[string]int{"": -1, "id[DESC]": -1, "id[ASC]": 1}[r.FormValue("order_by")]
	from, fromErr := timeParameter(r, "from", time.Time{})
	to, toErr := timeParameter(r, "to", time.Now().Add(time.Hour))
	if !known || fromErr != nil || toErr != nil {
		paddleError(w, http.StatusBadRequest, "invalid_field")
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	compare := func(e gjson.Result, id string) int { return direction * strings.Compare(e.Get("event_id").Str, id) }
	slices.SortFunc(p.events, func(a, b gjson.Result) int { return compare(a, b.Get("event_id").Str) })
	var rows []string
	for _, e := range p.events {
		at, after := e.Get("occurred_at").Time(), r.FormValue("after")
		if (after == "" || compare(e, after) > 0) && time.Since(at) < 90*24*time.Hour && !at.Before(from) && at.Before(to) {
			rows = append(rows, e.Raw)
		}
	}
	size := min(pageSize(r, 50, 200), len(rows))
	paddleList(w, strings.Join(rows[:size], ","), len(rows) > size)
}

func timeParameter(r *http.Request, name string, absent time.Time) (time.Time, error) {
	if r.FormValue(name) == "" {
		return absent, nil
	}
	return time.Parse(time.RFC3339, r.FormValue(name))
}
