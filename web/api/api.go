// Package api serves the JSON API. It reads requests and writes answers; every rule,
// the permission checks included, is in package review.
package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/postgres"
	"redrive/internal/review"
	"redrive/web/auth"
)

// New returns the API's router, to be mounted at /api/v1 below the console's prefix.
func New(cfg *config.Config, credentials *access.Service, service *review.Service) http.Handler {
	router := chi.NewRouter()
	router.Use(auth.SecurityHeaders, auth.RequireToken(cfg, credentials, writeError))
	for _, e := range endpoints(service) {
		router.Method(e.method, e.path, e)
	}
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		writeError(w, r, fault.New(fault.NotFound, "The API has no such endpoint."))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		allowed := strings.Join(slices.DeleteFunc([]string{http.MethodGet, http.MethodPost}, func(method string) bool {
			return !router.Match(chi.NewRouteContext(), method, cmp.Or(chi.RouteContext(r.Context()).RoutePath, r.URL.Path))
		}), ", ")
		w.Header().Set("Allow", allowed)
		writeFault(w, http.StatusMethodNotAllowed, fault.New(fault.Invalid, "This endpoint takes only %s.", allowed))
	})
	return router
}

// Failure is the body of every answer that is not a success.
type Failure struct {
	Error Problem `json:"error"`
}

// Problem says what went wrong, in a code for programs and a sentence for people.
type Problem struct {
	Code    fault.Code `json:"code"`
	Message string     `json:"message"`
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	shown, forUsers := errors.AsType[*fault.Error](err)
	switch {
	case forUsers:
	case postgres.Unavailable(err) || r.Context().Err() != nil:
		slog.WarnContext(r.Context(), "API request cut short", "error", err)
		shown = fault.New(fault.Unavailable, "The database is not answering. Try again shortly.")
	default:
		slog.ErrorContext(r.Context(), "API request failed", "error", err)
		shown = fault.New("internal", "Something went wrong in Redrive. Its log has the cause.")
	}
	if shown.Code == fault.Unavailable {
		w.Header().Set("Retry-After", "2")
	}
	writeFault(w, shown.Code.Status(), shown)
}

func writeFault(w http.ResponseWriter, status int, shown *fault.Error) {
	_ = writeJSON(w, status, Failure{Problem{shown.Code, shown.Message}}) // two strings always encode
}

// writeJSON fails only before it has written anything.
func writeJSON[T any](w http.ResponseWriter, status int, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // the client has gone
	return nil
}
