package postgres

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// Where Debian, Red Hat, Homebrew and Postgres.app keep the server, none of them on PATH.
var installPatterns = []string{
	"/usr/lib/postgresql/*/bin/postgres",
	"/usr/pgsql-*/bin/postgres",
	"/usr/local/pgsql/bin/postgres",
	"/opt/homebrew/opt/postgresql*/bin/postgres",
	"/usr/local/opt/postgresql*/bin/postgres",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin/postgres",
	"/Applications/Postgres.app/Contents/Versions/*/bin/postgres",
}

var majorVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// FindPrograms returns the directory of the installed server programs of a major version.
// For 0 it takes the newest.
func FindPrograms(ctx context.Context, major int) (string, error) {
	newestDir, newest := "", oldestMajor-1
	for _, server := range installedServers() {
		switch found := majorOf(ctx, server); {
		case major != 0 && found == major:
			return filepath.Dir(server), nil
		case found > newest:
			newestDir, newest = filepath.Dir(server), found
		}
	}
	if major != 0 {
		return "", fmt.Errorf("the data directory belongs to PostgreSQL %d, which is not installed; install it, or name its bin directory in REDRIVE_POSTGRES_BIN", major)
	}
	if newestDir == "" {
		return "", fmt.Errorf("no PostgreSQL server (%d or later) is installed; install it with `apt-get install postgresql`, "+
			"`dnf install postgresql-server` or `brew install postgresql@17`, or name its bin directory in REDRIVE_POSTGRES_BIN", oldestMajor)
	}
	return newestDir, nil
}

func installedServers() []string {
	if dir := os.Getenv("REDRIVE_POSTGRES_BIN"); dir != "" {
		server, _ := filepath.Abs(filepath.Join(dir, "postgres"))
		return []string{server}
	}
	var servers []string
	if onPath, err := exec.LookPath("postgres"); err == nil {
		// initdb lies beside the program itself, not beside a link to it.
		if server, err := filepath.EvalSymlinks(onPath); err == nil {
			servers = append(servers, server)
		}
	}
	for _, pattern := range installPatterns {
		matches, _ := filepath.Glob(pattern)
		servers = append(servers, matches...)
	}
	return servers
}

// majorOf is 0 for a program that does not run.
func majorOf(ctx context.Context, server string) int {
	output, _ := exec.CommandContext(ctx, server, "--version").Output()
	match := majorVersion.FindSubmatch(output)
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(string(match[1]))
	return major
}
