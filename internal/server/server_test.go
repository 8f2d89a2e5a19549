package server_test

import (
	"bytes"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"redrive/internal/redact"
	"redrive/internal/server"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
)

func get(s *servertest.Server, address string) servertest.Reply {
	return s.Do(http.MethodGet, address, nil, nil)
}

// replayAFailure does the main job: an event fails, is replayed, and ends done.
func replayAFailure(t *testing.T, s *servertest.Server, eventID string) {
	t.Helper()
	s.App.Answer(http.StatusForbidden, "not today")
	s.Accept(eventID)
	id := s.Reaches(eventID, "failed").Get("id").String()
	s.App.Answer(http.StatusOK, "")
	if reply := s.API("operator", http.MethodPost, "/events/"+id+"/replay", `{"reason":"The shop is fixed"}`); reply.Status != http.StatusAccepted {
		t.Fatalf("replay: %d %s", reply.Status, reply.Body)
	}
	s.Reaches(eventID, "done")
}

func TestEachListenerServesOnlyItsOwn(t *testing.T) {
	s := servertest.Start(t, servertest.Options{Prefix: "/ops/redrive"})
	replayAFailure(t, s, "evt_1")
	root := strings.TrimSuffix(s.ConsoleURL, "/ops/redrive")
	for address, want := range map[string]int{
		s.HooksURL + "/healthz": 200, s.HooksURL + "/metrics": 404, s.HooksURL + "/api/v1/summary": 404,
		root + "/healthz": 200, root + "/readyz": 200, s.ConsoleURL + "/readyz": 200,
		s.ConsoleURL + "/api/v1/summary": 401, s.ConsoleURL + "/auth/sign-in": 200,
	} {
		if got := get(s, address).Status; got != want {
			t.Errorf("%s: %d, want %d", address, got, want)
		}
	}
	if metrics := get(s, root+"/metrics").Body; !strings.Contains(metrics, "redrive_events{") || !strings.Contains(metrics, "go_goroutines") {
		t.Errorf("metrics: %s", metrics)
	}
}

func TestPartsRunInSeparateProcesses(t *testing.T) {
	front := servertest.Start(t, servertest.Options{Only: []server.Part{server.Hooks, server.Console}})
	front.Accept("evt_1")
	front.Reaches("evt_1", "pending")
	worker := servertest.Start(t, servertest.Options{Only: []server.Part{server.Worker}, DatabaseURL: front.DatabaseURL, App: front.App})
	front.Reaches("evt_1", "done")
	if ready, api := get(worker, worker.ConsoleURL+"/readyz"), worker.API("operator", http.MethodGet, "/summary", ""); ready.Status != 200 || api.Status != 404 {
		t.Errorf("a worker answers /readyz with %d and the API with %d", ready.Status, api.Status)
	}
}

func TestShutdownLetsACallFinish(t *testing.T) {
	s := servertest.Start(t, servertest.Options{})
	release := make(chan struct{})
	s.App.AnswerWith(func(http.ResponseWriter, servertest.Call) { <-release })
	s.Accept("evt_1")
	servertest.Until(t, "the application is called", func() bool { return len(s.App.Calls()) == 1 })
	var stopping sync.WaitGroup
	stopping.Go(s.Stop)
	servertest.Until(t, "the listener closes", func() bool {
		conn, err := net.Dial("tcp", s.Config.Hooks.Listen)
		return err != nil || conn.Close() != nil
	})
	close(release)
	stopping.Wait()

	servertest.Start(t, servertest.Options{Only: []server.Part{server.Console}, DatabaseURL: s.DatabaseURL, App: s.App}).Reaches("evt_1", "done")
}

func TestAnOutageIsReportedAndPasses(t *testing.T) {
	database := pgtest.NewServer(t)
	s := servertest.Start(t, servertest.Options{DatabaseURL: database.URL()})
	s.Accept("evt_before")
	s.Reaches("evt_before", "done")
	event := servertest.StripeEvent("evt_during", "invoice.paid", `{"id":"in_1","object":"invoice"}`)

	database.Crash()
	for name, c := range map[string]struct{ got, want int }{
		"hook": {s.Deliver("billing", event).Status, 503}, "readyz": {get(s, s.ConsoleURL+"/readyz").Status, 503},
		"healthz": {get(s, s.ConsoleURL+"/healthz").Status, 200}, "metrics": {get(s, s.ConsoleURL+"/metrics").Status, 200},
	} {
		if c.got != c.want {
			t.Errorf("%s: %d, want %d", name, c.got, c.want)
		}
	}
	database.Start()
	servertest.Until(t, "the event is accepted", func() bool { return s.Deliver("billing", event).Status == 200 })
	servertest.Until(t, "the server is ready", func() bool { return get(s, s.ConsoleURL+"/readyz").Status == 200 })
	s.Reaches("evt_during", "done")
}

func TestTheLogHasRequestIDsAndNoSecrets(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	assert.NoError(t, err)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(server.NewLogger(file, redact.NewScrubber([]string{"marker-secret"}), server.LogOptions{JSON: true}))

	s := servertest.Start(t, servertest.Options{})
	s.Accept("evt_marker")
	s.Do(http.MethodGet, s.ConsoleURL+"/events?q=marker-query", http.Header{"X-Request-Id": {"from-the-proxy"}}, nil)
	generated := get(s, s.ConsoleURL+"/marker@example.com").Header.Get("X-Request-Id")
	slog.Error("failed", "error", &net.AddrError{Err: "refused", Addr: "marker-secret"})
	s.Stop()

	log, err := os.ReadFile(file.Name())
	assert.NoError(t, err)
	for text, want := range map[string]bool{`"request_id":"from-the-proxy"`: true, `"request_id":"` + generated + `"`: true, "refused": true, "marker": false} {
		if bytes.Contains(log, []byte(text)) != want {
			t.Errorf("want the presence of %s to be %t in:\n%s", text, want, log)
		}
	}
}
