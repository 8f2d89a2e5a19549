package stripemock_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"redrive/internal/provider/stripemock"
)

const key = "rk_live_mock"

func get(ctx context.Context, api *stripemock.API, uri string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, uri, nil), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+key)
	api.ServeHTTP(w, r)
	return w
}

func TestRefusesWhatStripeRefuses(t *testing.T) {
	for _, uri := range []string{
		"/v1/events?limit=101", "/v1/events?cursor=a", "/v1/events?created[gte]=today", "/v1/events?starting_after=evt_none",
		"/v1/events?type=a&types[]=b", "/v1/events?" + strings.Repeat("types[]=a&", 21), "/v2/core/events",
	} {
		if status := get(t.Context(), stripemock.New(key), uri).Code; status != http.StatusBadRequest {
			t.Errorf("%s: %d", uri, status)
		}
	}
}

func TestForgetsEventsAfterThirtyDays(t *testing.T) {
	api := stripemock.New(key)
	for _, days := range []int{29, 31} {
		api.AddEvent(fmt.Appendf(nil, `{"id":"evt_%d","type":"a","created":%d}`, days, time.Now().AddDate(0, 0, -days).Unix()))
	}
	if body := get(t.Context(), api, "/v1/events").Body.String(); !strings.Contains(body, "evt_29") || strings.Contains(body, "evt_31") {
		t.Error(body)
	}
}

func TestThrottlesPastTheRateLimit(t *testing.T) {
	api := stripemock.New(key)
	api.SetRateLimit(0, 1)
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		if status := get(t.Context(), api, "/v1/events").Code; status != want {
			t.Errorf("got %d, want %d", status, want)
		}
	}
}

func TestThrottlesOverlappingReads(t *testing.T) {
	api := stripemock.New(key)
	api.RefuseOverlaps(true)
	api.SetLatency(time.Hour)
	ctx, release := context.WithCancel(t.Context())
	var first sync.WaitGroup
	first.Go(func() { get(ctx, api, "/v1/events") })
	for len(api.Requests()) == 0 {
		time.Sleep(time.Millisecond)
	}
	api.SetLatency(0)
	during := get(t.Context(), api, "/v1/events").Code
	release()
	first.Wait()
	if after := get(t.Context(), api, "/v1/events").Code; during != http.StatusTooManyRequests || after != http.StatusOK {
		t.Errorf("%d during the first read and %d after it", during, after)
	}
}
