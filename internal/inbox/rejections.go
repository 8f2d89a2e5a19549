package inbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// RejectedTooLarge and RejectedEncoding are the reasons that do not come from a provider's signature check.
const (
	RejectedTooLarge = "too_large"
	RejectedEncoding = "unsupported_encoding"
)

type rejection struct{ source, reason string }

// rejections are counted in memory, so that a flood of them costs the database one statement a second.
type rejections struct {
	mu     sync.Mutex
	counts map[rejection]int64
}

func (r *rejections) add(key rejection, n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil {
		r.counts = map[rejection]int64{}
	}
	r.counts[key] += n
}

func (r *rejections) take() map[rejection]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.counts
	r.counts = nil
	return counts
}

// Reject counts a request that was refused. The reason comes from a fixed set.
func (in *Inbox) Reject(source, reason string) { in.rejections.add(rejection{source, reason}, 1) }

func (in *Inbox) flushRejections(ctx context.Context) error {
	counts := in.rejections.take()
	if counts == nil {
		return nil
	}
	keys := slices.Collect(maps.Keys(counts))
	_, err := in.pool.Exec(ctx, `
		insert into redrive.rejections as r (minute, source, reason, n)
		select date_trunc('minute', now(), 'UTC'), * from unnest($1::text[], $2::text[], $3::bigint[]) order by 2, 3
		on conflict (minute, source, reason) do update set n = r.n + excluded.n`,
		column(keys, func(k rejection) string { return k.source }),
		column(keys, func(k rejection) string { return k.reason }),
		column(keys, func(k rejection) int64 { return counts[k] }))
	if err != nil {
		for key, n := range counts {
			in.rejections.add(key, n)
		}
		return fmt.Errorf("recording rejections: %w", err)
	}
	return nil
}
