package proctest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"

	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/servertest"
)

var client = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func do(ctx context.Context, method, address string, header http.Header, body []byte) (servertest.Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return servertest.Reply{}, err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return servertest.Reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return servertest.Reply{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}

// Post sends a Stripe event to the source billing, signed with secret.
func Post(ctx context.Context, hooksURL, secret string, event []byte) (servertest.Reply, error) {
	stripe, err := provider.New("stripe", provider.Settings{Secrets: []string{secret}, Livemode: true})
	if err != nil {
		return servertest.Reply{}, err
	}
	address := hooksURL + "/hooks/billing"
	signed, err := stripe.Sign(provider.Message{Header: http.Header{"Content-Type": {"application/json"}}, Body: event}, secret, address, time.Now())
	if err != nil {
		return servertest.Reply{}, err
	}
	return do(ctx, http.MethodPost, address, signed.Header, signed.Body)
}

// Deliver sends events to servertest.Billing, one by one, and expects a 200 for each.
func Deliver(t testing.TB, hooksURL string, events ...[]byte) {
	t.Helper()
	for _, event := range events {
		reply, err := Post(t.Context(), hooksURL, servertest.Secret, event)
		assert.NoError(t, err)
		if reply.Status != http.StatusOK {
			t.Fatalf("%s was answered with %d: %s", gjson.GetBytes(event, "id"), reply.Status, reply.Body)
		}
	}
}

// API calls /api/v1 with a token, and expects every call to succeed.
type API struct {
	URL, Token string // URL is the console's
	t          testing.TB
}

// API issues a token to "the-ROLE".
func (in *Installation) API(consoleURL, role string) API {
	in.t.Helper()
	return API{URL: consoleURL, Token: in.Run("token", "create", "--name=the-"+role, "--role="+role), t: in.t}
}

// Get reads a path.
func (a API) Get(path string) servertest.Reply {
	a.t.Helper()
	return a.call(http.MethodGet, path, nil)
}

// Post sends a value as JSON.
func (a API) Post(path string, input any) servertest.Reply {
	a.t.Helper()
	body, err := json.Marshal(input)
	assert.NoError(a.t, err)
	return a.call(http.MethodPost, path, body)
}

func (a API) call(method, path string, body []byte) servertest.Reply {
	a.t.Helper()
	header := http.Header{"Authorization": {"Bearer " + a.Token}, "Content-Type": {"application/json"}}
	reply, err := do(a.t.Context(), method, a.URL+"/api/v1"+path, header, body)
	assert.NoError(a.t, err)
	if reply.Status >= http.StatusMultipleChoices {
		a.t.Fatalf("%s %s was answered with %d: %s", method, path, reply.Status, reply.Body)
	}
	return reply
}

// Reaches waits until the event with the provider's id is in a state, and returns it as the API lists it.
func (a API) Reaches(eventID, state string) (event gjson.Result) {
	a.t.Helper()
	servertest.Until(a.t, eventID+" is "+state, func() bool {
		event = a.Get("/events?q=" + eventID).Get("events.0")
		return event.Get("state").Str == state
	})
	return event
}

// Exec runs statements that have to succeed.
func Exec(t testing.TB, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	_, err := pool.Exec(t.Context(), sql, args...)
	assert.NoError(t, err)
}

// Select returns the single value of a query.
func Select[T any](t testing.TB, pool *pgxpool.Pool, sql string, args ...any) (value T) {
	t.Helper()
	assert.NoError(t, pool.QueryRow(t.Context(), sql, args...).Scan(&value))
	return value
}
