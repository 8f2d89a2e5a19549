package client_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"redrive/internal/client"
	"redrive/internal/fault"
)

func connect(t *testing.T, handler http.HandlerFunc) *client.Client {
	server := httptest.NewServer(http.StripPrefix("/ops/api/v1", handler))
	t.Cleanup(server.Close)
	c, err := client.New(" "+server.URL+"/ops/\n", "token\r\n")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestARedirectIsNotSuccess(t *testing.T) {
	c := connect(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			http.Redirect(w, r, "/ops/api/v1/login", http.StatusFound)
		}
	})
	_, err := c.Open(t.Context(), client.Request{Path: "/events/1/replay", Body: struct{}{}})
	if err == nil || !strings.Contains(err.Error(), "302") {
		t.Errorf("error = %v", err)
	}
}

func TestPollingRidesOutAnOutageButNotARefusal(t *testing.T) {
	var calls atomic.Int32
	c := connect(t, func(w http.ResponseWriter, _ *http.Request) {
		switch n := calls.Add(1); n {
		case 2:
			http.Error(w, "<html>", http.StatusBadGateway)
		case 4:
			http.Error(w, `{"error": {"code": "unauthenticated", "message": "Revoked."}}`, http.StatusUnauthorized)
		default:
			fmt.Fprint(w, n)
		}
	})
	latest, err := c.Poll(t.Context(), client.Request{Path: "/summary"}, func(int) bool { return false })
	if latest.Value != 3 || fault.CodeOf(err) != fault.Unauthenticated {
		t.Errorf("latest = %d, error = %v", latest.Value, err)
	}
}

func TestAnEventIsNeverGuessed(t *testing.T) {
	c := connect(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"events": [{"id": "1", "event_id": "evt_1", "object_id": "in_1"}, {"id": "2", "event_id": "77"},
			{"id": "3", "event_id": "twice"}, {"id": "4", "event_id": "twice"}]}`)
	})
	for name, want := range map[string]string{
		"evt_1\r\n": "1", "5": "5", "id:77": "77", "77": "conflict", "twice": "conflict", "in_1": "not_found",
	} {
		id, err := c.FindEvent(t.Context(), name)
		got := fmt.Sprint(id)
		if err != nil {
			got = string(fault.CodeOf(err))
		}
		if got != want {
			t.Errorf("%q: got %s (%v), want %s", name, got, err, want)
		}
	}
}
