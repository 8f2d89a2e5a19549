// Bench measures the redrive binary beside its peers on one private PostgreSQL, and prints Markdown.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type scenario struct {
	name, about string
	byDefault   bool
	run         func(*bench, context.Context) error
}

var scenarios = []scenario{
	{"ingest", "acknowledgements a second over 64 connections", true, (*bench).ingest},
	{"slow-commit", "the same with a commit of 1 ms", true, (*bench).ingestWithSlowCommit},
	{"single", "the wait over one connection", true, (*bench).ingestSingly},
	{"repeats", "acknowledging events that were received before", true, (*bench).ingestRepeats},
	{"drain-http", "draining a backlog to an HTTP handler", true, (*bench).drainToHTTP},
	{"drain-sql", "the same to a SQL handler, with and without history ordering", true, (*bench).drainToSQL},
	{"drain-history", "the same to an HTTP handler with history ordering", false, (*bench).drainHistoryToHTTP},
	{"idle", "receipt to handler call on an idle system", true, (*bench).idle},
	{"replay", "queueing a replay of 10,000", true, (*bench).replay},
	{"console", "pages, filters and API calls at 10,000 and 10 million events", true, (*bench).console},
	{"memory", "64 senders of 25 MB bodies", true, (*bench).memory},
	{"wide", "start-up, previews, exports, the audit trail and the CLI at two sizes", true, (*bench).wide},
	{"refetch", "reconciliation and refetch at two sizes", true, (*bench).refetch},
	{"retention", "removing expired events at two sizes", true, (*bench).retention},
	{"senders", "receiving from each provider", true, (*bench).senders},
	{"soak", "ingest, workers and console together", false, (*bench).soakPlainly},
	{"soak-snapshot", "the same with an old snapshot held open", false, (*bench).soakWithSnapshot},
}

type options struct {
	scenarios, contenders []string
	scale                 float64
	rounds, peerPool      int
	soak                  time.Duration
	binary, peer, dir     string
	statements, reseed    bool
}

func main() {
	log.SetFlags(log.Ltime)
	o, err := parseFlags()
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, o)
		stop()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (o options, err error) {
	var names []string
	help := []string{"the scenarios, separated by commas, or all (those marked * are left out by default):"}
	for _, s := range scenarios {
		names = append(names, s.name)
		mark := "*"
		if s.byDefault {
			o.scenarios, mark = append(o.scenarios, s.name), ""
		}
		help = append(help, fmt.Sprintf("%-15s %s", s.name+mark, s.about))
	}
	o.contenders = []string{redrive, redriveHistory, handWritten, river, riverUI}
	flag.Func("run", strings.Join(help, "\n"), choice(&o.scenarios, names))
	flag.Func("only", "run only these contenders: "+strings.Join(o.contenders, ", "), choice(&o.contenders, o.contenders))
	flag.Float64Var(&o.scale, "scale", 1, "multiplies every size and duration, except the soak's")
	flag.IntVar(&o.rounds, "rounds", 3, "how often the contenders take turns")
	flag.IntVar(&o.peerPool, "peer-pool", 32, "the size of a peer's database pool")
	flag.DurationVar(&o.soak, "soak", 10*time.Minute, "the length of each soak")
	flag.StringVar(&o.binary, "binary", "bin/redrive", "the redrive binary")
	flag.StringVar(&o.peer, "peer", "bin/bench-peer", "the peers' binary")
	flag.StringVar(&o.dir, "data", "", "keep PostgreSQL and the logs in this `directory`, so that the large databases are seeded once")
	flag.BoolVar(&o.reseed, "reseed", false, "seed the large databases again, as after a change to the schema")
	flag.BoolVar(&o.statements, "statements", false, "log the costliest SQL of each run; this slows every contender a little")
	flag.Parse()
	if flag.NArg() > 0 || o.scale <= 0 || o.rounds < 1 || o.peerPool < 1 || o.soak <= 0 {
		return o, errors.New("there are only flags, and their numbers must be positive; see -help")
	}
	return o, nil
}

func choice(chosen *[]string, known []string) func(string) error {
	return func(list string) error {
		if *chosen = strings.Split(strings.ReplaceAll(list, " ", ""), ","); list == "all" {
			*chosen = known
		}
		for _, name := range *chosen {
			if !slices.Contains(known, name) {
				return fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
			}
		}
		return nil
	}
}

// run goes on after a scenario fails, so that one fault does not cost the other figures.
func run(ctx context.Context, o options) error {
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	defer b.close(context.WithoutCancel(ctx))
	if err := b.warmUp(ctx); err != nil {
		return err
	}

	var failures []error
	for _, s := range scenarios {
		if !slices.Contains(o.scenarios, s.name) || ctx.Err() != nil {
			continue
		}
		started := time.Now()
		if err := s.run(b, ctx); err != nil {
			log.Printf("%s FAILED: %v", s.name, err)
			b.failures.Add(s.name, err.Error())
			failures = append(failures, fmt.Errorf("%s failed", s.name))
		}
		log.Printf("%s took %s", s.name, time.Since(started).Round(time.Second))
	}
	return errors.Join(append(failures, b.print(context.WithoutCancel(ctx)))...)
}
