package review

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

func TestPacingHoldsToItsRateOverAnyStretch(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		now := time.Unix(1_700_000_000, 0)
		p := pacing{Rate: rapid.Float64Range(MinBatchRate, MaxBatchRate).Draw(t, "rate"), NextAt: now}
		var times []time.Time
		var counts []int
		for _, gap := range rapid.SliceOfN(rapid.Int64Range(0, 2_000_000), 1, 40).Draw(t, "microseconds") {
			now = now.Add(time.Duration(gap) * time.Microsecond)
			n := min(p.due(now), rapid.IntRange(0, 5000).Draw(t, "wanted"))
			p.spend(n, now)
			times, counts = append(times, now), append(counts, n)
			sent := 0
			for i, since := range slices.Backward(times) {
				if sent += counts[i]; float64(sent) > 1.001+(now.Sub(since)+maxBurst).Seconds()*p.Rate {
					t.Fatalf("%d were sent in %v", sent, now.Sub(since))
				}
			}
		}
	})
}

func TestWindowFollowsThePace(t *testing.T) {
	var p pacing
	now := time.Unix(1_700_000_000, 0)
	if p.window() != minWindow {
		t.Fatalf("the first window is %d", p.window())
	}
	for range 200 {
		now = now.Add(100 * time.Millisecond)
		p.observe(min(p.window(), 100), 0, now)
	}
	if w := p.window(); w < 450 || w > 550 {
		t.Fatalf("at 1,000 a second the window is %d, want about 500", w)
	}
	for range 10 {
		p.observe(3, 1, now)
	}
	if p.window() != minWindow {
		t.Fatalf("after failures the window is %d", p.window())
	}
}

func TestPastedIDsSurviveAnyPunctuation(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-z]{2,4}[_:][A-Za-z0-9./-]{1,12}`), 1, 20, rapid.ID).Draw(t, "ids")
		var text strings.Builder
		text.WriteString(rapid.SampledFrom([]string{"", "\uFEFF", "[", "- "}).Draw(t, "opening"))
		for _, id := range ids {
			quotes := rapid.SampledFrom([][2]string{{}, {`"`, `"`}, {"'", "'"}, {"“", "”"}, {"`", "`"}, {`" `, ` "`}}).Draw(t, "quotes")
			text.WriteString(quotes[0] + id + quotes[1])
			text.WriteString(rapid.SampledFrom([]string{"\n", "\r\n", "\r", ",", ", ", ";", "\t", " ", "\u00a0", " | ", ",\r\n\r\n"}).Draw(t, "separator"))
		}
		if got := pastedTerms(pastedLines(text.String())); !slices.Equal(got, ids) {
			t.Fatalf("%q gave %q", text.String(), got)
		}
	})
}
