// Package property runs property tests on the same cases every time, so that a failure
// belongs to the change that met it. RAPID_SEED=0 draws new ones.
package property

import (
	"cmp"
	"flag"
	"os"
	"testing"

	"pgregory.net/rapid"
)

// The command line is parsed later, so -rapid.seed still wins.
func init() {
	if err := flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1")); err != nil {
		panic(err)
	}
}

// Check fails the test if it finds a case in which the property does not hold.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, holds)
}
