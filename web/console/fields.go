package console

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/review"
	"redrive/web/views"
)

// fields reads typed values from a form, and keeps the first problem.
type fields struct {
	form views.Form
	zone *time.Location
	err  error
}

// fields reads times in the zone that the form names, so that its address means the same to a colleague elsewhere.
func (v *visit) fields() *fields {
	f := &fields{form: v.form, zone: v.preferences.Zone}
	if name := f.text("zone"); name != "" {
		zone, err := loadZone(name)
		f.zone, f.err = cmp.Or(zone, f.zone), err
	}
	return f
}

func (f *fields) refuse(format string, args ...any) {
	if f.err == nil {
		f.err = fault.New(fault.Invalid, format, args...)
	}
}

func (f *fields) text(name string) string { return strings.TrimSpace(f.form.Get(name)) }

func (f *fields) word(name string) string { return strings.ToLower(f.text(name)) }

func (f *fields) ticked(name string) bool { return f.word(name) == "true" }

func (f *fields) integer(name string) int64 {
	n, err := strconv.ParseInt(cmp.Or(f.text(name), "0"), 10, 64)
	if err != nil {
		f.refuse("The %s must be a whole number.", name)
	}
	return n
}

func (f *fields) decimal(name string) float64 {
	n, err := strconv.ParseFloat(cmp.Or(f.text(name), "0"), 64)
	if err != nil {
		f.refuse("The %s must be a number, such as 200 or 0.5.", name)
	}
	return n
}

// instant reads a time, and rewrites the field so that links made from the form no longer depend on a zone.
// A day alone means its start, or with endOfDay its end.
func (f *fields) instant(name string, endOfDay bool) time.Time {
	typed := strings.Replace(strings.ToUpper(f.text(name)), " ", "T", 1)
	if typed == "" {
		return time.Time{}
	}
	for _, layout := range []string{time.RFC3339, views.LocalSecond, views.LocalMinute, time.DateOnly} {
		t, err := time.ParseInLocation(layout, typed, f.zone)
		if err != nil {
			continue
		}
		if layout == time.DateOnly && endOfDay {
			t = t.AddDate(0, 0, 1)
		}
		f.form.Set(name, views.Instant(t))
		return t
	}
	f.refuse("Write %q as a day or a time, such as 2026-03-14 or 2026-03-14 09:30.", name)
	return time.Time{}
}

func (f *fields) filter() review.Filter {
	return review.Filter{
		State: inbox.State(f.word("state")), Status: inbox.Status(f.word("status")),
		Source: f.text("source"), Route: f.text("route"), Type: f.text("type"), Cause: f.integer("cause"), Query: f.text("q"),
		From: f.instant("from", false), To: f.instant("to", true),
	}
}

func (f *fields) paging(order review.Order) review.Paging {
	return review.Paging{Cursor: f.text("cursor"), Limit: int(f.integer("limit")), Order: order}
}
