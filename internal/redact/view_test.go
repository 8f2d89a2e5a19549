package redact

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

func TestDisplayShowsOnlySafePaths(t *testing.T) {
	p := NewPolicy([]string{"id", "data.*.status", "data.object.amount", "lines.#.id", "lines.0.sku", `a\.b`})
	for path, want := range map[string]bool{
		"id": true, "data.id": false, "id.more": false, "": false, "data": false,
		"data.object.status": true, "data.other.status": true, "data.object.amount": true, "data.other.amount": false,
		"data.a.b.status": false, "lines.7.id": true, "lines.#.id": true, "lines.x.id": false,
		"lines.0.id": true, "lines.0.sku": true, "lines.1.sku": false, `a\.b`: true, "a.b": false,
	} {
		if got := p.Display(path, "value") == "value"; got != want {
			t.Errorf("%q is shown: %v", path, got)
		}
	}
}

func TestView(t *testing.T) {
	p := NewPolicy([]string{"id", "data.status", "items.#.n", "box"}, "contact", "meta.*")
	for _, c := range []struct{ name, doc, want string }{
		{"every digit", `{"id":820982911946154508123.10}`, `{"id":820982911946154508123.10}`},
		{"hidden scalars", `{"a":"x","b":1,"c":true,"d":null}`, `{"a":"[hidden]","b":"[hidden]","c":"[hidden]","d":null}`},
		{"full paths only", `{"x":{"id":1},"data.status":"x"}`, `{"x":{"id":"[hidden]"},"data.status":"[hidden]"}`},
		{"a safe path opens no container", `{"box":{"a":[1]}}`, `{"box":{"a":["[hidden]"]}}`},
		{"# is not a key", `{"items":{"0":{"n":1}}}`, `{"items":{"0":{"n":"[hidden]"}}}`},
		{"arrays", ` {"items": [ {"n":1,"m":2}, {} , [] ]} `, `{"items":[{"n":1,"m":"[hidden]"},{},[]]}`},
		{"keys", `{"a@example.com":null,"b@example.com":null}`, `{"[hidden]":null,"[hidden] (2)":null}`},
		{"email at a safe path", `{"id":"a@example.com"}`, `{"id":"[hidden]"}`},
		{"email shown by name", `{"contact":"a@example.com"}`, `{"contact":"a@example.com"}`},
		{"email under a wildcard", `{"meta":{"x":"a@example.com"}}`, `{"meta":{"x":"[hidden]"}}`},
		{"token shown by name", `{"contact":"sk_live_abcdefgh"}`, `{"contact":"[hidden]"}`},
		{"long ids", `{"id":"cs_live_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"}`, `{"id":"cs_live_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"}`},
		{"commit ids", `{"id":"9fceb02d0ae598e95dc970b74767f19372d61af8"}`, `{"id":"9fceb02d0ae598e95dc970b74767f19372d61af8"}`},
		{"unstorable text", "{\"id\":\"a\\u0000\xff\"}", `{"id":"a��"}`},
		{"not JSON", `name=Zzforename`, `"[hidden]"`},
	} {
		if got := string(p.View([]byte(c.doc))); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestViewIsBounded(t *testing.T) {
	var wide strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&wide, `"k%d":1,`, i)
	}
	for doc, notice := range map[string]string{
		"[" + strings.Repeat("1,", 999) + "1]":                "[750 more not shown]",
		strings.Repeat("[", 5000) + strings.Repeat("]", 5000): "nested too deeply",
		"{" + wide.String() + `"z":1}`:                        "more not shown",
		`{"id":"` + strings.Repeat("é", 1<<20) + `"}`:         "é…",
	} {
		view := NewPolicy([]string{"id"}).View([]byte(doc))
		if !json.Valid(view) || len(view) > maxViewBytes+8<<10 || !strings.Contains(string(view), notice) {
			t.Errorf("want %q in a bounded view, got %d bytes: %.80s", notice, len(view), view)
		}
	}
}

func TestDiff(t *testing.T) {
	p := NewPolicy([]string{"status", "n", "items.#"})
	got := p.Diff(
		[]byte(`{"status":"open","name":"Qqa","same":"\u0041","n":9007199254740992,"items":[1],"gone":{"a":1},"o":{"a":1}}`),
		[]byte(`{"o": {"a": 1},"status":"paid","name":"Qqb","same":"A","n":9007199254740993,"items":[1,2],"a@example.com":null}`))
	want := []Change{
		{"status", "open", "paid"}, {"name", Hidden, Hidden}, {"n", "9007199254740992", "9007199254740993"},
		{"items.1", "", "2"}, {"gone", "{…}", ""}, {Hidden, "", "null"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	if got := p.Diff([]byte("[]"), []byte("["+strings.Repeat("1,", 500)+"1]")); len(got) != maxChanges {
		t.Errorf("%d changes", len(got))
	}
}

// document draws JSON in which each string says whether the policy {a, a.#, *.b} allows its path.
func document(t *rapid.T, path []string) string {
	switch kind := rapid.IntRange(0, 2).Draw(t, "kind"); {
	case len(path) == 0 || kind == 0 && len(path) < 4:
		var members []string
		for _, key := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "0", "a.b"}), 0, 3, rapid.ID).Draw(t, "keys") {
			members = append(members, fmt.Sprintf("%q:%s", key, document(t, append(slices.Clip(path), key))))
		}
		return "{" + strings.Join(members, ",") + "}"
	case kind == 1 && len(path) < 4:
		return "[" + document(t, append(slices.Clip(path), "#")) + "]"
	case slices.Equal(path, []string{"a"}) || slices.Equal(path, []string{"a", "#"}) || len(path) == 2 && path[1] == "b":
		return `"public"`
	}
	return `"private"`
}

func TestViewAndDiagnosticAgreeWithTheModel(t *testing.T) {
	p := NewPolicy([]string{"a", "a.#", "*.b"})
	property.Check(t, func(t *rapid.T) {
		doc := document(t, nil)
		want := strings.ReplaceAll(doc, "private", Hidden)
		if got := string(p.View([]byte(doc))); got != want {
			t.Fatalf("view %s\nwant %s", got, want)
		}
		if got := NewScrubber(nil).Diagnostic([]byte(doc), p, []byte(doc)); got != want {
			t.Fatalf("diagnostic %s\nwant %s", got, want)
		}
	})
}
