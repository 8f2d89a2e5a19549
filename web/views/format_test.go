package views

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/PuerkitoBio/goquery"
	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

func TestSpan(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0 ms", 250 * time.Millisecond: "250 ms", 59 * time.Second: "59 s", 119 * time.Second: "1 min",
		time.Hour: "1 h", 61 * time.Minute: "1 h 1 min", 49 * time.Hour: "2 d 1 h",
	} {
		if got := span(d); got != want {
			t.Errorf("span(%v) = %q, want %q", d, got, want)
		}
	}
}

func TestClockShowsTheDayUnlessItIsTheViewersToday(t *testing.T) {
	now := time.Date(2026, 3, 15, 1, 0, 0, 0, time.UTC)
	lastNight := now.Add(-90 * time.Minute)
	for _, c := range []struct {
		zone *time.Location
		at   time.Time
		want string
	}{
		{time.UTC, lastNight, "14 Mar 23:30"},
		{time.FixedZone("", 9*3600), lastNight, "08:30"},
		{time.UTC, now.AddDate(-1, 0, 0), "15 Mar 2025 01:00"},
	} {
		ctx := WithViewer(t.Context(), Viewer{Zone: c.zone, Now: now})
		if got := clock(ctx, c.at); got != c.want {
			t.Errorf("clock(%v) = %q, want %q", c.at, got, c.want)
		}
	}
}

func TestHighlightedJSONReadsAsTheDocument(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"</span><script>", "&amp;", "<!--"}))
	property.Check(t, func(t *rapid.T) {
		var document, want, page strings.Builder
		value := []map[string][]string{rapid.MapOf(text, rapid.SliceOf(text)).Draw(t, "members")}
		for out, indent := range map[*strings.Builder]string{&document: "", &want: "  "} {
			encoder := json.NewEncoder(out)
			encoder.SetEscapeHTML(false)
			encoder.SetIndent("", indent)
			if err := encoder.Encode(value); err != nil {
				t.Fatal(err)
			}
		}
		if err := highlightedJSON([]byte(document.String())).Render(t.Context(), &page); err != nil {
			t.Fatal(err)
		}
		parsed, err := goquery.NewDocumentFromReader(strings.NewReader(page.String()))
		if err != nil {
			t.Fatal(err)
		}
		if got := parsed.Text() + "\n"; got != want.String() {
			t.Fatalf("shown as %q, want %q", got, want.String())
		}
	})
}
