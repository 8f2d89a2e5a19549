package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const readyTimeout = 2 * time.Second

// privateHandler serves the console's listener. Health and metrics answer both under the path
// prefix, for a proxy, and without it, for a probe.
func (s *Server) privateHandler(app http.Handler, metrics prometheus.Gatherer) http.Handler {
	prefix := s.store.Config.Console.Prefix()
	probes := map[string]http.Handler{
		"/healthz": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }),
		"/readyz":  http.HandlerFunc(s.ready),
		"/metrics": promhttp.HandlerFor(metrics, promhttp.HandlerOpts{
			ErrorHandling: promhttp.ContinueOnError, // the process's own metrics matter most when the database is down
			ErrorLog:      slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		}),
	}
	app = logRequests(app)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		probe := probes[r.URL.Path]
		if probe == nil {
			probe = probes[strings.TrimPrefix(r.URL.Path, prefix)]
		}
		if probe == nil || (r.Method != http.MethodGet && r.Method != http.MethodHead) {
			app.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		probe.ServeHTTP(w, r)
	})
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	if err := s.canStore(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// canStore says why this process could not store an event now, in words fit for anyone.
func (s *Server) canStore(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	var readOnly bool
	err := s.upkeep.QueryRow(ctx, `SELECT current_setting('transaction_read_only')::bool`).Scan(&readOnly)
	switch {
	case err != nil:
		return errors.New("the database does not answer")
	case readOnly:
		return errors.New("the database is read-only")
	case s.keyRetired.Load():
		return errKeyRetired
	}
	return nil
}

// throttled repeats a check's answer for a second, so that the public cannot keep the database busy with it.
func throttled(check func(context.Context) error) func(context.Context) error {
	var (
		mutex   sync.Mutex
		checked time.Time
		answer  error
	)
	return func(ctx context.Context) error {
		mutex.Lock()
		defer mutex.Unlock()
		if time.Since(checked) > time.Second {
			answer = check(context.WithoutCancel(ctx))
			checked = time.Now()
		}
		return answer
	}
}

// apiOrPages sends PREFIX/api/ to the API and the rest to the pages. Both see the full path.
func apiOrPages(prefix string, api, pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, prefix+"/api/") {
			api.ServeHTTP(w, r)
		} else {
			pages.ServeHTTP(w, r)
		}
	})
}
