package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"

	"redrive/internal/server"
)

func init() {
	register[serveCommand](groupStart, "serve", "Migrate, then receive webhooks, work on them and serve the console.")
}

type serveCommand struct {
	configFlag
	Only          []server.Part `enum:"hooks,worker,console" env:"REDRIVE_ONLY" placeholder:"PART" help:"Run only these parts: hooks, worker, console."`
	HooksListen   string        `placeholder:"ADDRESS" help:"In place of hooks.listen, for a second process on one host."`
	ConsoleListen string        `placeholder:"ADDRESS" help:"In place of console.listen."`
	LogLevel      slog.Level    `default:"info" env:"REDRIVE_LOG_LEVEL" placeholder:"LEVEL" help:"debug, info (the default), warn or error."`
	LogFormat     string        `default:"text" env:"REDRIVE_LOG_FORMAT" enum:"text,json" placeholder:"FORMAT" help:"text (the default) or json."`
}

// heapFloor is never touched, and so never resident. The collector paces itself by the live
// heap, which here is a few megabytes: without a floor it would run hundreds of times a second.
const heapFloor = 24 << 20

// limitMemory has the collector work harder near a ceiling, where it would otherwise let the heap
// double: each of the largest bodies in flight is copied several times on its way to PostgreSQL.
func limitMemory(maxBody int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(400<<20, 16*maxBody))
	}
}

func (c serveCommand) Run(ctx context.Context, term *terminal) error {
	defer runtime.KeepAlive(make([]byte, heapFloor))
	return c.withStore(ctx, func(store *server.Store) error {
		cfg := store.Config
		limitMemory(cfg.Hooks.MaxBody)
		cfg.Hooks.Listen, cfg.Console.Listen = cmp.Or(c.HooksListen, cfg.Hooks.Listen), cmp.Or(c.ConsoleListen, cfg.Console.Listen)
		slog.SetDefault(server.NewLogger(term.Err, cfg.Scrubber, server.LogOptions{Level: c.LogLevel, JSON: c.LogFormat == "json"}))
		slog.Info("starting", "version", version(), "config", cfg.Path)

		process, err := server.New(ctx, store, server.Options{Only: c.Only})
		if err != nil {
			return err
		}
		return process.Run(ctx)
	})
}
