package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"redrive/internal/config"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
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

func TestInitTakesADataDirWhateverTheEnvironment(t *testing.T) {
	for _, databaseURL := range []string{"", "postgres://127.0.0.1:9/unused"} {
		t.Chdir(t.TempDir())
		t.Setenv("DATABASE_URL", databaseURL)
		t.Setenv("REDRIVE_KEY", pgtest.Key)
		expectExit(t, 0, "Wrote", "init --config etc/redrive.toml --data-dir /var/lib/redrive --url http://127.0.0.1:9")
		assert.Equal(t, "data_dir", assert.Must(config.Load("etc/redrive.toml")).DataDir, "/var/lib/redrive")
	}
}

func TestSendWarnsThatAFileMayBeADuplicate(t *testing.T) {
	t.Chdir(t.TempDir())
	s := servertest.Start(t, servertest.Options{})
	assert.NoError(t, os.WriteFile("redrive.toml", []byte(servertest.Billing), 0o600))
	assert.NoError(t, os.WriteFile("event.json", servertest.StripeEvent("evt_1", "invoice.paid", `{"id":"in_1"}`), 0o600))
	for range 2 {
		expectExit(t, 0, "does not run again", "send --file event.json --to "+s.HooksURL+"/hooks/billing")
	}
	assert.Equal(t, "deliveries", s.Reaches("evt_1", "done").Get("deliveries").Int(), 2)
	assert.Equal(t, "calls", len(s.App.Calls()), 1)
}

func TestCheckRefusesTwoDatabasesButNeedsNone(t *testing.T) {
	installAt(t, `data_dir = "data"`, "postgres://127.0.0.1:9/unused", pgtest.Key)
	expectExit(t, 1, "two databases are chosen", "check")
	installAt(t, "", "", "")
	expectExit(t, 0, "is valid", "check")
}
