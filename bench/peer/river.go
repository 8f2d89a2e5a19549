package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"riverqueue.com/riverui"

	"redrive/bench/internal/load"
)

var logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

func (event) Kind() string { return "webhook" }

func (event) InsertOpts() river.InsertOpts {
	return river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
}

func newRiver(ctx context.Context, pool *pgxpool.Pool, config *river.Config) (*river.Client[pgx.Tx], error) {
	driver := riverpgxv5.New(pool)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	config.Logger = logger
	return river.NewClient(driver, config)
}

func mountRiver(ctx context.Context, mux *http.ServeMux, pool *pgxpool.Pool) error {
	// A client that only inserts keeps the long default cooldown, which spares it most NOTIFYs.
	config := &river.Config{}
	if work := chosenWork(pool); work != nil {
		config = &river.Config{
			FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 100 * time.Millisecond,
			Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: *workers}}, Workers: river.NewWorkers(),
		}
		river.AddWorker(config.Workers, river.WorkFunc(work))
	}
	client, err := newRiver(ctx, pool, config)
	if err != nil {
		return err
	}
	mountReceiver(mux, func(ctx context.Context, e event) error {
		_, err := client.Insert(ctx, e, nil)
		return err
	})
	if config.Workers == nil {
		return insertBacklog(ctx, client)
	}
	return client.Start(ctx)
}

func chosenWork(pool *pgxpool.Pool) func(context.Context, *river.Job[event]) error {
	switch {
	case *handlerURL != "":
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *workers, DisableCompression: true}}
		return func(ctx context.Context, job *river.Job[event]) error { return post(ctx, client, job.Args.Payload) }
	case *function != "":
		return func(ctx context.Context, job *river.Job[event]) error { return call(ctx, pool, job) }
	}
	return nil
}

// post signs afresh, as Redrive does, because the application checks the signature's age.
func post(ctx context.Context, client *http.Client, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, *handlerURL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Stripe-Signature", "t="+timestamp+",v1="+signature(timestamp, body))
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// call commits the function's writes and the job's completion together.
func call(ctx context.Context, pool *pgxpool.Pool, job *river.Job[event]) error {
	argument := fmt.Appendf(nil, `{"event_id":%q,"type":%q,"payload":%s}`, job.Args.ID, job.Args.Type, job.Args.Payload)
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `select `+*function+`($1::jsonb)`, argument); err != nil {
			return err
		}
		_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
		return err
	})
}

// insertBacklog makes the jobs that the receiver would, in a fraction of its time.
func insertBacklog(ctx context.Context, client *river.Client[pgx.Tx]) error {
	events := load.NewEvents(*objects)
	var jobs []river.InsertManyParams
	for n := range *backlog {
		e, err := parse(events.Append(nil, n))
		if err != nil {
			return err
		}
		if jobs = append(jobs, river.InsertManyParams{Args: e}); len(jobs) == 1000 || n == *backlog-1 {
			if _, err := client.InsertMany(ctx, jobs); err != nil {
				return err
			}
			jobs = jobs[:0]
		}
	}
	return nil
}

func mountRiverUI(ctx context.Context, mux *http.ServeMux, pool *pgxpool.Pool) error {
	client, err := newRiver(ctx, pool, &river.Config{})
	if err != nil {
		return err
	}
	handler, err := riverui.NewHandler(&riverui.HandlerOpts{Endpoints: riverui.NewEndpoints(client, nil), Logger: logger})
	if err != nil {
		return err
	}
	mux.Handle("/", handler)
	return handler.Start(ctx)
}
