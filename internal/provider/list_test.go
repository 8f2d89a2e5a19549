package provider_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"redrive/internal/provider"
	"redrive/internal/provider/apimock"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/providermock"
)

// history is 450 events a second apart. Every third is of the type that the tests do not ask for.
type history struct{ start time.Time }

func newHistory() history { return history{time.Now().Add(-time.Hour).Truncate(time.Second).UTC()} }

func (h history) at(n int) time.Time { return h.start.Add(time.Duration(n) * time.Second) }

func (h history) each(add func(id, action string, at time.Time)) {
	for n := range 450 {
		add(fmt.Sprintf("evt_%03d", n), []string{"other", "paid", "paid"}[n%3], h.at(n))
	}
}

// window asks for events 100 to 400, both included.
func (h history) window(types ...string) (r provider.ListRequest, want []string) {
	r = provider.ListRequest{From: h.at(100), To: h.at(400), Types: types}
	h.each(func(id, action string, at time.Time) {
		if action == "paid" && !at.Before(r.From) && !at.After(r.To) {
			want = append(want, id)
		}
	})
	return r, want
}

// listAll uses a new Sender for each page, as a restarted process would.
func listAll(t *testing.T, name string, settings provider.Settings, r provider.ListRequest) (ids []string, events []provider.Event) {
	for {
		s := assert.Must(provider.New(name, settings))
		page := assert.Must(assert.Must(provider.ListerOf(s)).List(t.Context(), r))
		for _, m := range page.Messages {
			assert.Equal(t, "kept", m, s.Keep(m))
			events = append(events, assert.Must(s.Parse(m)))
			ids = append(ids, events[len(events)-1].ID)
		}
		if r.Cursor = page.Next; r.Cursor == "" {
			slices.Sort(ids)
			return ids, events
		}
	}
}

func TestStripeListsOnlyWhatRoutesTake(t *testing.T) {
	api, h := providermock.NewStripe(t), newHistory()
	h.each(func(id, action string, at time.Time) {
		api.AddEvent(fmt.Appendf(nil, `{"id":%q,"object":"event","type":"invoice.%s","created":%d}`, id, action, at.Unix()))
	})
	many := []string{"invoice.paid"}
	for n := range 20 {
		many = append(many, fmt.Sprint("type.", n))
	}
	for _, c := range []struct {
		types    []string
		requests int // 201 of the window's 301 events are wanted, at 100 a page
	}{{[]string{"invoice.paid", "plan.created"}, 3}, {[]string{"*.paid"}, 3}, {[]string{"*.paid", "plan.*"}, 4}, {many, 4}} {
		r, want := h.window(c.types...)
		before, waits := len(api.Requests()), 0
		r.Wait = func(context.Context) error { waits++; return nil }
		ids, _ := listAll(t, "stripe", api.Settings(), r)
		assert.Equal(t, "events", ids, want)
		assert.Equal(t, "requests and waits", []int{len(api.Requests()) - before, waits}, []int{c.requests, c.requests})
	}
}

func TestStripeListsThinEventsOnlyWhereTheyAreExpected(t *testing.T) {
	api, h := providermock.NewStripe(t), newHistory()
	h.each(func(id, action string, at time.Time) {
		api.AddEvent(fmt.Appendf(nil, `{"id":%q,"object":"v2.core.event","type":"v2.a.%s","created":%q}`, id, action, at.Format(time.RFC3339)))
	})
	api.AddEvent(fmt.Appendf(nil, `{"id":"snapshot","object":"event","type":"invoice.paid","created":%d}`, h.at(200).Unix()))
	list := func(settings provider.Settings, types ...string) []string {
		r, _ := h.window(types...)
		ids, _ := listAll(t, "stripe", settings, r)
		return ids
	}
	_, thin := h.window()
	assert.Equal(t, "a wildcard", list(api.Settings(), "*"), []string{"snapshot"})
	assert.Equal(t, "both kinds", list(api.Settings(), "v2.a.paid", "invoice.paid"), append(slices.Clone(thin), "snapshot"))
	settings := api.Settings()
	settings.ThinEvents = true
	assert.Equal(t, "a wildcard at a thin destination", list(settings, "*.paid"), thin)
}

