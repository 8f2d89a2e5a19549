package probe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/config"
	"redrive/internal/postgres"
	"redrive/internal/vault"
)

const writeAndEnter = 0o3 // W_OK | X_OK, which package syscall does not name

// Database probes the database at url (the private one, if the configuration has a data_dir),
// the master key if there is one, and each SQL handler. It creates and migrates nothing.
func Database(ctx context.Context, cfg *config.Config, url, key string) []Result {
	if cfg.DataDir != "" {
		if _, err := os.Stat(cfg.DataDir); errors.Is(err, fs.ErrNotExist) {
			return notCreated(ctx, cfg)
		}
		private, err := postgres.StartPrivate(ctx, cfg.DataDir)
		if err != nil {
			return []Result{{"database", err.Error(), "Check that this user may write to data_dir, and that PostgreSQL is installed."}}
		}
		defer func() { _ = private.Stop() }()
		url = private.URL()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	pool, err := postgres.Open(ctx, url, 1)
	if err != nil {
		return []Result{{"database", cfg.Scrubber.Text(err.Error()), "Write DATABASE_URL like postgres://user:password@host:5432/name."}}
	}
	defer pool.Close()

	server, migrated := inspect(ctx, pool)
	results := []Result{server}
	if server.Failed() {
		return results
	}
	if cfg.DataDir != "" {
		results = append(results, Result{"private database", "while Redrive runs: psql '" + url + "'", ""})
	}
	if migrated && key != "" {
		results = append(results, masterKey(ctx, pool, key))
	}
	for _, route := range cfg.Routes {
		if route.Function != "" {
			results = append(results, function(ctx, pool, route))
		}
	}
	return results
}

func notCreated(ctx context.Context, cfg *config.Config) []Result {
	if _, err := postgres.FindPrograms(ctx, 0); err != nil {
		return []Result{{"database", err.Error(), "Install PostgreSQL 15 or later, or remove data_dir and set DATABASE_URL."}}
	}
	if parent := nearestExisting(cfg.DataDir); syscall.Access(parent, writeAndEnter) != nil {
		return []Result{{"database", "this user cannot create " + cfg.DataDir, "Set data_dir to a place where this user may write, or make " + parent + " one."}}
	}
	results := []Result{{"database", "PostgreSQL is installed; `redrive serve` will create " + cfg.DataDir, ""}}
	for _, route := range cfg.Routes {
		if route.Function != "" {
			results = append(results, Result{"route " + route.Name, "there is no database yet", "Run `redrive migrate`, then create " + route.Function + "(jsonb)."})
		}
	}
	return results
}

func nearestExisting(path string) string {
	if _, err := os.Lstat(path); err == nil || filepath.Dir(path) == path {
		return path
	}
	return nearestExisting(filepath.Dir(path))
}

func inspect(ctx context.Context, pool *pgxpool.Pool) (_ Result, migrated bool) {
	var version, user string
	var standby, mayCreate bool
	err := pool.QueryRow(ctx, `
		SELECT split_part(current_setting('server_version'), ' ', 1), current_user::text, pg_is_in_recovery(),
			to_regnamespace('redrive') IS NOT NULL OR has_database_privilege(current_database(), 'CREATE')`).
		Scan(&version, &user, &standby, &mayCreate)
	switch {
	case err != nil:
		return Result{"database", strings.Join(strings.Fields(err.Error()), " "), databaseFix(err)}, false
	case standby:
		return Result{"database", "the server is a read-only standby", "Point DATABASE_URL at the primary."}, false
	case !mayCreate:
		return Result{"database", user + " may not create the schema redrive",
			"As an administrator, run: CREATE SCHEMA redrive AUTHORIZATION " + pgx.Identifier{user}.Sanitize()}, false
	}
	switch pending, err := postgres.Inspect(ctx, pool); {
	case err != nil:
		return Result{"database", err.Error(), "Use a database, user and Redrive version that suit each other, as it says above."}, false
	case pending:
		return Result{"database", "PostgreSQL " + version + "; `redrive serve` will bring the schema up to date", ""}, false
	}
	return Result{"database", "PostgreSQL " + version + "; the schema is up to date", ""}, true
}

func databaseFix(err error) string {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return connectionFix(err, "DATABASE_URL")
	case refusal.Code == "3D000":
		return "Create that database, or correct its name in DATABASE_URL."
	}
	return "Check the user, password and sslmode in DATABASE_URL."
}

func masterKey(ctx context.Context, pool *pgxpool.Pool, text string) Result {
	const subject = "master key"
	key, err := vault.ParseKey(text)
	if err != nil {
		return Result{subject, err.Error(), "Set REDRIVE_KEY to 32 bytes in base64."}
	}
	masters, err := vault.Masters(ctx, pool)
	switch {
	case err != nil:
		return Result{subject, err.Error(), "Let the database's user read the schema redrive."}
	case len(masters) == 0:
		return Result{subject, "the database has none yet, and will take this one", ""}
	case !slices.ContainsFunc(masters, func(m vault.Master) bool { return m.Fingerprint == key.String() }):
		return Result{subject, vault.ErrWrongKey.Error(), "Set REDRIVE_KEY to the key that the database was created with, or the one that replaced it."}
	}
	return Result{subject, "matches the database", ""}
}

func function(ctx context.Context, pool *pgxpool.Pool, route *config.Route) Result {
	subject := "route " + route.Name
	name := pgx.Identifier(strings.Split(route.Function, ".")).Sanitize()
	var executable bool
	err := pool.QueryRow(ctx, `
		SELECT has_function_privilege(oid, 'EXECUTE') FROM pg_proc WHERE oid = to_regprocedure($1::text) AND prokind = 'f'`,
		name+"(jsonb)").Scan(&executable)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return Result{subject, "there is no function " + route.Function + "(jsonb)",
			fmt.Sprintf("In this database, run: CREATE FUNCTION %s(event jsonb) RETURNS void …", name)}
	case err != nil:
		return Result{subject, err.Error(), "Grant Redrive's database user USAGE on the function's schema."}
	case !executable:
		return Result{subject, "Redrive's database user may not call " + route.Function, "Grant it EXECUTE ON FUNCTION " + name + "(jsonb)."}
	}
	return Result{subject, route.Function + "(jsonb) exists and may be called; it was not", ""}
}
