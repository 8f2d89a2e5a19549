// Package demo runs the real server between a sample provider and a sample shop, all on loopback.
// It reaches Redrive only as they would: by webhooks, handlers and the provider's API.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"redrive/internal/postgres"
	"redrive/internal/server"
)

const (
	sampleConnections = 8
	queryTimeout      = 30 * time.Second
)

//go:embed schema.sql
var schema string

// Options say where the demo lives and how large it is.
type Options struct {
	Dir string
	// Failures is how many events the bad deploy fails. It counts only when Dir is new.
	Failures int
	// FreePorts skips the usual ports, which are otherwise tried first.
	FreePorts bool
	// Settings is more TOML for the configuration, such as [oidc] and [[grants]].
	Settings string
	// Report is told how the bad deploy goes on.
	Report func(Progress)
}

// Progress is the state of the bad deploy.
type Progress struct {
	Sent, Total int
	RolledBack  bool
}

// Demo is ready to run.
type Demo struct {
	*server.Store
	ShopURL string
	// Resumed is true if the data is from an earlier run.
	Resumed bool

	options  Options
	home     *home
	db       *pgxpool.Pool
	server   *server.Server
	shop     *shop
	provider *sampleProvider
	script   script
}

// Open starts the private PostgreSQL and binds the ports. Close must follow.
func Open(ctx context.Context, options Options) (*Demo, error) {
	if options.Failures < 0 || options.Failures > maxFailures {
		return nil, fmt.Errorf("the number of failures must be from 0 to %d", maxFailures)
	}
	d := &Demo{options: options}
	if err := d.open(ctx); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Demo) open(ctx context.Context) (err error) {
	if d.home, err = openHome(ctx, d.options); err != nil {
		return err
	}
	if d.Store, err = OpenStore(ctx, d.options.Dir); err != nil {
		return err
	}
	if d.db, err = postgres.Open(context.WithoutCancel(ctx), d.Pool.Config().ConnString(), sampleConnections); err != nil {
		return err
	}
	if err := d.install(ctx); err != nil {
		return fmt.Errorf("prepare the sample shop's tables: %w", err)
	}
	if d.script, err = loadScript(ctx, d.db); err != nil {
		return err
	}
	if d.shop, err = newShop(ctx, d.db, d.Config); err != nil {
		return err
	}
	if d.provider, err = newSampleProvider(ctx, d.db, d.Config, d.script.beganAt.Add(outageLength)); err != nil {
		return err
	}
	d.ShopURL = "http://" + d.home.shop.Addr().String()
	d.server, err = server.New(ctx, d.Store, server.Options{Hooks: d.home.hooks, Console: d.home.console})
	return err
}

func (d *Demo) install(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return postgres.InTx(ctx, d.db, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, `select to_regnamespace('shop') is not null`).Scan(&d.Resumed); err != nil || d.Resumed {
			return err
		}
		if _, err := tx.Exec(ctx, schema); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `insert into provider.script (sale_size) values ($1)`, d.options.Failures)
		return err
	})
}

// Run plays the script until ctx ends. The shop and the provider stop last, so that calls in flight finish.
func (d *Demo) Run(ctx context.Context) error {
	defer serve(d.home.shop, d.shop.handler()).Close()
	defer serve(d.home.provider, d.provider).Close()

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return d.server.Run(running) })
	group.Go(func() error {
		if err := d.play(running); running.Err() == nil {
			return fmt.Errorf("the sample provider stopped: %w", err)
		}
		return nil
	})
	return group.Wait()
}

func serve(listener net.Listener, handler http.Handler) *http.Server {
	s := &http.Server{Handler: http.TimeoutHandler(handler, queryTimeout, ""), ReadHeaderTimeout: 10 * time.Second}
	go s.Serve(listener) //nolint:errcheck // It ends when it is closed.
	return s
}

// Close stops the private PostgreSQL, and leaves its data.
func (d *Demo) Close() (err error) {
	if d.db != nil {
		d.db.Close()
	}
	if d.Store != nil {
		err = d.Store.Close()
	}
	if d.home != nil {
		d.home.close()
	}
	return err
}
