package provider

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
)

type paddleAPI struct {
	*paddle
	fetcher
}

func withPaddleAPI(sender *paddle, s Settings) (Sender, error) {
	spec := apiSpec{url: "https://api.paddle.com", rate: 2, header: paddleHeader}
	switch key := strings.TrimSpace(s.APIKey); {
	case strings.HasPrefix(key, "pdl_sdbx_"):
		spec.url = "https://sandbox-api.paddle.com"
	case strings.HasPrefix(key, "pdl_ntfset_"):
		return nil, &SettingError{"api_key", "is a notification secret; it must be an API key"}
	}
	client, err := newAPIClient(spec, s)
	if err != nil {
		return nil, err
	}
	if client == nil {
		return sender, nil
	}
	return &paddleAPI{sender, fetcher{client, locatePaddle}}, nil
}

func paddleHeader(key string) http.Header {
	header := bearer(key)
	header.Set("Paddle-Version", "1")
	return header
}

// paddlePaths has each kind's path, with fields of the entity in braces.
var paddlePaths = map[string]string{
	"subscription": "/subscriptions/{id}",
	"transaction":  "/transactions/{id}",
	"customer":     "/customers/{id}",
	"product":      "/products/{id}",
	"price":        "/prices/{id}",
	"discount":     "/discounts/{id}",
	"report":       "/reports/{id}",
	"address":      "/customers/{customer_id}/addresses/{id}",
	"business":     "/customers/{customer_id}/businesses/{id}",
}

func locatePaddle(_ Message, e Event) (t target, err error) {
	t.within, t.id = "data", e.ObjectID
	template, known := paddlePaths[e.ObjectKind]
	switch {
	case e.ObjectID == "":
		return t, errNoObject
	case e.ObjectKind == "adjustment": // these can only be listed
		t.path, t.query, t.within = "/adjustments", url.Values{"id": {e.ObjectID}}, "data.0"
		return t, nil
	case !known:
		return t, errors.New("this kind of Paddle entity cannot be retrieved by its id")
	}
	t.path, err = fillPath(template, fromDocument(e, "data."))
	return t, err
}

func (*paddleAPI) WithObject(m Message, object []byte) (Message, error) {
	return m.withJSON("data", object)
}

func (a *paddleAPI) probe(ctx context.Context) error {
	_, err := a.get(ctx, apiRequest{path: "/event-types"}) // needs no permission
	return err
}

func (*paddleAPI) cannotList() error       { return nil }
func (*paddleAPI) Keeps() time.Duration    { return 90 * 24 * time.Hour }
func (*paddleAPI) Interval() time.Duration { return 5 * time.Minute }

// List walks the events, newest first. Its cursor is the last event's id, escaped.
func (a *paddleAPI) List(ctx context.Context, r ListRequest) (Page, error) {
	// A second's margin each way makes it moot whether Paddle's bounds are inclusive.
	query := url.Values{
		"order_by": {"id[DESC]"}, "per_page": {"200"},
		"from": {r.From.Add(-time.Second).UTC().Format(time.RFC3339)},
		"to":   {r.To.Add(time.Second).UTC().Format(time.RFC3339)},
	}
	if after, _ := url.QueryUnescape(r.Cursor); after != "" {
		query.Set("after", after)
	}
	list, err := a.getPaced(ctx, r, apiRequest{path: "/events", query: query})
	if err != nil {
		return Page{}, err
	}
	events := list.json().Get("data")
	if !events.IsArray() {
		return Page{}, errNotAList
	}
	var page Page
	last, pastWindow := "", true
	for event := range events.Values() {
		at := parseTime(Text(event.Get("occurred_at")))
		if r.covers(at) && r.wants(Text(event.Get("event_type"))) {
			page.Messages = append(page.Messages, newMessage(jsonType, []byte(event.Raw)))
		}
		// Ids follow times only roughly, so the walk ends once a whole page is too old.
		last, pastWindow = url.QueryEscape(Text(event.Get("event_id"))), pastWindow && r.startsAfter(at)
	}
	if list.json().Get("meta.pagination.has_more").Bool() {
		if last == "" || last == r.Cursor {
			return Page{}, errNotAList
		}
		if !pastWindow {
			page.Next = last
		}
	}
	return page, nil
}
