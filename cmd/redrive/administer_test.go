package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
	"redrive/internal/vault"
)

// installAt writes a configuration in a new working directory, and sets the environment.
func installAt(t *testing.T, settings, databaseURL, key string) {
	t.Chdir(t.TempDir())
	t.Setenv("DATABASE_URL", databaseURL)
	t.Setenv("REDRIVE_KEY", key)
	if err := os.WriteFile("redrive.toml", []byte(settings+servertest.Billing), 0o600); err != nil {
		t.Fatal(err)
	}
}

// expectExit runs a command line, checks its status and that it says something, and returns its standard output.
func expectExit(t *testing.T, status int, says, line string) string {
	t.Helper()
	var out, errs strings.Builder
	got := run(t.Context(), strings.Fields(line), &terminal{In: strings.NewReader(""), Out: &out, Err: &errs})
	if got != status || !strings.Contains(out.String()+errs.String(), says) {
		t.Fatalf("redrive %s: status %d, want %d and %q in:\n%s%s", line, got, status, says, &out, &errs)
	}
	return strings.TrimSpace(out.String())
}

func TestHelpAndMistakes(t *testing.T) {
	expectExit(t, 0, "serve", "")
	expectExit(t, 0, "--only", "help serve")
	expectExit(t, 0, "redrive ", "version")
	expectExit(t, 0, "redrive ", "--version")
	expectExit(t, 0, "-C redrive", "completion bash")
	expectExit(t, 2, `did you mean "serve"`, "sevre")
	expectExit(t, 2, "redrive serve --help", "serve --only hooks,wroker")
}

func TestServeRefusesStorageThatNobodyChose(t *testing.T) {
	used := pgtest.URL(t)
	pgtest.Vault(t, pgtest.Open(t, used))
	for says, c := range map[string]struct{ settings, databaseURL, key string }{
		"no database is chosen":        {"", "", pgtest.Key},
		"two databases are chosen":     {`data_dir = "data"`, used, pgtest.Key},
		"REDRIVE_KEY is not set":       {"", used, ""},
		"has 5 bytes":                  {"", used, "c2hvcnQ="},
		"does not match this database": {"", used, vault.GenerateKey()},
	} {
		installAt(t, c.settings, c.databaseURL, c.key)
		expectExit(t, 1, says, "serve")
	}
}

func TestKeyRotationAndVerification(t *testing.T) {
	databaseURL := pgtest.EmptyURL(t)
	installAt(t, "", databaseURL, pgtest.Key)
	expectExit(t, 0, "up to date", "migrate")
	newKey := expectExit(t, 0, "opens the database too", "key add")
	expectExit(t, 1, "Run this with the new key", "key retire")
	t.Setenv("REDRIVE_KEY", newKey)
	expectExit(t, 0, "false", "key list")
	expectExit(t, 0, "Retired", "key retire")
	head := expectExit(t, 0, "Records checked: 2.", "audit verify")
	expectExit(t, 0, "intact", "audit verify --expect-head "+head)
	expectExit(t, 1, "A head is", "audit verify --expect-head 2")

	_, err := pgtest.Open(t, databaseURL).Exec(t.Context(), `ALTER TABLE redrive.audit DISABLE TRIGGER USER; DELETE FROM redrive.audit WHERE seq = 2`)
	if err != nil {
		t.Fatal(err)
	}
	expectExit(t, 1, "Record 2 is missing", "audit verify --expect-head "+head)
}

func TestALostKeyFileIsNotReplaced(t *testing.T) {
	installAt(t, `data_dir = "data"`, "", "")
	expectExit(t, 0, "up to date", "migrate")
	if err := os.Rename(filepath.Join("data", "key"), "moved"); err != nil {
		t.Fatal(err)
	}
	expectExit(t, 1, "key is missing", "migrate")
	for _, name := range []string{"key", "postgres/postmaster.pid"} {
		if _, err := os.Stat(filepath.Join("data", name)); err == nil {
			t.Errorf("data/%s exists", name)
		}
	}
}
