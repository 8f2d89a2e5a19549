package views

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"redrive/internal/review"
)

type integer interface{ ~int | ~int32 | ~int64 }

func number[N integer](n N) string { return review.Number(int64(n)) }

func id[N integer](n N) string { return strconv.FormatInt(int64(n), 10) }

// counted gives "1 event" or "2,140 events".
func counted[N integer](n N, noun string) string {
	return number(n) + " " + noun + choose(n == 1, "", "s")
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// span gives a duration in its two largest units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(large, small time.Duration, largeName, smallName string) string {
		text := fmt.Sprintf("%d %s", d/large, largeName)
		if rest := d % large / small; rest > 0 {
			text += fmt.Sprintf(" %d %s", rest, smallName)
		}
		return text
	}
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d, 0)/time.Millisecond)
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < day:
		return pair(time.Hour, time.Minute, "h", "min")
	default:
		return pair(day, time.Hour, "d", "h")
	}
}

func millis(ms int64) string {
	if ms == 0 {
		return "<1 ms"
	}
	if ms >= 1000 && ms < 10_000 {
		return fmt.Sprintf("%.1f s", float64(ms)/1000)
	}
	return span(time.Duration(ms) * time.Millisecond)
}

// since is how long ago t was. It does not count seconds, so that live pages rarely change by time alone.
func since(ctx context.Context, t time.Time) string {
	d := viewer(ctx).Now.Sub(t)
	return choose(d < time.Minute, "under a minute", span(d))
}

func relative(ctx context.Context, t time.Time) string {
	switch d := t.Sub(viewer(ctx).Now); {
	case d >= time.Minute:
		return "in " + span(d)
	case d > time.Second:
		return "within a minute"
	case d > -time.Minute:
		return "just now"
	default:
		return span(-d) + " ago"
	}
}

// clock gives a time to the minute in the viewer's zone, with as much of the date as is not today's.
func clock(ctx context.Context, t time.Time) string {
	v := viewer(ctx)
	if t.In(v.Zone).Format(time.DateOnly) == v.Now.In(v.Zone).Format(time.DateOnly) {
		return t.In(v.Zone).Format("15:04")
	}
	return dated(ctx, t, "15:04")
}

// told writes out a sentence with its times in the viewer's zone.
func told(ctx context.Context, s review.Sentence) string {
	return s.Format(func(t time.Time) string { return clock(ctx, t) })
}

// stamp gives a day and a time to the second in the viewer's zone.
func stamp(ctx context.Context, t time.Time) string { return dated(ctx, t, time.TimeOnly) }

func dated(ctx context.Context, t time.Time, timeLayout string) string {
	v := viewer(ctx)
	t = t.In(v.Zone)
	return t.Format(choose(t.Year() == v.Now.In(v.Zone).Year(), "2 Jan ", "2 Jan 2006 ") + timeLayout)
}

func zoneName(ctx context.Context) string {
	return strings.ReplaceAll(viewer(ctx).Zone.String(), "_", " ")
}

// words turns an identifier such as already_applied into "Already applied".
func words[S ~string](identifier S) string {
	return review.Capitalised(strings.ReplaceAll(string(identifier), "_", " "))
}

func sentence(text string) string { return review.AsSentence(text) }

// joined puts a separator between the parts that are not empty.
func joined(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}
