package config_test

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"redrive/internal/config"
	"redrive/internal/provider"
	"redrive/internal/redact"
	"redrive/internal/testkit/property"
)

var (
	policy = redact.NewPolicy([]string{"data.id", "data.lines.#.n"})
	event  = provider.Event{ID: "evt_1", Account: "acct_1", Type: "invoice.paid", ObjectID: "in_1", Document: []byte(`{"data":{
		"id":820982911946154508123,"lines":[{"n":1.10}],"order":"A\u002d17","a.b":true,"none":null,"blank":" ","long":"` + strings.Repeat("x", 2000) + `"}}`)}
)

func TestRender(t *testing.T) {
	for template, want := range map[string]string{
		"{type}/{account}/{event_id}/{ object_id }!": "invoice.paid/acct_1/evt_1/in_1! invoice.paid/acct_1/evt_1/in_1!",
		"n:{data.id}:{data.lines.0.n}":               "n:820982911946154508123:1.10 n:820982911946154508123:1.10",
		`fulfil:{data.order}:{data.a\.b}`:            "fulfil:A-17:true fulfil:[hidden]:[hidden]",
		"{data.absent}":                              "needs {data.absent}, which is missing or empty",
		"{data.none}":                                "needs {data.none}, which is missing or empty",
		"{data.blank}":                               "needs {data.blank}, which is missing or empty",
		"{data.lines}":                               "needs {data.lines}, which is an object or a list",
		"{data.long}":                                "needs {data.long}, which is longer than 1024 bytes",
	} {
		k, err := config.ParseKeyTemplate(template)
		if err != nil {
			t.Fatal(err)
		}
		key, masked, err := k.Render(event, policy)
		if err == nil && key+" "+masked != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %q, %v", template, key, masked, err)
		}
	}
}

func TestBadTemplates(t *testing.T) {
	for template, want := range map[string]string{
		"a:{id": "unmatched", "a:id}": "unmatched", "{{id}}": "unmatched", "{}": "not a payload path", "{a..b}": "not a payload path",
		"{a.*}": "not a payload path", "{a.#}": "not a payload path", "{@this}": "not a payload path", "{$.a}": "not a payload path",
		"{a}{b}": "separator", "fulfil": "same for every event", "{account}:{type}": "same for every event",
	} {
		if _, err := config.ParseKeyTemplate(template); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", template, err)
		}
	}
}

func TestAKeyHoldsTheExactValue(t *testing.T) {
	k, _ := config.ParseKeyTemplate("k:{text}:{number}")
	property.Check(t, func(t *rapid.T) {
		text, number := "x"+rapid.StringN(0, 100, -1).Draw(t, "text"), rapid.StringMatching(`-?[1-9]\d{0,40}(\.\d{1,9})?`).Draw(t, "number")
		quoted, _ := json.Marshal(text)
		key, masked, err := k.Render(provider.Event{Document: []byte(`{"text":` + string(quoted) + `,"number":` + number + `}`)}, policy)
		if err != nil || key != "k:"+text+":"+number || masked != "k:[hidden]:[hidden]" {
			t.Fatalf("got %q, %q, %v", key, masked, err)
		}
	})
}

func FuzzKeyTemplate(f *testing.F) {
	f.Add("fulfil:{ data.order }:{type}", event.Document)
	f.Add(`{data.a\.b}-{data.lines.0}`, []byte(`{"data":[`))
	f.Fuzz(func(t *testing.T, text string, doc []byte) {
		k, err := config.ParseKeyTemplate(text)
		if err != nil {
			return
		}
		if again, err := config.ParseKeyTemplate(k.String()); err != nil || again.String() != k.String() {
			t.Fatalf("%q does not parse back: %v", k, err)
		}
		e := event
		e.Document = doc
		if key, masked, err := k.Render(e, policy); (err == nil) != (key != "" && masked != "") {
			t.Fatalf("got %q, %q, %v", key, masked, err)
		}
	})
}

func BenchmarkRouting(b *testing.B) {
	r := parse(b, minimal+"operation_key = \"{type}:{data.id}\"\nwhen = { data.order = \"A-17\" }").Routes[0]
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := r.Key.Render(event, policy); err != nil || r.Source.Ignores(event.Type) || !r.TakesType(event.Type) || !r.When(event.Document) {
			b.Fatal("the route does not take the event")
		}
	}
}
