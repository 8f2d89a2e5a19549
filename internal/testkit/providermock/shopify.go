package providermock

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"testing"

	"redrive/internal/provider/apimock"
)

// Shopify imitates one shop's REST Admin API. Its resources have paths such as "orders/1".
type Shopify struct {
	*apimock.Controls
	Endpoint
	resources
}

// NewShopify starts a shop with the standard plan's bucket of 40 requests, leaking 2 a second,
// until the test ends.
func NewShopify(t testing.TB) *Shopify {
	s := &Shopify{Controls: apimock.NewControls(2, 40)}
	s.Endpoint = Endpoint{serve(t, s), "shpat_mock", "mock-secret"}
	return s
}

var shopifyPath = regexp.MustCompile(`^/admin/api/(\d{4}-(?:01|04|07|10)|unstable)/(.+)\.json$`)

func (s *Shopify) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	trouble, parts := s.Admit(r), shopifyPath.FindStringSubmatch(r.URL.Path)
	switch {
	case trouble == apimock.Down:
		shopifyError(w, http.StatusServiceUnavailable, "Service Unavailable")
	case r.Header.Get("X-Shopify-Access-Token") != s.Key:
		shopifyError(w, http.StatusUnauthorized, "[API] Invalid API key or access token")
	case trouble == apimock.Throttled:
		w.Header().Set("Retry-After", "2.0")
		w.Header().Set("X-Shopify-Shop-Api-Call-Limit", "40/40")
		shopifyError(w, http.StatusTooManyRequests, "Exceeded 2 calls per second for api client.")
	case parts == nil:
		shopifyError(w, http.StatusNotFound, "Not Found")
	case parts[2] == "shop":
		apimock.Reply(w, http.StatusOK, `{"shop":{"id":1}}`)
	default:
		object, found := s.resource(parts[2])
		if !found {
			shopifyError(w, http.StatusNotFound, "Not Found")
			return
		}
		w.Header().Set("X-Shopify-Api-Version", parts[1])
		apimock.Reply(w, http.StatusOK, fmt.Sprintf(`{%q:%s}`, strings.TrimSuffix(path.Base(path.Dir(parts[2])), "s"), object))
	}
}

func shopifyError(w http.ResponseWriter, status int, message string) {
	apimock.Reply(w, status, fmt.Sprintf(`{"errors":%q}`, message))
}
