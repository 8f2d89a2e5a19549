package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"redrive/bench/internal/report"
	"redrive/bench/internal/rig"
)

// bench is one run of the benchmark: its server, and the report so far.
type bench struct {
	options
	postgres  *rig.Postgres
	temporary bool            // the directory goes at the end
	scratch   []string        // databases that go at the end
	seeded    map[string]bool // kept databases that this run has filled

	targets, runs, failures report.Table
	sections                []*report.Table
	peakMB                  float64 // Redrive's, over the scenarios that share the memory target
}

func newBench(ctx context.Context, o options) (b *bench, err error) {
	b = &bench{options: o, temporary: o.dir == "", seeded: map[string]bool{}}
	b.targets = report.Table{Title: "Targets", Columns: []string{"Work", "Redrive", "Against", "Ratio", "Target", "Met"}}
	b.failures = report.Table{Title: "Scenarios that failed", Columns: []string{"Scenario", "Why"}}
	b.runs = report.Table{
		Title: "Runs",
		Note: "Each figure is the median of the rounds, but memory is their highest. CPU is in microseconds an event, " +
			"spent by the contender, PostgreSQL and the harness (provider and application).",
		Columns: []string{"Work", "Contender", "Events/s", "Range", "p50 ms", "p99 ms", "Peak MB", "CPU own", "CPU PG", "CPU harness", "Idle %", "WAL B/event"},
	}
	for _, path := range []*string{&b.binary, &b.peer} {
		if *path, err = filepath.Abs(*path); err != nil {
			return nil, err
		}
		if _, err := os.Stat(*path); err != nil {
			return nil, fmt.Errorf("%w; `make bench` builds it", err)
		}
	}
	if b.temporary {
		// Not /tmp, which is often memory, where a flush costs nothing.
		if b.dir, err = os.MkdirTemp("/var/tmp", "redrive-bench-"); err != nil {
			return nil, err
		}
	}
	var extra []string
	if o.statements {
		extra = append(extra, "shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track_planning=on")
	}
	if b.postgres, err = rig.StartPostgres(ctx, b.dir, extra...); err != nil {
		b.removeTemporary()
		return nil, err
	}
	return b, nil
}

// warmUp spares whoever goes first the first touch of the server's buffers and the making of its WAL files.
func (b *bench) warmUp(ctx context.Context) error {
	return b.postgres.Admin.Run(ctx, `drop table if exists ballast`, `create table ballast (filler text)`,
		`alter table ballast alter filler set storage plain`,
		fmt.Sprintf(`insert into ballast select repeat('x', 8000) from generate_series(1, %d)`, min(b.scaled(200_000), 200_000)),
		`drop table ballast`, `checkpoint`)
}

func (b *bench) close(ctx context.Context) {
	for _, name := range b.scratch {
		if err := b.postgres.Drop(ctx, name); err != nil {
			log.Print(err)
		}
	}
	b.postgres.Stop()
	b.removeTemporary()
}

func (b *bench) removeTemporary() {
	if b.temporary {
		_ = os.RemoveAll(b.dir)
	}
}

// empty is the template of a database with nothing in it.
const empty = "template0"

// newDatabase makes a database that lasts until the end, or until its name is used again.
func (b *bench) newDatabase(ctx context.Context, name, template string) (*rig.Database, error) {
	if !slices.Contains(b.scratch, name) {
		b.scratch = append(b.scratch, name)
	}
	return b.postgres.Create(ctx, name, template)
}

func (b *bench) scaled(n int) int { return max(1, int(float64(n)*b.scale)) }

func (b *bench) scaledTime(d time.Duration) time.Duration { return time.Duration(float64(d) * b.scale) }

func (b *bench) includes(contender string) bool { return slices.Contains(b.contenders, contender) }

// section adds a table to the report.
func (b *bench) section(title, note string, columns ...string) *report.Table {
	table := &report.Table{Title: title, Note: note, Columns: columns}
	b.sections = append(b.sections, table)
	return table
}

func (b *bench) print(ctx context.Context) error {
	versions, err := b.versions(ctx)
	if err != nil {
		return err
	}
	if b.peakMB > 0 {
		b.judgeMemory("Peak memory in the runs above", b.peakMB, 150)
	}
	fmt.Printf("# Benchmark\n\n- Machine: %s\n- Versions: %s\n- PostgreSQL, over loopback TCP: `%s`\n- Scale %g, %d rounds, a peer's pool of %d, %s\n",
		rig.Hardware(), versions, strings.Join(rig.Settings, " "), b.scale, b.rounds, b.peerPool, time.Now().Format(time.DateOnly))
	for _, table := range append([]*report.Table{&b.failures, &b.targets, &b.runs}, b.sections...) {
		fmt.Print(table)
	}
	return nil
}

func (b *bench) versions(ctx context.Context) (string, error) {
	ours, err := exec.CommandContext(ctx, b.binary, "version").Output()
	if err != nil {
		return "", fmt.Errorf("redrive version: %w", err)
	}
	var server string
	if err := b.postgres.Admin.QueryRow(ctx, `show server_version`).Scan(&server); err != nil {
		return "", err
	}
	peers, err := buildinfo.ReadFile(b.peer)
	if err != nil {
		return "", err
	}
	first, _, _ := strings.Cut(string(ours), "\n")
	versions := []string{first, "PostgreSQL " + server, peers.GoVersion}
	for _, module := range peers.Deps {
		if name := filepath.Base(module.Path); name == "river" || name == "riverui" {
			versions = append(versions, name+" "+module.Version)
		}
	}
	return strings.Join(versions, "; "), nil
}
