package audit_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"redrive/internal/audit"
	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/property"
)

func pick[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

var anyRecord = rapid.Custom(func(t *rapid.T) *audit.Record {
	event := pick[int64](t, "event", 0, 1, 2)
	return &audit.Record{
		Actor:  audit.Actor{Name: pick(t, "actor", "Operator", "operator", "support")},
		Action: pick(t, "action", audit.Replay, audit.Reveal, audit.Outcome), Allowed: pick(t, "allowed", true, false),
		Event: event, EventID: []string{"", "evt_1", "evt_2"}[event], Source: pick(t, "source", "", "billing", "code"),
		ExternalSideEffects: pick(t, "external", true, false), Batch: pick[int64](t, "batch", 0, 1, 2),
	}
})

func matches(f audit.Filter, r *audit.Record) bool {
	for _, refused := range []bool{
		r.At.Before(f.From), !f.To.IsZero() && !r.At.Before(f.To),
		f.Actor != "" && !strings.EqualFold(f.Actor, r.Actor.Name), f.Action != "" && f.Action != r.Action,
		f.Event != 0 && f.Event != r.Event, f.EventID != "" && f.EventID != r.EventID, f.Batch != 0 && f.Batch != r.Batch,
		f.Source != "" && f.Source != r.Source, f.Scoped && !slices.Contains(f.Sources, r.Source),
		f.Denied && r.Allowed, f.ExternalOnly && !r.ExternalSideEffects,
	} {
		if refused {
			return false
		}
	}
	return true
}

func TestListAndExportAgreeWithAModel(t *testing.T) {
	f := newFixture(t)
	var records []*audit.Record
	moments := []time.Time{{}, {}, {}, {}, time.Unix(1, 0), time.Now().AddDate(1, 0, 0)}
	for group := range 6 {
		for i := range 40 {
			records = append(records, anyRecord.Example(group*40+i))
		}
		f.log(records[group*40:]...)
		moments = append(moments, records[group*40].At)
	}
	property.Check(t, func(r *rapid.T) {
		filter := audit.Filter{
			From: pick(r, "from", moments...), To: pick(r, "to", moments...), Actor: pick(r, "actor", "", "", "OPERATOR", "nobody"),
			Action: pick(r, "action", "", "", audit.Replay, audit.Outcome), Event: pick[int64](r, "event", 0, 0, 0, 1),
			EventID: pick(r, "event id", "", "", "", "evt_1"), Batch: pick[int64](r, "batch", 0, 0, 0, 2), Source: pick(r, "source", "", "", "code"),
			Scoped: pick(r, "scoped", false, false, true), Sources: pick(r, "sources", []string{"billing", "code"}, []string{"billing"}, nil),
			Denied: pick(r, "denied", false, false, true), ExternalOnly: pick(r, "external", false, false, true),
		}
		var wantListed, listed []int64
		var wantExported int64
		for _, record := range slices.Backward(records) {
			if matches(filter, record) {
				wantExported++
				if record.Action != audit.Outcome || filter.Action == audit.Outcome {
					wantListed = append(wantListed, record.Seq)
				}
			}
		}
		limit := pick(r, "limit", 7, 50)
		for page := (audit.Page{Next: -1}); page.Next != 0; {
			var err error
			if page, err = f.List(t.Context(), f.pool, filter, page.Next, limit); err != nil {
				r.Fatal(err)
			}
			for _, entry := range page.Entries {
				listed = append(listed, entry.Seq)
			}
		}
		manifest, err := f.Export(t.Context(), f.pool, &bytes.Buffer{}, audit.CSV, filter)
		if err != nil || !slices.Equal(listed, wantListed) || manifest.Count != wantExported {
			r.Fatalf("listed %v, want %v; exported %d, want %d; %v", listed, wantListed, manifest.Count, wantExported, err)
		}
	})
}

func TestABatchFoldsUntilItIsOpened(t *testing.T) {
	f := newFixture(t)
	f.log(append(replays(3), &audit.Record{Actor: audit.System, Action: audit.Replay, Allowed: true, Source: "code", Batch: 1})...)
	if folded := f.list(audit.Filter{FoldBatches: true}); len(folded) != 1 || folded[0].Event != 0 {
		t.Errorf("folded: %+v", folded)
	}
	if opened := f.list(audit.Filter{FoldBatches: true, Batch: 1}); len(opened) != 4 {
		t.Errorf("opened: %+v", opened)
	}
	choices, err := f.Choices(t.Context(), f.pool, audit.Filter{Scoped: true, Sources: []string{"billing"}})
	if err != nil || fmt.Sprint(choices) != "{[operator] [replay] [billing]}" {
		t.Errorf("choices %v, %v", choices, err)
	}
}

func TestAnyTextIsStoredVerifiedAndExported(t *testing.T) {
	f := newFixture(t)
	hostile := rapid.OneOf(rapid.String(), rapid.StringN(3000, 3000, -1), rapid.SampledFrom([]string{"\x00", "\xff\xfe", "\\.\n", "'; --"}))
	var want []string
	for seed := range 60 {
		text := hostile.Example(seed)
		want = append(want, postgres.Text(text))
		f.log(&audit.Record{
			Actor: audit.Actor{Name: text}, Action: audit.Action("a" + text), Source: text, EventID: text, Reason: text, Detail: map[string]string{text: text},
		})
		if found := f.list(audit.Filter{EventID: text}); text == strings.TrimSpace(text) && len(found) == 0 {
			t.Errorf("%q is not found", text)
		}
	}
	_, err := f.Verify(t.Context(), f.pool)
	assert.NoError(t, err)
	var file bytes.Buffer
	_, err = f.Export(t.Context(), f.pool, &file, audit.JSONLines, audit.Filter{})
	assert.NoError(t, err)
	lines := slices.Collect(bytes.Lines(file.Bytes()))
	for i, text := range want {
		var entry audit.Entry
		assert.NoError(t, json.Unmarshal(lines[i], &entry))
		if entry.Reason != text || len(entry.Detail) != 1 || entry.Detail[text] != text {
			t.Errorf("line %d is %s, want the text %q", i+1, lines[i], text)
		}
	}
}

func TestCSVKeepsFormulasAsTextAndMatchesItsManifest(t *testing.T) {
	f := newFixture(t)
	formulas := []string{"=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\n=1", " =1", "＝1"}
	records := replays(2100)
	for i, formula := range formulas {
		records[i].Reason = formula
	}
	f.log(records...)
	var file bytes.Buffer
	manifest, err := f.Export(t.Context(), f.pool, &file, audit.CSV, audit.Filter{})
	assert.NoError(t, err)
	if want := (audit.Manifest{Count: 2100, FirstSeq: 1, LastSeq: 2100, Digest: fmt.Sprintf("%x", sha256.Sum256(file.Bytes()))}); manifest != want {
		t.Errorf("manifest %+v, want %+v", manifest, want)
	}
	table, err := csv.NewReader(&file).ReadAll()
	assert.NoError(t, err)
	reason := slices.Index(table[0], "reason")
	for i, formula := range formulas {
		if got := table[i+1][reason]; got != "'"+formula {
			t.Errorf("%q became %q", formula, got)
		}
	}
	if len(table) != 2101 || table[2100][reason] != "The deploy is fixed" {
		t.Errorf("%d lines, ending %q", len(table), table[len(table)-1])
	}
}
