package server_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/providermock"
	"redrive/internal/testkit/servertest"
)

// namesIn returns the pattern's first group from each match, sorted and without repeats.
func namesIn(text, pattern string) (names []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A rule on a metric that does not exist never fires, and Prometheus does not complain.
func TestTheManualNamesExactlyTheMetricsServed(t *testing.T) {
	manual := string(assert.Must(os.ReadFile("../../docs/monitoring.md")))
	stripe := providermock.NewStripe(t)
	s := servertest.Start(t, servertest.Options{
		Config: servertest.Billing + fmt.Sprintf("api_key = %q\napi_url = %q\n", stripe.Key, stripe.URL) + servertest.Fulfilment,
	})
	replayAFailure(t, s, "evt_1")
	assert.Equal(t, "an unsigned request", s.Do(http.MethodPost, s.HooksURL+"/hooks/billing", nil, []byte("{}")).Status, http.StatusUnauthorized)

	served := namesIn(get(s, s.ConsoleURL+"/metrics").Body, `# TYPE (redrive_\w+)`)
	assert.Equal(t, "the tables", namesIn(manual, "(?m)^\\| `(redrive_\\w+)`"), served)
	assert.Equal(t, "the whole page, with its rules", namesIn(manual, `(redrive_\w+)`), served)
}

func TestRejectionCountersExistBeforeTheFirstRejection(t *testing.T) {
	s := servertest.Start(t, servertest.Options{Config: strings.ReplaceAll(servertest.Billing, "billing", "untouched")})
	want := `redrive_rejections_total{reason="wrong_signature",source="untouched"} 0`
	if metrics := get(s, s.ConsoleURL+"/metrics").Body; !strings.Contains(metrics, want) {
		t.Errorf("no %s in:\n%s", want, metrics)
	}
}
