// Package rig runs the benchmark's processes, and reads from Linux's /proc what they cost.
package rig

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Process is a child that cannot outlive the benchmark.
type Process struct {
	command *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start runs command with its output in a file.
func Start(command *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Setpgid, command.SysProcAttr.Pdeathsig = true, syscall.SIGINT
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &Process{command: command, logPath: logPath, exited: make(chan struct{})}
	go func() {
		_ = command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Stop interrupts the process and waits for it. It is safe to repeat.
func (p *Process) Stop() {
	_ = p.command.Process.Signal(syscall.SIGINT)
	select {
	case <-p.exited:
	case <-time.After(2 * time.Minute):
		_ = p.command.Process.Kill()
		<-p.exited
	}
}

// Await asks until the answer is yes. It fails if the process exits first.
func (p *Process) Await(ctx context.Context, every time.Duration, reached func() (bool, error)) error {
	for {
		if ok, err := reached(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; the log ends:\n%s", context.Cause(ctx), p.logTail())
		case <-p.exited:
			return fmt.Errorf("%s exited; its log ends:\n%s", p.command.Path, p.logTail())
		case <-time.After(every):
		}
	}
}

// AwaitReady waits for a 200 from /readyz.
func (p *Process) AwaitReady(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return err
	}
	request.Close = true
	return p.Await(ctx, 2*time.Millisecond, func() (bool, error) {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false, nil
		}
		return response.StatusCode == http.StatusOK, response.Body.Close()
	})
}

func (p *Process) logTail() string {
	log, _ := os.ReadFile(p.logPath)
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-5):], "\n")
}

// FreeAddresses returns distinct loopback addresses on which nothing listens.
func FreeAddresses(ctx context.Context, count int) (addresses []string, err error) {
	for range count {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
