package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"redrive/internal/testkit/pgtest"
)

func TestInitCheckAndSend(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("DATABASE_URL", pgtest.EmptyURL(t))
	t.Setenv("REDRIVE_KEY", pgtest.Key)
	app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer app.Close()

	expectExit(t, 1, "redrive init", "check")
	expectExit(t, 0, "github.secret", "init --provider GitHub --url "+app.URL)
	expectExit(t, 1, "already exists", "init --url "+app.URL)
	expectExit(t, 0, "/hooks/github", "check")
	expectExit(t, 0, "accepts connections", "check --probe")
	expectExit(t, 0, "(issues.closed)", "send --type issues.closed --to "+app.URL)

	app.Close()
	expectExit(t, 1, "Fix: Start the server", "check --probe")
	t.Setenv("DATABASE_URL", "")
	expectExit(t, 1, "Fix: set DATABASE_URL", "check --probe")
}

func TestCheckRefusesTwoDatabasesButNeedsNone(t *testing.T) {
	installAt(t, `data_dir = "data"`, "postgres://127.0.0.1:9/unused", pgtest.Key)
	expectExit(t, 1, "two databases are chosen", "check")
	installAt(t, "", "", "")
	expectExit(t, 0, "is valid", "check")
}
