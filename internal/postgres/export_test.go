package postgres

import (
	"testing"
	"time"
)

// SetPatience shortens the limits on silence for one test and its subtests.
func SetPatience(t *testing.T, d time.Duration) {
	before := patience
	patience = d
	t.Cleanup(func() { patience = before })
}
