// Package server wires Redrive's parts into a running process.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"redrive/internal/access"
	"redrive/internal/postgres"
	"redrive/internal/review"
)

// shutdownGrace is how long requests in flight get to finish.
const shutdownGrace = 15 * time.Second

// Part is a job that a process can take on.
type Part string

// The parts.
const (
	Hooks   Part = "hooks"
	Worker  Part = "worker"
	Console Part = "console"
)

// Options may be left empty.
type Options struct {
	Only []Part // all of them by default
	// Listeners to use in place of the configured addresses. The server closes them.
	Hooks, Console net.Listener
}

// Server is one process's parts, on a Store that the caller closes afterwards.
type Server struct {
	Access *access.Service
	Review *review.Service

	store   *Store
	options Options
	pools   []*pgxpool.Pool
	upkeep  *pgxpool.Pool

	hooks, console http.Handler
	// loops run until the server is told to stop; supports run until requests and loops have ended.
	loops, supports []loop
	keyRetired      atomic.Bool
}

// New binds the listeners and prepares the parts. Run must follow.
func New(ctx context.Context, store *Store, options Options) (*Server, error) {
	if len(options.Only) == 0 {
		options.Only = []Part{Hooks, Worker, Console}
	}
	s := &Server{store: store, options: options}
	err := s.listen(ctx)
	if err == nil {
		err = s.wire(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) runs(part Part) bool { return slices.Contains(s.options.Only, part) }

func (s *Server) listen(ctx context.Context) (err error) {
	var network net.ListenConfig
	cfg := s.store.Config
	if s.options.Hooks == nil && s.runs(Hooks) {
		if s.options.Hooks, err = network.Listen(ctx, "tcp", cfg.Hooks.Listen); err != nil {
			return fmt.Errorf("%w; change hooks.listen in %s, or pass --hooks-listen", err, cfg.Path)
		}
	}
	if s.options.Console == nil {
		s.options.Console, err = network.Listen(ctx, "tcp", cfg.Console.Listen)
		if errors.Is(err, syscall.EADDRINUSE) && !s.runs(Console) {
			slog.Warn("console.listen is taken, so this process serves no /readyz or /metrics; pass --console-listen", "address", cfg.Console.Listen)
		} else if err != nil {
			return fmt.Errorf("%w; change console.listen in %s, or pass --console-listen", err, cfg.Path)
		}
	}
	return nil
}

func (s *Server) openPool(ctx context.Context, connections int32) (*pgxpool.Pool, error) {
	pool, err := postgres.Open(context.WithoutCancel(ctx), s.store.url, connections)
	if err == nil {
		s.pools = append(s.pools, pool)
	}
	return pool, err
}

// Run serves until ctx ends, and returns once requests and handler calls in flight have finished.
func (s *Server) Run(ctx context.Context) error {
	defer s.close()
	lasting, endSupports := context.WithCancel(context.WithoutCancel(ctx))
	var supports errgroup.Group
	startAll(lasting, &supports, s.supports)

	group, ctx := errgroup.WithContext(ctx)
	startAll(ctx, group, s.loops)
	if s.runs(Hooks) {
		slog.Info("receiving webhooks", "address", s.options.Hooks.Addr().String())
		group.Go(func() error { return serve(ctx, s.options.Hooks, s.hooks) })
	}
	if s.options.Console != nil {
		group.Go(func() error { return serve(ctx, s.options.Console, s.console) })
	}
	if s.runs(Console) {
		slog.Info("serving the console", "address", s.options.Console.Addr().String(), "url", s.store.Config.Console.URL.String())
	}
	<-ctx.Done()
	slog.Info("stopping once the calls in flight have finished")
	err := group.Wait()
	endSupports()
	return errors.Join(err, supports.Wait())
}

func startAll(ctx context.Context, group *errgroup.Group, loops []loop) {
	for _, run := range loops {
		group.Go(func() error { return run(ctx) })
	}
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      time.Minute + writePatience,
		// Longer than load balancers keep a connection, so that theirs is the side that closes.
		IdleTimeout:    11 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		slog.Warn("closing connections that did not finish in time", "address", listener.Addr().String())
		return server.Close()
	}
	return nil
}

func (s *Server) close() {
	for _, listener := range []net.Listener{s.options.Hooks, s.options.Console} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	for _, pool := range s.pools {
		pool.Close()
	}
}
