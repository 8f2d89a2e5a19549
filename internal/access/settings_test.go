package access_test

import (
	"slices"
	"strings"
	"testing"

	"redrive/internal/access"
)

func TestARoutesHistoryIsFiledUnderItsSource(t *testing.T) {
	f := newFixture(t)
	f.must(f.RecordConfiguration(t.Context()))
	atFirst := len(f.records(access.ActionConfigure))
	f.must(f.restart(`source = "billing"`, `source = "code"`).RecordConfiguration(t.Context()))
	_, route, _ := strings.Cut(settings, "[[routes]]")
	f.must(f.restart("[[routes]]"+route, "").RecordConfiguration(t.Context()))

	records := f.records(access.ActionConfigure)
	var got []string
	for _, r := range slices.Backward(records[:len(records)-atFirst]) {
		got = append(got, r.Source+": "+r.Reason)
	}
	if want := []string{"billing: Removed route fulfilment", "code: Added route fulfilment", "code: Removed route fulfilment"}; !slices.Equal(got, want) {
		t.Errorf("records = %q, want %q", got, want)
	}
}
