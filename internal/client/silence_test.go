package client_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"redrive/internal/client"
	"redrive/internal/fault"
	"redrive/internal/testkit/assert"
)

const brief = 50 * time.Millisecond

// orGiveUp ends a test that would otherwise wait for ever.
func orGiveUp(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func TestSilenceIsAnOutage(t *testing.T) {
	c := connect(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/half" {
			fmt.Fprint(w, `{"events": [`)
			_ = http.NewResponseController(w).Flush()
		}
		<-t.Context().Done()
	})
	c.SetPatience(brief, brief)
	ctx := orGiveUp(t)
	for name, call := range map[string]client.Request{
		"no answer":         {Path: "/none"},
		"half an answer":    {Path: "/half"},
		"an unread request": {Path: "/none", Body: strings.Repeat("x", 8<<20)},
	} {
		if _, err := c.Call[any](ctx, call); fault.CodeOf(err) != fault.Unavailable || ctx.Err() != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPollingOutlivesAStalledAnswer(t *testing.T) {
	var calls atomic.Int32
	c := connect(t, func(w http.ResponseWriter, r *http.Request) {
		n := calls.Add(1)
		if n == 2 {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
		fmt.Fprint(w, n)
	})
	c.SetPatience(time.Hour, time.Hour)
	_, err := c.Poll(orGiveUp(t), client.Request{Path: "/summary"}, func(n int) bool {
		c.SetPatience(10*brief, time.Hour)
		return n > 2
	})
	assert.NoError(t, err)
}

func TestADownloadIsBoundedOnlyWhileItWaitsForTheServer(t *testing.T) {
	const patience = 2 * time.Second
	more := make(chan string, 1)
	c := connect(t, func(w http.ResponseWriter, r *http.Request) {
		for http.NewResponseController(w).Flush() == nil {
			select {
			case part := <-more:
				fmt.Fprint(w, part)
			case <-r.Context().Done():
				return
			}
		}
	})
	c.SetPatience(time.Nanosecond, patience)
	body, err := c.Open(orGiveUp(t), client.Request{Path: "/audit/export"})
	assert.NoError(t, err)
	defer body.Close()

	time.Sleep(patience + brief) // a pager that nobody scrolls
	more <- "line"
	got, err := io.ReadAll(body)
	if string(got) != "line" || fault.CodeOf(err) != fault.Unavailable {
		t.Errorf("got %q, %v", got, err)
	}
}
