// Package proctest runs the real redrive binary, and the programs around it, as separate
// processes on loopback. It signals only the processes that it started.
package proctest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/servertest"
)

const (
	patience      = time.Minute
	shownLogLines = 15
)

// Process is a program that is killed when the test ends.
type Process struct {
	t       testing.TB
	command *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start runs a command. If the test fails, the end of its output is shown.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, command: command, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	assert.NoError(t, err)
	defer log.Close()
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, cmp.Or(command.SysProcAttr, &syscall.SysProcAttr{})
	dieWithTheTest(command.SysProcAttr)
	assert.NoError(t, command.Start())
	go func() {
		_ = command.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		if t.Failed() && p.Running() {
			t.Log(p.describe())
		}
		p.Kill()
	})
	return p
}

// Log is its output so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (p *Process) describe() string {
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return fmt.Sprintf("%s wrote:\n%s", p.command, strings.Join(lines[max(0, len(lines)-shownLogLines):], "\n"))
}

// Running reports that it has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Until waits for a condition, and fails at once if the process exits first.
func (p *Process) Until(what string, holds func() bool) {
	p.t.Helper()
	servertest.Until(p.t, what, func() bool {
		if !p.Running() {
			p.t.Fatalf("%s before %s: %s", p.command.ProcessState, what, p.describe())
		}
		return holds()
	})
}

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.command.Process.Kill()
	<-p.exited
}

// Terminate sends SIGTERM, and expects a clean exit.
func (p *Process) Terminate() {
	p.t.Helper()
	assert.NoError(p.t, p.command.Process.Signal(syscall.SIGTERM))
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("exit status %d after SIGTERM: %s", code, p.describe())
	}
}

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("gave up waiting for the exit: %s", p.describe())
	}
	return p.command.ProcessState.ExitCode()
}

// Run returns the standard output of a command that has to succeed.
func Run(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	var output, complaints strings.Builder
	command.Stdout, command.Stderr = &output, &complaints
	assert.NoError(t, command.Start())
	defer time.AfterFunc(2*patience, func() { _ = command.Process.Kill() }).Stop()
	if err := command.Wait(); err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, &output, &complaints)
	}
	return strings.TrimSpace(output.String())
}

var buildDir string

// Main is the TestMain of a package that uses the binary.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "redrive-binary-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var binary = sync.OnceValues(func() (string, error) {
	const source = "../cmd/redrive"
	// Reading the directory tells go test that a cached result depends on it.
	if _, err := os.ReadDir(source); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "redrive")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", path, source).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
})
