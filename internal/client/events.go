package client

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"redrive/internal/fault"
	"redrive/internal/review"
)

const ownIDPrefix = "id:"

// FindEvent returns Redrive's id for the event that someone named by the provider's id or by Redrive's own.
// A number that could be either is refused; "id:42" can only be Redrive's.
func (c *Client) FindEvent(ctx context.Context, name string) (int64, error) {
	name = strings.TrimSpace(name)
	own, err := strconv.ParseInt(strings.TrimPrefix(name, ownIDPrefix), 10, 64)
	numeric := err == nil
	if numeric && strings.HasPrefix(name, ownIDPrefix) {
		return own, nil
	}
	list, err := c.Call[review.EventList](ctx, Request{Path: "/events", Query: url.Values{"q": {name}}})
	if err != nil {
		return 0, err
	}
	var choices []string
	id := own
	for _, e := range list.Value.Events {
		if e.EventID == name {
			id, choices = e.ID, append(choices, fmt.Sprintf("%s%d (%s, %s, %s)", ownIDPrefix, e.ID, e.Source, e.Type, e.State))
		}
	}
	if numeric && len(choices) > 0 && id != own {
		choices = append(choices, ownIDPrefix+name+" (if that is Redrive's id)")
	}
	switch {
	case len(choices) > 1:
		return 0, fault.New(fault.Conflict, "%q could be several events. Name one of: %s.", name, strings.Join(choices, ", "))
	case len(choices) == 0 && !numeric:
		return 0, fault.New(fault.NotFound, "No event has the id %q.", name)
	}
	return id, nil
}

const (
	firstPoll   = 100 * time.Millisecond
	slowestPoll = time.Second
	// outagePatience outlasts a restart of Redrive or of its database.
	outagePatience = 2 * time.Minute
)

// Poll repeats a call until finished says so, and returns the latest answer, also with an error.
// It rides out a short outage, provided that the first call was answered.
func (c *Client) Poll[T any](ctx context.Context, call Request, finished func(T) bool) (Answer[T], error) {
	var (
		latest     Answer[T]
		answeredAt time.Time
	)
	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		answer, err := c.Call[T](ctx, call)
		switch {
		case err == nil && finished(answer.Value):
			return answer, nil
		case err == nil:
			latest, answeredAt = answer, time.Now()
		case fault.CodeOf(err) != fault.Unavailable || time.Since(answeredAt) > outagePatience:
			return latest, err
		}
		select {
		case <-ctx.Done():
			return latest, ctx.Err()
		case <-time.After(pause):
		}
	}
}
