package views

import (
	"context"
	"net/url"
	"time"

	"github.com/a-h/templ"

	"redrive/internal/review"
)

// The layouts of a browser's datetime-local field, which adds seconds only when asked to.
const (
	LocalMinute = "2006-01-02T15:04"
	LocalSecond = "2006-01-02T15:04:05"
)

var filterFields = []string{"state", "status", "source", "route", "type", "cause", "q", "from", "to"}

// FilterQuery writes a filter as the parameters of /events. Its times mean the same to every viewer.
func FilterQuery(f review.Filter) url.Values {
	return url.Values{
		"state": {string(f.State)}, "status": {string(f.Status)}, "source": {f.Source}, "route": {f.Route},
		"type": {f.Type}, "cause": {choose(f.Cause == 0, "", id(f.Cause))}, "q": {f.Query},
		"from": {Instant(f.From)}, "to": {Instant(f.To)},
	}
}

// Instant writes a time for a URL or a hidden field, and nothing for no time.
func Instant(t time.Time) string {
	return choose(t.IsZero(), "", t.UTC().Format(time.RFC3339Nano))
}

func eventsHref(ctx context.Context, f review.Filter) templ.SafeURL {
	return hrefWith(ctx, "/events", FilterQuery(f))
}

// EventPath is an event's page, without the prefix.
func EventPath(event int64) string { return "/events/" + id(event) }

// CausePath is a cause's page, without the prefix.
func CausePath(cause int64) string { return "/review/" + id(cause) }

// BatchPath is a batch's page, without the prefix.
func BatchPath(batch int64) string { return "/batches/" + id(batch) }

// ErasurePath is an erasure's page, without the prefix.
func ErasurePath(erasure int64) string { return "/erasure/" + id(erasure) }

// ReconcilePath is the page for checking a source against its provider, without the prefix.
func ReconcilePath(source string) string { return "/sources/" + url.PathEscape(source) + "/reconcile" }

func pausePath(route string, pause bool) string {
	return "/routes/" + url.PathEscape(route) + choose(pause, "/pause", "/resume")
}

// timeAttributes shows an instant as a browser's date or time field does. A range's last day is part of it.
func timeAttributes(zone *time.Location, instant string, byDay, isEnd bool) templ.Attributes {
	t, err := time.Parse(time.RFC3339, instant)
	if instant == "" {
		return templ.Attributes{"type": choose(byDay, "date", "datetime-local")}
	}
	if err != nil {
		return templ.Attributes{"value": instant} // as text, since a date field would drop what was refused
	}
	switch t = t.In(zone); {
	case byDay && t.Format(time.TimeOnly) == "00:00:00":
		return templ.Attributes{"type": "date", "value": choose(isEnd, t.Add(-time.Second), t).Format(time.DateOnly)}
	case t.Second() != 0:
		return templ.Attributes{"type": "datetime-local", "value": t.Format(LocalSecond), "step": "1"}
	default:
		return templ.Attributes{"type": "datetime-local", "value": t.Format(LocalMinute)}
	}
}

func cursor(next *string) string {
	if next == nil {
		return ""
	}
	return *next
}
