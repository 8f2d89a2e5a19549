package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"redrive/bench/internal/load"
	"redrive/bench/internal/rig"
)

// The contenders.
const (
	redrive        = "redrive"
	redriveHistory = "redrive-history"
	handWritten    = "hand-written"
	river          = "river"
	riverUI        = "river-ui"
)

const (
	connections = 64  // of the provider
	concurrency = 500 // Redrive's calls at a time, and River's workers
)

// masterKey is fixed, so that a kept database opens again. It guards only made-up events.
var masterKey = base64.StdEncoding.EncodeToString([]byte("a key for benchmarks and no more"))

func isRedrive(contender string) bool { return strings.HasPrefix(contender, redrive) }

// running is a contender's process.
type running struct {
	*rig.Process
	name           string
	db             *rig.Database
	hooks, console string // addresses
}

// role is what a contender is started to do. With neither url nor function, it runs no worker.
type role struct {
	receive       bool
	url, function string
}

func (b *bench) start(ctx context.Context, contender string, db *rig.Database, r role) (*running, error) {
	if !isRedrive(contender) {
		return b.startPeer(ctx, contender, db, "-url", r.url, "-function", r.function)
	}
	var parts []string
	if r.receive {
		parts = append(parts, "hooks")
	}
	if r.url != "" || r.function != "" {
		parts = append(parts, "worker")
	}
	ordering := "independent"
	if contender == redriveHistory {
		ordering = "history"
	}
	return b.startRedrive(ctx, db, billingSource+r.route(ordering), strings.Join(parts, ","))
}

const billingSource = `
[sources.billing]
provider = "stripe"
owner = "Payments on-call"
secrets = ["` + load.Secret + `"]
`

func (r role) route(ordering string) string {
	handler := fmt.Sprintf("url = %q", cmp.Or(r.url, "http://127.0.0.1:9/never-called"))
	if r.function != "" {
		handler = fmt.Sprintf("function = %q", r.function)
	}
	return fmt.Sprintf(`
[[routes]]
name = "shop"
source = "billing"
types = ["charge.*", "invoice.*", "payment_intent.*"]
ordering = %q
concurrency = %d
%s
`, ordering, concurrency, handler)
}

// everything is a role with every permission, so that one sign-in reaches every page.
const everything = `
[roles.everything]
permissions = ["events.view", "events.lookup", "events.note", "events.diagnose", "events.triage", "events.replay",
  "events.refetch", "events.force", "audit.view", "payload.reveal", "payload.erase"]
`

func (b *bench) configPath() string { return filepath.Join(b.dir, "redrive.toml") }

// startRedrive serves some parts of a configuration that has no listeners of its own.
func (b *bench) startRedrive(ctx context.Context, db *rig.Database, config, parts string) (*running, error) {
	addresses, err := rig.FreeAddresses(ctx, 2)
	if err != nil {
		return nil, err
	}
	r := &running{name: redrive, db: db, hooks: addresses[0], console: addresses[1]}
	config = fmt.Sprintf("[hooks]\nlisten = %q\n[console]\nlisten = %q\n", r.hooks, r.console) + everything + config
	if err := os.WriteFile(b.configPath(), []byte(config), 0o600); err != nil {
		return nil, err
	}
	return r, b.launch(ctx, r, b.redriveCommand(context.WithoutCancel(ctx), db, "serve", "--only", parts))
}

// redriveCommand uses the configuration that was last served.
func (b *bench) redriveCommand(ctx context.Context, db *rig.Database, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, b.binary, args...)
	command.Env = append(inherited(), "DATABASE_URL="+db.URL, "REDRIVE_KEY="+masterKey, "REDRIVE_CONFIG="+b.configPath())
	return command
}

// inherited is the environment without the settings of any real installation.
func inherited() (environment []string) {
	for _, setting := range os.Environ() {
		if !strings.HasPrefix(setting, "REDRIVE_") && !strings.HasPrefix(setting, "PG") {
			environment = append(environment, setting)
		}
	}
	return environment
}

func (b *bench) startPeer(ctx context.Context, name string, db *rig.Database, flags ...string) (*running, error) {
	addresses, err := rig.FreeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	r := &running{name: name, db: db, hooks: addresses[0], console: addresses[0]}
	flags = append(flags, "-listen", r.hooks, "-connections", strconv.Itoa(b.peerPool), "-workers", strconv.Itoa(concurrency), name)
	command := exec.CommandContext(context.WithoutCancel(ctx), b.peer, flags...)
	command.Env = append(inherited(), "DATABASE_URL="+db.URL)
	return r, b.launch(ctx, r, command)
}

func (b *bench) launch(ctx context.Context, r *running, command *exec.Cmd) (err error) {
	if r.Process, err = rig.Start(command, filepath.Join(b.dir, r.name+"-"+r.db.Name+".log")); err != nil {
		return err
	}
	if err = r.AwaitReady(ctx, r.console); err != nil {
		r.Stop()
	}
	return err
}

// expectStored checks that exactly n events are stored whole.
func (r *running) expectStored(ctx context.Context, n int) error {
	return r.db.Expect(ctx, n, map[string]string{
		redrive:     `select count(*) from redrive.events join redrive.payloads on event = id`,
		handWritten: `select count(*) from webhooks`,
		river:       `select count(*) from river_job`,
	}[r.name])
}

// finished is a cheap test of whether all work is recorded as ended.
func (r *running) finished(ctx context.Context) (bool, error) {
	left, err := r.db.Int(ctx, map[string]string{
		redrive: `select count(*) from redrive.counts where status < 'done'`,
		river:   `select count(*) from (select from river_job where state in ('available', 'running', 'retryable') order by state limit 1) unfinished`,
	}[r.name])
	return left == 0, err
}

// expectDone checks that exactly n events succeeded, each at its first attempt.
func (r *running) expectDone(ctx context.Context, n int) error {
	return r.db.Expect(ctx, n, map[string]string{
		redrive: `select count(*) from redrive.settled where status = 'done' and attempts = 1`,
		river:   `select count(*) from river_job where state = 'completed' and attempt = 1`,
	}[r.name])
}
