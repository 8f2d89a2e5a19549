package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// serverCommand prepares initdb or postgres on the open data directory, which it inherits.
func serverCommand(program string, data *os.File, args ...string) (*exec.Cmd, error) {
	info, err := data.Stat()
	if err != nil {
		return nil, err
	}
	// A session of its own: Ctrl-C must not stop the database before Redrive has drained.
	attributes := &syscall.SysProcAttr{Setsid: true}
	path := data.Name()
	if os.Geteuid() == 0 {
		owner := info.Sys().(*syscall.Stat_t)
		attributes.Credential = &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}
		if runtime.GOOS == "linux" {
			// The descriptor reaches the directory even below one, such as /root, that its owner cannot enter.
			path = "/proc/self/fd/3"
		}
	}
	command := exec.Command(program, append([]string{"-D", path}, args...)...) //nolint:noctx // The server outlives the call that starts it.
	command.Dir = "/"
	command.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=C"} // none of Redrive's secrets
	command.ExtraFiles = []*os.File{data}
	command.SysProcAttr = attributes
	return command, nil
}

// initialise creates the data directory under another name first, so that an interrupted
// initdb is never mistaken for data.
func (c *Cluster) initialise(ctx context.Context) error {
	programs, err := FindPrograms(ctx, 0)
	if err != nil {
		return err
	}
	staging, err := os.MkdirTemp(c.dir, "initdb-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := giveToUnprivilegedUser(staging); err != nil {
		return err
	}
	data, err := os.Open(staging)
	if err != nil {
		return err
	}
	defer data.Close()

	// Trust is safe: the only socket lies in a directory that nobody else may enter.
	initdb, err := serverCommand(filepath.Join(programs, "initdb"), data,
		"--username=redrive", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--locale=C", "--data-checksums")
	if err != nil {
		return err
	}
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, lastLines(output))
	}
	return os.Rename(staging, c.DataDir())
}

// giveToUnprivilegedUser is needed because PostgreSQL refuses to run as root.
func giveToUnprivilegedUser(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		if account, err := user.Lookup(name); err == nil {
			uid, uidErr := strconv.Atoi(account.Uid)
			gid, gidErr := strconv.Atoi(account.Gid)
			if err := errors.Join(uidErr, gidErr); err != nil {
				return err
			}
			return os.Chown(dir, uid, gid)
		}
	}
	return errors.New("PostgreSQL does not run as root, and there is no user postgres or nobody; run Redrive as another user")
}

// launch starts the server unless a process of it is still alive. The channel closes when it exits.
func (c *Cluster) launch(ctx context.Context) (exited <-chan struct{}, err error) {
	data, err := os.Open(c.DataDir())
	if err != nil {
		return nil, err
	}
	defer data.Close()
	// Every server process inherits this lock, so it is free exactly when all of them are gone.
	if !tryLock(data, syscall.LOCK_EX) {
		return nil, nil
	}
	programs, err := c.programs(ctx)
	if err != nil {
		return nil, err
	}
	c.removeStaleLocks()

	log, err := os.OpenFile(c.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	var args []string
	for _, setting := range append(fixedSettings(), c.settings...) {
		args = append(args, "-c", setting)
	}
	server, err := serverCommand(filepath.Join(programs, "postgres"), data, args...)
	if err != nil {
		return nil, err
	}
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	done := make(chan struct{})
	go func() {
		_ = server.Wait()
		close(done)
	}()
	return done, nil
}

// fixedSettings go on the command line, where postgresql.conf cannot weaken them.
func fixedSettings() []string {
	return []string{
		"listen_addresses=", "port=5432", "unix_socket_directories=.",
		"fsync=on", "synchronous_commit=on", "full_page_writes=on",
		// A handler's error detail can quote a payload.
		"log_min_messages=log", "log_min_error_statement=panic", "log_error_verbosity=terse", "log_checkpoints=off",
	}
}

func (c *Cluster) programs(ctx context.Context) (string, error) {
	version, err := os.ReadFile(filepath.Join(c.DataDir(), "PG_VERSION"))
	if err != nil {
		return "", fmt.Errorf("%s is not a PostgreSQL data directory: %w", c.DataDir(), err)
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(version)))
	if err != nil {
		return "", fmt.Errorf("read PG_VERSION in %s: %w", c.DataDir(), err)
	}
	return FindPrograms(ctx, major)
}

// removeStaleLocks clears up after a killed server, whose process id may by now be another
// program's. It leaves alone the files of a server that someone started in another way.
func (c *Cluster) removeStaleLocks() {
	const socketDirLine = 4
	if lines := c.pidFile(); len(lines) > socketDirLine && lines[socketDirLine] == "." {
		_ = os.Remove(filepath.Join(c.DataDir(), "postmaster.pid"))
		_ = os.Remove(filepath.Join(c.DataDir(), socketName+".lock"))
	}
}

func lastLines(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(0, len(lines)-6):], "\n")
}

func tryLock(file *os.File, how int) bool {
	return syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB) == nil
}