func TestStripeListedEventsCarryTheirAccount(t *testing.T) {
	settings := serve(t, "stripe", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "account header", r.Header.Get("Stripe-Account"), "acct_1")
		apimock.Reply(w, http.StatusOK, `{"data":[{"id":"evt_1","type":"a","created":1800000000}],"has_more":false}`)
	})
	_, events := listAll(t, "stripe", settings, provider.ListRequest{From: now, To: now, Account: "acct_1"})
	assert.Equal(t, "account", events[0].Account, "acct_1")
}

func TestGitHubFetchesEachMissingDeliveryOnce(t *testing.T) {
	api, h := providermock.NewGitHub(t), newHistory()
	h.each(func(id, action string, at time.Time) {
		d := providermock.Delivery{GUID: id, Event: "issues", At: at, Payload: []byte(`{"action":"` + action + `"}`), Form: id > "evt_200"}
		api.AddDelivery(d)
		if id == "evt_400" {
			api.AddDelivery(d) // a redelivery
			api.AddDelivery(providermock.Delivery{GUID: "ping", Event: "ping", At: at, Payload: []byte(`{"action":"paid"}`)})
		}
	})
	r, want := h.window("*.paid")
	ids, events := listAll(t, "github", api.Settings(), r)
	assert.Equal(t, "with nothing stored", ids, want)
	assert.Equal(t, "type", events[0].Type, "issues.paid")

	before := len(api.Requests())
	r.Missing = func(_ context.Context, ids []string) ([]string, error) {
		return slices.DeleteFunc(ids, func(id string) bool { return id != "evt_100" }), nil
	}
	ids, _ = listAll(t, "github", api.Settings(), r)
	assert.Equal(t, "with all but one stored", ids, []string{"evt_100"})
	assert.Equal(t, "requests", len(api.Requests())-before, 4+1) // the fifth page is older than the window
}

func TestPaddleListsToTheEnd(t *testing.T) {
	api, h := providermock.NewPaddle(t), newHistory()
	h.each(func(id, action string, at time.Time) {
		api.AddEvent(fmt.Appendf(nil, `{"event_id":%q,"event_type":"transaction.%s","occurred_at":%q}`, id, action, at.Format(time.RFC3339)))
	})
	r, want := h.window("transaction.paid")
	ids, _ := listAll(t, "paddle", api.Settings(), r)
	assert.Equal(t, "events", ids, want)
	assert.Equal(t, "requests", len(api.Requests()), 2)
}

func TestPagingLinksCannotLeadTheKeyAwayOrLoop(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed a link") }))
	defer elsewhere.Close()
	for _, c := range []struct{ provider, types, body string }{
		{"stripe", "v2.*", `{"data":[],"next_page_url":"` + elsewhere.URL + `/a?page=1"}`},
		{"stripe", "*", `{"data":[{"id":"evt_1"}],"has_more":true}`},
		{"github", "*", `[]`},
		{"paddle", "*", `{"data":[{"event_id":"evt_1","occurred_at":"` + nowText + `"}],"meta":{"pagination":{"has_more":true,"next":"` + elsewhere.URL + `"}}}`},
	} {
		settings := serve(t, c.provider, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "<"+elsewhere.URL+`/a?cursor=1>; rel="next"`)
			apimock.Reply(w, http.StatusOK, c.body)
		})
		if c.provider == "github" {
			settings.Hook = providermock.GitHubHook
		}
		lister := assert.Must(provider.ListerOf(assert.Must(provider.New(c.provider, settings))))
		r := provider.ListRequest{From: now, To: now, Types: []string{c.types}}
		r.Cursor = assert.Must(lister.List(t.Context(), r)).Next
		_, err := lister.List(t.Context(), r)
		assert.Equal(t, c.body, class(err), provider.Invalid)

		stop := errors.New("no budget")
		r.Wait = func(context.Context) error { return stop }
		_, err = lister.List(t.Context(), r)
		assert.Equal(t, "without a turn", err, stop)
	}
}

func TestListerOfSaysWhyNot(t *testing.T) {
	for want, s := range map[string]provider.Sender{
		"no api_key": sender("stripe"),
		"no hook":    assert.Must(provider.New("github", providermock.NewGitHub(t).Endpoint.Settings())),
		"no list":    assert.Must(provider.New("shopify", providermock.NewShopify(t).Settings())),
	} {
		if _, err := provider.ListerOf(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
