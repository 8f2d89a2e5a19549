package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/postgres"
	"redrive/internal/vault"
)

// Each part has a pool of its own, so that a slow page or handler cannot delay an acknowledgement.
const (
	consoleConnections   = 8
	receivingConnections = 8
	workingConnections   = 8
	upkeepConnections    = 3
)

// Environment is what a process is told apart from its configuration file.
type Environment struct {
	DatabaseURL string
	Key         string
}

// ReadEnvironment reads DATABASE_URL and REDRIVE_KEY.
func ReadEnvironment() Environment {
	return Environment{DatabaseURL: strings.TrimSpace(os.Getenv("DATABASE_URL")), Key: strings.TrimSpace(os.Getenv("REDRIVE_KEY"))}
}

// Conflict refuses an environment that contradicts the configuration. One that is merely incomplete passes.
func (e Environment) Conflict(cfg *config.Config) error {
	if e.DatabaseURL != "" && cfg.DataDir != "" {
		return fmt.Errorf("two databases are chosen: unset DATABASE_URL, or remove data_dir from %s", cfg.Path)
	}
	return nil
}

// Check refuses unless exactly one place to store events has been chosen, with a usable key.
func (e Environment) Check(cfg *config.Config) error {
	if err := e.Conflict(cfg); err != nil {
		return err
	}
	switch {
	case e.DatabaseURL == "" && cfg.DataDir == "":
		return fmt.Errorf("no database is chosen: set DATABASE_URL and REDRIVE_KEY, "+
			"or put data_dir = \"redrive-data\" at the top of %s to run a private PostgreSQL there", cfg.Path)
	case e.DatabaseURL != "" && e.Key == "":
		return errors.New("REDRIVE_KEY is not set: make one with `openssl rand -base64 32`, and keep it safe, for payloads cannot be read without it")
	case e.Key != "":
		if _, err := vault.ParseKey(e.Key); err != nil {
			return fmt.Errorf("REDRIVE_KEY: %w", err)
		}
	}
	return nil
}

// Store is an installation's database, migrated and unlocked.
type Store struct {
	Config *config.Config
	Pool   *pgxpool.Pool
	Vault  *vault.Vault
	Trail  *audit.Trail

	url     string
	private *postgres.Private

	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
}

// OpenStore connects to the chosen database, starting the private one if need be.
func OpenStore(ctx context.Context, cfg *config.Config, env Environment) (*Store, error) {
	if err := env.Check(cfg); err != nil {
		return nil, err
	}
	store := &Store{Config: cfg, url: env.DatabaseURL}
	if err := store.open(ctx, env); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

func (s *Store) open(ctx context.Context, env Environment) (err error) {
	if s.Config.DataDir != "" {
		if s.private, err = postgres.StartPrivate(ctx, s.Config.DataDir); err != nil {
			return err
		}
		s.url = s.private.URL()
	}
	if s.Pool, err = postgres.Open(ctx, s.url, consoleConnections); err != nil {
		return fmt.Errorf("DATABASE_URL: %w", err)
	}
	// From the start and in every command, since the process that was cut off may be this one's only predecessor.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	s.stopWatching = stopWatching
	s.watcher.Go(func() { postgres.EndAbandoned(watching, s.Pool) })
	if err := postgres.Migrate(ctx, s.Pool); err != nil {
		return err
	}
	key, origin, err := s.masterKey(ctx, env)
	if err != nil {
		return err
	}
	s.Vault, err = vault.Open(ctx, s.Pool, key)
	if errors.Is(err, vault.ErrWrongKey) {
		return fmt.Errorf("%s: %w; use the key that it was created with, or the one that replaced it", origin, err)
	}
	s.Trail = audit.New(s.Vault)
	return err
}

func (s *Store) masterKey(ctx context.Context, env Environment) (key vault.MasterKey, origin string, err error) {
	if env.Key != "" {
		key, err = vault.ParseKey(env.Key)
		return key, "REDRIVE_KEY", err
	}
	path := filepath.Join(s.Config.DataDir, "key")
	masters, err := vault.Masters(ctx, s.Pool)
	if err != nil {
		return key, path, err
	}
	if _, err := os.Stat(path); err != nil && len(masters) > 0 {
		return key, path, fmt.Errorf("the database's key is missing; restore the file, or set REDRIVE_KEY: %w", err)
	}
	key, err = vault.KeyFromFile(path)
	return key, path, err
}

// Close disconnects, and stops the private PostgreSQL unless another process is using it.
func (s *Store) Close() error {
	if s.Pool != nil {
		s.stopWatching()
		s.watcher.Wait()
		s.Pool.Close()
	}
	if s.private != nil {
		return s.private.Stop()
	}
	return nil
}
