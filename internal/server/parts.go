package server

import (
	"context"
	"fmt"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"

	"redrive/internal/access"
	"redrive/internal/alerts"
	"redrive/internal/inbox"
	"redrive/internal/review"
	"redrive/internal/worker"
	"redrive/web/api"
	"redrive/web/console"
	"redrive/web/hooks"
)

func (s *Server) wire(ctx context.Context) (err error) {
	if s.upkeep, err = s.openPool(ctx, upkeepConnections); err != nil {
		return err
	}
	store, cfg := s.store, s.store.Config
	events := inbox.New(store.Pool, cfg, store.Vault, store.Trail)
	s.Access = access.New(store.Pool, cfg, store.Vault, store.Trail)
	s.Review = review.New(store.Pool, cfg, store.Vault, store.Trail, events, s.Access)
	if err := s.Access.RecordConfiguration(ctx); err != nil {
		return fmt.Errorf("record the configuration: %w", err)
	}
	if err := events.Start(ctx); err != nil {
		return fmt.Errorf("apply the configuration to stored events: %w", err)
	}
	if s.runs(Hooks) || s.runs(Worker) {
		if err := worker.EnrolSources(ctx, store.Pool, cfg); err != nil {
			return fmt.Errorf("note when sources first ran: %w", err)
		}
	}
	s.supports = append(s.supports, unfailing(events.On(s.upkeep).Run))
	s.loops = s.chores()

	if s.runs(Hooks) {
		pool, err := s.openPool(ctx, receivingConnections)
		if err != nil {
			return err
		}
		s.hooks = hooks.New(cfg, events.On(pool), throttled(s.canStore))
	}
	if s.runs(Worker) {
		pool, err := s.openPool(ctx, workingConnections)
		if err != nil {
			return err
		}
		s.loops = append(s.loops, worker.New(events.On(pool), pool, cfg, store.url).Run)
		s.loops = append(s.loops, unfailing(alerts.New(store.Pool, cfg, events, s.Review).Run))
	}
	if s.runs(Worker) || s.runs(Console) {
		s.loops = append(s.loops, unfailing(s.Review.RunBatches))
	}

	// The queue's gauges read this server's database, so they stay out of the process-wide registry.
	queue := prometheus.NewRegistry()
	queue.MustRegister(s.Review.Collector())
	s.console = s.privateHandler(s.app(), prometheus.Gatherers{prometheus.DefaultGatherer, queue})
	return nil
}

// app is the API and the pages.
func (s *Server) app() http.Handler {
	if !s.runs(Console) {
		return http.NotFoundHandler()
	}
	cfg := s.store.Config
	router := chi.NewRouter()
	router.Mount(cfg.Console.Prefix()+"/api/v1", api.New(cfg, s.Access, s.Review))
	return apiOrPages(cfg.Console.Prefix(), router, console.New(cfg, s.Access, s.store.Vault, s.Review))
}
