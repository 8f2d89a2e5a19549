package provider

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

// jsonText generates valid JSON with odd spacing, escaped keys and strings that look like structure.
func jsonText(t *rapid.T, depth int) string {
	space := func() string { return rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space") }
	if depth == 0 || rapid.IntRange(0, 4).Draw(t, "scalar") == 4 {
		return space() + rapid.SampledFrom([]string{`1`, `-2.5e3`, `null`, `true`, `""`, `"a"`, `"\\"`, `"\"}],:{["`}).Draw(t, "value") + space()
	}
	keys := rapid.Permutation([]string{`"a"`, `"\u0062"`, `"0"`, `"\""`}).Draw(t, "keys")[:rapid.IntRange(0, 4).Draw(t, "size")]
	members, brackets := make([]string, len(keys)), rapid.SampledFrom([]string{"{}", "[]"}).Draw(t, "brackets")
	for i, key := range keys {
		if members[i] = jsonText(t, depth-1); brackets == "{}" {
			members[i] = space() + key + space() + ":" + members[i]
		}
	}
	return space() + brackets[:1] + space() + strings.Join(members, ",") + brackets[1:] + space()
}

func TestFieldSetAgreesWithGJSON(t *testing.T) {
	paths := strings.Fields("a b 0 1 a.a a.b a.1 b.0.a b.a.b 1.b 0.0.0")
	set := newFieldSet(paths)
	property.Check(t, func(t *rapid.T) {
		doc := jsonText(t, 4)
		f, err := set.read([]byte(doc))
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range paths {
			want := ""
			if gjson.Parse(doc).Type == gjson.JSON { // Get would look inside a bare string
				want = gjson.Get(doc, path).Raw
			}
			if got := f.raw(path); got != want {
				t.Fatalf("%s in %s: got %q, want %q", path, doc, got, want)
			}
		}
	})
}
