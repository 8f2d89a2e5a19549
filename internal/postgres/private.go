package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 5 * time.Minute // recovery after a crash can be long
	stopTimeout  = time.Minute
)

// Private is one process's share in the PostgreSQL server of a data directory. The first
// process starts the server, any of them restarts it if it dies, and the last one stops it.
type Private struct {
	cluster      *Cluster
	share        *os.File // holds a shared lock, which the kernel releases even after kill -9
	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
}

// StartPrivate starts the server in dir, creating it on first use, or attaches to the one
// already running there. It never deletes data.
func StartPrivate(ctx context.Context, dir string) (*Private, error) {
	cluster, err := NewCluster(dir)
	if err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	share, err := os.OpenFile(filepath.Join(cluster.dir, "in-use.lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	private := &Private{cluster: cluster, share: share, stopWatching: stopWatching}
	if err := private.start(ctx); err != nil {
		return nil, errors.Join(err, private.Stop())
	}
	private.watcher.Go(func() { private.watch(watching) })
	return private, nil
}

// URL names the server's database.
func (p *Private) URL() string { return p.cluster.URL() }

// Stop gives up this process's share, and shuts the server down if it was the last.
func (p *Private) Stop() error {
	p.stopWatching()
	p.watcher.Wait()
	defer p.share.Close()

	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return p.exclusively(ctx, func() error {
		// Released before the next process looks, or two that leave together would each defer to the other.
		defer syscall.Flock(int(p.share.Fd()), syscall.LOCK_UN) //nolint:errcheck // Closing releases it too.
		if !tryLock(p.share, syscall.LOCK_EX) {
			return nil
		}
		return p.cluster.Stop(ctx, syscall.SIGINT)
	})
}

func (p *Private) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return p.exclusively(ctx, func() error {
		if err := syscall.Flock(int(p.share.Fd()), syscall.LOCK_SH); err != nil {
			return fmt.Errorf("lock %s: %w", p.share.Name(), err)
		}
		return p.cluster.Start(ctx)
	})
}

func (p *Private) watch(ctx context.Context) {
	for pause(ctx, time.Second) == nil {
		// The link is renewed because cleaners of /tmp remove what is old.
		if p.cluster.running() && p.cluster.linkSocketDir() == nil {
			continue
		}
		if _, err := os.Stat(p.cluster.DataDir()); err != nil {
			slog.Error("the private PostgreSQL's data directory is gone", "error", err)
			return
		}
		slog.Warn("the private PostgreSQL has stopped; starting it again", "log", p.cluster.logPath())
		if err := p.start(ctx); err != nil && ctx.Err() == nil {
			slog.Error("start the private PostgreSQL", "error", err)
		}
	}
}

// exclusively keeps other processes from starting or stopping the server during work.
func (p *Private) exclusively(ctx context.Context, work func() error) error {
	dir, err := os.Open(p.cluster.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	for !tryLock(dir, syscall.LOCK_EX) {
		if err := pause(ctx, pollInterval); err != nil {
			return fmt.Errorf("wait for another process that is using %s: %w", p.cluster.dir, err)
		}
	}
	return work()
}
