// Package providermock serves imitations of the providers' APIs on loopback, for tests. Each
// follows its provider's documented paging, errors and limits, and has apimock's knobs.
package providermock

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"redrive/internal/provider"
	"redrive/internal/provider/stripemock"
)

// Endpoint is where a mock listens, and the credentials that go with it.
type Endpoint struct {
	URL    string
	Key    string // the only API key that it accepts
	Secret string // a signing secret in the provider's shape
}

// Settings configures a source to use the mock.
func (e Endpoint) Settings() provider.Settings {
	return provider.Settings{Secrets: []string{e.Secret}, APIKey: e.Key, APIURL: e.URL, Livemode: true}
}

func serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// Stripe is a running stripemock.API.
type Stripe struct {
	*stripemock.API
	Endpoint
}

// NewStripe starts a Stripe API in live mode, until the test ends.
func NewStripe(t testing.TB) *Stripe {
	const key = "rk_live_mock"
	api := stripemock.New(key)
	return &Stripe{api, Endpoint{serve(t, api), key, "whsec_mock"}}
}

// resources maps paths to objects.
type resources struct{ byPath sync.Map }

// SetResource serves object at a path, wrapped as the provider would. A nil object removes it.
func (r *resources) SetResource(path string, object []byte) {
	if object == nil {
		r.byPath.Delete(path)
		return
	}
	r.byPath.Store(path, string(object))
}

func (r *resources) resource(path string) (string, bool) {
	object, found := r.byPath.Load(path)
	if !found {
		return "", false
	}
	return object.(string), true
}
