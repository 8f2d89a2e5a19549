package inbox

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"redrive/internal/config"
	"redrive/internal/testkit/pgtest"
)

// BenchmarkStore separates what a group commit costs once from what it costs for each event.
func BenchmarkStore(b *testing.B) {
	route, sealed := &config.Route{Name: "shop", Ordering: config.Independent}, make([]byte, 2600)
	for _, size := range []int{1, 32} {
		b.Run(fmt.Sprint("group of ", size), func(b *testing.B) {
			pool, group := pgtest.New(b), make([]*newcomer, size)
			for b.Loop() {
				for i := range group {
					id := rand.Text()
					group[i] = &newcomer{
						Source: "billing", EventID: "evt_" + id, status: StatusReady, route: route,
						objectKind: "invoice", objectID: "in_" + id, occurredAt: moment(time.Now()),
						origin: FromWebhook, kindID: int32(1 + i%8), lookups: []int64{fingerprint(id), fingerprint(id, id)}, sealed: sealed,
					}
				}
				if _, err := store(b.Context(), pool, group); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
