package pgtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
)

// Server is a durable, migrated cluster of one test's own, for tests that stop it.
type Server struct {
	t       testing.TB
	cluster *postgres.Cluster
}

// NewServer starts a cluster that is removed after the test. Settings have the form name=value.
func NewServer(t testing.TB, settings ...string) *Server {
	t.Helper()
	cluster, err := startThrowaway(settings...)
	assert.NoError(t, err)
	server := &Server{t: t, cluster: cluster}
	t.Cleanup(server.Crash)
	assert.NoError(t, migrate(t.Context(), cluster.URL()))
	return server
}

// URL stays the same across restarts.
func (s *Server) URL() string { return s.cluster.URL() }

// Crash ends every server process at once, without a checkpoint.
func (s *Server) Crash() { s.stop(syscall.SIGQUIT) }

// Kill is kill -9 of the postmaster. It returns once the other server processes have noticed and left.
func (s *Server) Kill() { s.stop(syscall.SIGKILL) }

func (s *Server) stop(signal syscall.Signal) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	assert.NoError(s.t, s.cluster.Stop(ctx, signal))
}

// Start returns once the server has recovered.
func (s *Server) Start() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	assert.NoError(s.t, s.cluster.Start(ctx))
}

func startThrowaway(settings ...string) (*postgres.Cluster, error) {
	dir, err := os.MkdirTemp("", "redrive-test-")
	if err != nil {
		return nil, err
	}
	cluster, err := postgres.NewCluster(dir, settings...)
	if err != nil {
		return nil, err
	}
	if err := removeAtExit(dir, filepath.Join(cluster.DataDir(), "postmaster.pid")); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return cluster, cluster.Start(ctx)
}

// The shell's input ends when the test process does, even by a panic, a timeout or a kill.
const janitorScript = `read -r _
if [ -f "$2" ] && kill -QUIT "$(head -n 1 "$2")"; then
	for _ in $(seq 100); do [ -f "$2" ] && sleep 0.1; done
fi
rm -rf "$1"`

func removeAtExit(dir, pidFile string) error {
	janitor := exec.CommandContext(context.Background(), "sh", "-c", janitorScript, "janitor", dir, pidFile)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := janitor.StdinPipe(); err != nil {
		return err
	}
	if err := janitor.Start(); err != nil {
		return err
	}
	go janitor.Wait() //nolint:errcheck // Waiting keeps the pipe open; the shell outlives this process.
	return nil
}
