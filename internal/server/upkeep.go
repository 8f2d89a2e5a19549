package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"redrive/internal/vault"
)

var errKeyRetired = errors.New("this process's master key was retired; restart it with the new one")

// loop runs until ctx ends. An error stops the whole server.
type loop func(ctx context.Context) error

func unfailing(run func(context.Context)) loop {
	return func(ctx context.Context) error {
		run(ctx)
		return nil
	}
}

// every makes a loop that does a chore at once, and then at intervals.
func every(interval time.Duration, name string, chore func(context.Context) error) loop {
	return func(ctx context.Context) error {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			if err := chore(ctx); err != nil && ctx.Err() == nil {
				slog.ErrorContext(ctx, "could not "+name, "error", err)
			}
			select {
			case <-ctx.Done():
				return nil
			case <-ticker.C:
			}
		}
	}
}

func (s *Server) chores() []loop {
	chores := []loop{every(10*time.Second, "refresh the keyring", s.refreshKeys)}
	if s.runs(Worker) {
		chores = append(chores,
			every(time.Hour, "remove expired credentials", s.Access.Purge),
			every(10*time.Minute, "verify the audit trail", func(ctx context.Context) error {
				return s.store.Trail.Attest(ctx, s.upkeep, slog.Default())
			}))
	}
	return chores
}

func (s *Server) refreshKeys(ctx context.Context) error {
	err := s.store.Vault.Refresh(ctx)
	if errors.Is(err, vault.ErrWrongKey) {
		s.keyRetired.Store(true)
		return errKeyRetired
	}
	if err == nil {
		s.keyRetired.Store(false)
	}
	return err
}
