// Peer runs one of the programs that Redrive is measured against.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

var (
	listen      = flag.String("listen", "", "the address to serve")
	connections = flag.Int("connections", 32, "the size of the database pool")
	workers     = flag.Int("workers", 500, "River's workers")
	handlerURL  = flag.String("url", "", "River works its jobs by posting to this address")
	function    = flag.String("function", "", "River works its jobs by calling this SQL function")
	backlog     = flag.Int("backlog", 0, "River inserts this many jobs before it serves")
	objects     = flag.Int("objects", 1, "how many objects the backlog is about")
)

func main() {
	flag.Parse()
	log.Fatal(serve(context.Background(), flag.Arg(0)))
}

func serve(ctx context.Context, program string) error {
	config, err := pgxpool.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	config.MaxConns = int32(*connections)
	if *function != "" {
		// Left to choose, PostgreSQL plans River's completion query afresh for every job, which costs as much as running it.
		config.ConnConfig.RuntimeParams["plan_cache_mode"] = "force_generic_plan"
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()

	mux := http.NewServeMux()
	switch program {
	case "hand-written":
		err = mountHandWritten(ctx, mux, pool)
	case "river":
		err = mountRiver(ctx, mux, pool)
	case "river-ui":
		err = mountRiverUI(ctx, mux, pool)
	default:
		err = errors.New("name hand-written, river or river-ui")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	server := http.Server{Addr: *listen, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	return server.ListenAndServe()
}
