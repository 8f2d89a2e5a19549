package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/postgres"
)

// Settings are the same for every contender.
var Settings = []string{
	"fsync=on", "synchronous_commit=on", "full_page_writes=on", "shared_buffers=2GB", "max_connections=200",
	"max_wal_size=8GB", "min_wal_size=2GB", "checkpoint_timeout=5min", "random_page_cost=1.1", "default_toast_compression=lz4",
}

// Postgres is the benchmark's own server, reached over loopback TCP.
type Postgres struct {
	Admin *Database

	process           *Process
	address, password string
}

// StartPostgres runs the server in dir, creating it if need be.
func StartPostgres(ctx context.Context, dir string, extraSettings ...string) (*Postgres, error) {
	addresses, err := FreeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	s := &Postgres{address: addresses[0], password: rand.Text()}
	dataDir, err := s.prepare(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := s.launch(ctx, dataDir, slices.Concat(Settings, extraSettings)); err != nil {
		return nil, err
	}
	if s.Admin, err = s.Open(ctx, "postgres"); err == nil {
		err = s.process.Await(ctx, 20*time.Millisecond, func() (bool, error) { return s.Admin.Ping(ctx) == nil, nil })
	}
	if err != nil {
		s.process.Stop()
		return nil, err
	}
	return s, nil
}

// prepare has the product create the cluster, and opens it to TCP with this run's password.
func (s *Postgres) prepare(ctx context.Context, dir string) (dataDir string, err error) {
	cluster, err := postgres.NewCluster(dir)
	if err != nil {
		return "", err
	}
	if err := cluster.Start(ctx); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, cluster.Stop(context.WithoutCancel(ctx), syscall.SIGINT)) }()
	conn, err := pgx.Connect(ctx, cluster.URL())
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "alter role redrive password '"+s.password+"'"); err != nil {
		return "", err
	}
	rules := "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
	return cluster.DataDir(), os.WriteFile(filepath.Join(cluster.DataDir(), "pg_hba.conf"), []byte(rules), 0o600)
}

func (s *Postgres) launch(ctx context.Context, dataDir string, settings []string) error {
	major, err := strconv.Atoi(readText(filepath.Join(dataDir, "PG_VERSION")))
	if err != nil {
		return err
	}
	programs, err := postgres.FindPrograms(ctx, major)
	if err != nil {
		return err
	}
	data, err := os.Open(dataDir)
	if err != nil {
		return err
	}
	defer data.Close()
	info, err := data.Stat()
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(s.address)
	// The descriptor reaches the directory even below one that its owner cannot enter.
	args := []string{"-D", "/proc/self/fd/3", "-h", host, "-p", port, "-k", "."}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	command := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(programs, "postgres"), args...)
	command.Dir, command.Env, command.ExtraFiles = "/", []string{"LC_ALL=C"}, []*os.File{data}
	if owner := info.Sys().(*syscall.Stat_t); os.Geteuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	s.process, err = Start(command, dataDir+".log")
	return err
}

// Stop shuts the server down cleanly.
func (s *Postgres) Stop() {
	s.Admin.Close()
	s.process.Stop()
}

// Database is one of the server's databases.
type Database struct {
	*pgxpool.Pool
	Name, URL string
}

// Open connects, when first used, to a database that exists.
func (s *Postgres) Open(ctx context.Context, name string) (*Database, error) {
	url := fmt.Sprintf("postgres://redrive:%s@%s/%s?sslmode=disable", s.password, s.address, name)
	pool, err := pgxpool.New(ctx, url)
	return &Database{Pool: pool, Name: name, URL: url}, err
}

// Create makes a copy of template, in place of any database of that name. It ends with a checkpoint.
func (s *Postgres) Create(ctx context.Context, name, template string) (*Database, error) {
	if err := s.Drop(ctx, name); err != nil {
		return nil, err
	}
	if err := s.Admin.Run(ctx, "create database "+name+" template "+template+" strategy file_copy"); err != nil {
		return nil, err
	}
	return s.Open(ctx, name)
}

// Drop removes a database, if it exists.
func (s *Postgres) Drop(ctx context.Context, name string) error {
	return s.Admin.Run(ctx, "drop database if exists "+name+" with (force)")
}

// Run executes each script by itself.
func (d *Database) Run(ctx context.Context, scripts ...string) error {
	for _, script := range scripts {
		if _, err := d.Exec(ctx, script); err != nil {
			return fmt.Errorf("%.60s: %w", script, err)
		}
	}
	return nil
}

// Int runs a query for one whole number.
func (d *Database) Int(ctx context.Context, query string, args ...any) (n int, err error) {
	if err := d.QueryRow(ctx, query, args...).Scan(&n); err != nil {
		return 0, fmt.Errorf("%.60s: %w", query, err)
	}
	return n, nil
}

// Expect fails unless the query gives want.
func (d *Database) Expect(ctx context.Context, want int, query string) error {
	got, err := d.Int(ctx, query)
	if err == nil && got != want {
		err = fmt.Errorf("wrong result: got %d, want %d, from: %s", got, want, query)
	}
	return err
}
