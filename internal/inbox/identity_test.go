package inbox

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

func TestStorableKeepsIDsDistinctAndPrintable(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "é", "\x00", "\xff", `\`, `\x00`, `\~`, "\uFFFD", "\x1f", strings.Repeat("b", 127)})
	id := rapid.Map(rapid.SliceOfN(pieces, 0, 8), func(parts []string) string { return strings.Join(parts, "") })
	property.Check(t, func(t *rapid.T) {
		shared := id.Draw(t, "shared")
		a, b := shared+id.Draw(t, "a"), shared+id.Draw(t, "b")
		stored := Storable(a)
		if (stored == Storable(b)) != (a == b) {
			t.Fatalf("%q and %q are stored as %q and %q", a, b, stored, Storable(b))
		}
		if !utf8.ValidString(stored) || strings.ContainsFunc(stored, unicode.IsControl) || len(stored) > 350 {
			t.Fatalf("%q is stored as %q", a, stored)
		}
	})
	if got := Storable("evt_1 é"); got != "evt_1 é" {
		t.Errorf("an ordinary id became %q", got)
	}
}
