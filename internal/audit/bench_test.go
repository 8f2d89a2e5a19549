package audit_test

import (
	"flag"
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"

	"redrive/internal/audit"
	"redrive/internal/testkit/assert"
)

var trailSize = flag.Int("records", 100_000, "how many records BenchmarkTrail reads")

func BenchmarkAppend(b *testing.B) {
	for _, count := range []int{1, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			f, records := newFixture(b), replays(count)
			for b.Loop() {
				f.log(records...)
			}
		})
	}
}

func BenchmarkTrail(b *testing.B) {
	f := newFixture(b)
	for group := range *trailSize / 1000 {
		records := replays(1000)
		for i, record := range records {
			record.Actor.Name, record.Source = fmt.Sprint("operator-", group%40), fmt.Sprint("source-", i%5)
			record.Batch, record.Event = int64(group+1), int64(group*1000+i)
		}
		f.log(records...)
	}
	f.exec(`ANALYZE redrive.audit`)
	measure := func(name string, work func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				assert.NoError(b, work())
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapSys)/1e6, "peak-heap-MB")
		})
	}
	for name, filter := range map[string]audit.Filter{
		"all": {}, "folded": {FoldBatches: true}, "actor": {Actor: "operator-3", Source: "source-1"}, "nothing": {Actor: "operator-3", Denied: true},
		"event": {Event: 5}, "no event id": {EventID: "evt_none"}, "batch": {Batch: 2}, "no date": {To: time.Unix(1, 0)},
	} {
		measure("list "+name, func() error {
			_, err := f.List(b.Context(), f.pool, filter, 0, 50)
			return err
		})
	}
	measure("verify", func() error {
		_, err := f.Verify(b.Context(), f.pool)
		return err
	})
	for _, format := range []audit.Format{audit.CSV, audit.JSONLines} {
		measure("export "+string(format), func() error {
			_, err := f.Export(b.Context(), f.pool, io.Discard, format, audit.Filter{})
			return err
		})
	}
}
