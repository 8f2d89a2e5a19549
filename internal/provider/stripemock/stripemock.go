// Package stripemock imitates the part of Stripe's API that Redrive reads, for the demo and for
// tests: retrieving objects and listing events, with Stripe's paging, errors and limits.
package stripemock

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"redrive/internal/provider/apimock"
)

// API is one Stripe account and its connected accounts. Where a method takes an account,
// "" is the account itself.
type API struct {
	*apimock.Controls
	key string

	mu      sync.RWMutex
	objects map[resource]string
	events  []event // oldest first
}

type resource struct{ account, path string }

// New returns an empty API that accepts one key and allows 100 requests a second.
func New(key string) *API {
	return &API{Controls: apimock.NewControls(100, 100), key: key, objects: map[resource]string{}}
}

// SetObject makes object the current state of its kind and id. Stripe shows a deleted customer
// as {"id", "object", "deleted": true}.
func (a *API) SetObject(account string, object []byte) {
	kind, id := gjson.GetBytes(object, "object").Str, gjson.GetBytes(object, "id").Str
	a.SetResource(account, "/v1/"+strings.ReplaceAll(kind, ".", "/")+"s/"+id, object)
}

// SetResource serves object at any path. A nil object removes it.
func (a *API) SetResource(account, path string, object []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if object == nil {
		delete(a.objects, resource{account, path})
		return
	}
	a.objects[resource{account, path}] = string(object)
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	trouble := a.Admit(r)
	account := r.Header.Get("Stripe-Account") + r.Header.Get("Stripe-Context")
	switch {
	case trouble == apimock.Down:
		refuse(w, http.StatusServiceUnavailable, "api_error", "", "Stripe is temporarily unavailable.")
	case r.Header.Get("Authorization") != "Bearer "+a.key:
		refuse(w, http.StatusUnauthorized, invalidRequest, "", "Invalid API key provided.")
	case trouble == apimock.Throttled:
		w.Header().Set("Stripe-Rate-Limited-Reason", "global-rate")
		refuse(w, http.StatusTooManyRequests, invalidRequest, "rate_limit", "Request rate limit exceeded.")
	case r.Method != http.MethodGet:
		refuse(w, http.StatusForbidden, invalidRequest, "", "This key may only read.")
	case strings.HasPrefix(r.URL.Path, "/v2/") && r.Header.Get("Stripe-Version") == "":
		refuse(w, http.StatusBadRequest, invalidRequest, "", "Requests to /v2 need a Stripe-Version header.")
	case r.URL.Path == "/v1/events":
		a.listSnapshots(w, r.URL.Query(), account)
	case r.URL.Path == "/v2/core/events":
		a.listThin(w, r.URL.Query(), account)
	default:
		a.retrieve(w, resource{account, r.URL.Path})
	}
}

func (a *API) retrieve(w http.ResponseWriter, wanted resource) {
	a.mu.RLock()
	object, found := a.objects[wanted]
	a.mu.RUnlock()
	if !found {
		refuse(w, http.StatusNotFound, invalidRequest, "resource_missing", "No such object.")
		return
	}
	apimock.Reply(w, http.StatusOK, object)
}

const invalidRequest = "invalid_request_error"

func refuse(w http.ResponseWriter, status int, errorType, code, message string) {
	apimock.Reply(w, status, fmt.Sprintf(`{"error":{"type":%q,"code":%q,"message":%q}}`, errorType, code, message))
}
