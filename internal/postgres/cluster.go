package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	socketName    = ".s.PGSQL.5432"
	maxSocketPath = 103 // macOS; Linux allows 107
	pollInterval  = 25 * time.Millisecond
)

// Cluster is a PostgreSQL server in a directory, run from the installed programs and reached by
// Unix socket only. Private adds sharing between processes.
type Cluster struct {
	dir      string
	settings []string
}

// NewCluster creates dir if need be, and starts nothing. Settings have the form name=value.
func NewCluster(dir string, settings ...string) (*Cluster, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return &Cluster{dir: dir, settings: settings}, os.MkdirAll(dir, 0o700)
}

// DataDir is PostgreSQL's own directory.
func (c *Cluster) DataDir() string { return filepath.Join(c.dir, "postgres") }

func (c *Cluster) logPath() string { return filepath.Join(c.dir, "postgres.log") }

// URL stays the same across restarts.
func (c *Cluster) URL() string {
	host := strings.ReplaceAll(url.QueryEscape(c.socketDir()), "+", "%20")
	return "postgres:///postgres?user=redrive&port=5432&sslmode=disable&host=" + host
}

// socketDir is the data directory, or a short link to it where its path cannot be a host:
// too long for a socket, or with a comma, which separates hosts.
func (c *Cluster) socketDir() string {
	if len(filepath.Join(c.DataDir(), socketName)) <= maxSocketPath && !strings.Contains(c.dir, ",") {
		return c.DataDir()
	}
	digest := sha256.Sum256([]byte(c.dir))
	return fmt.Sprintf("/tmp/redrive-%d/%x", os.Geteuid(), digest[:12])
}

func (c *Cluster) linkSocketDir() error {
	link := c.socketDir()
	if link == c.DataDir() {
		return nil
	}
	links := filepath.Dir(link)
	if err := os.MkdirAll(links, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(links)
	if err != nil {
		return err
	}
	if !info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not private to this user; remove it, or choose a shorter data_dir", links)
	}
	if err := os.Symlink(c.DataDir(), link); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Start returns once the server accepts connections. It creates the data directory on first
// use, and waits for a server that is already starting, stopping or recovering.
func (c *Cluster) Start(ctx context.Context) error {
	if _, err := os.Stat(c.DataDir()); errors.Is(err, fs.ErrNotExist) {
		if err := c.initialise(ctx); err != nil {
			return err
		}
	}
	if err := c.linkSocketDir(); err != nil {
		return err
	}
	var exited <-chan struct{}
	for {
		refusal := c.ping(ctx)
		if refusal == nil {
			return nil
		}
		// A server that is starting or recovering says so at once. One that says nothing is hung.
		if pgconn.Timeout(refusal) && ctx.Err() == nil {
			return fmt.Errorf("%w; see whether its process, %s, is stopped, and read %s", unanswered(), c.pidFile()[0], c.logPath())
		}
		if exited == nil {
			var err error
			if exited, err = c.launch(ctx); err != nil {
				return err
			}
		}
		select {
		case <-exited:
			log, _ := os.ReadFile(c.logPath())
			return fmt.Errorf("PostgreSQL did not start; %s ends:\n%s", c.logPath(), lastLines(log))
		case <-ctx.Done():
			return fmt.Errorf("PostgreSQL in %s is not ready: %w", c.dir, refusal)
		case <-time.After(pollInterval):
		}
	}
}

func (c *Cluster) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, c.URL())
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

// Stop signals the server and waits until all its processes are gone. SIGINT is PostgreSQL's
// clean shutdown; after SIGQUIT or SIGKILL it recovers at the next start.
func (c *Cluster) Stop(ctx context.Context, signal syscall.Signal) error {
	for signalled := false; c.running(); {
		// The file is missing during the first moments of a start.
		if pid, _ := strconv.Atoi(c.pidFile()[0]); pid > 0 && !signalled {
			if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
				return fmt.Errorf("stop PostgreSQL: %w", err)
			}
			signalled = true
		}
		if err := pause(ctx, pollInterval); err != nil {
			return fmt.Errorf("wait for PostgreSQL to stop: %w", err)
		}
	}
	if link := c.socketDir(); link != c.DataDir() {
		_ = os.Remove(link)
	}
	return nil
}

func (c *Cluster) running() bool {
	data, err := os.Open(c.DataDir())
	if err != nil {
		return false
	}
	defer data.Close()
	return !tryLock(data, syscall.LOCK_SH)
}

// pidFile returns the lines of postmaster.pid: one empty line if there is none.
func (c *Cluster) pidFile() []string {
	text, _ := os.ReadFile(filepath.Join(c.DataDir(), "postmaster.pid"))
	return strings.Split(string(text), "\n")
}
