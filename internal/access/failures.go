package access

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"redrive/internal/audit"
)

const failureBurst = 10

// failureBudget bounds what strangers can add to a trail that is never pruned.
type failureBudget struct {
	limiter    *rate.Limiter
	unrecorded atomic.Int64
}

func newFailureBudget() *failureBudget {
	return &failureBudget{limiter: rate.NewLimiter(rate.Every(time.Minute), failureBurst)}
}

// RecordFailedSignIn notes a refused sign-in. After a burst, a process records one a minute,
// with the number that it left out.
func (s *Service) RecordFailedSignIn(ctx context.Context, via audit.Via, address, reason string) error {
	if !s.failures.limiter.Allow() {
		s.failures.unrecorded.Add(1)
		return nil
	}
	record := &audit.Record{
		Actor:  audit.Actor{Name: "unknown", Via: via, Address: address},
		Action: audit.SignIn,
		Reason: s.cfg.Scrubber.Text(reason),
	}
	if skipped := s.failures.unrecorded.Swap(0); skipped > 0 {
		record.Detail = map[string]string{"earlier_failures_not_recorded": strconv.FormatInt(skipped, 10)}
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return s.trail.Log(ctx, s.pool, record)
}
