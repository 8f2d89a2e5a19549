package servertest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// App is a mock of the application behind Redrive. It answers 200 until told otherwise.
type App struct {
	URL string

	mutex  sync.Mutex
	calls  []Call
	answer func(http.ResponseWriter, Call)
}

// Call is a request that the application received.
type Call struct {
	Path   string
	Header http.Header
	Body   []byte
}

// NewApp starts one on loopback.
func NewApp(t testing.TB) *App {
	app := &App{answer: func(http.ResponseWriter, Call) {}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		call := Call{Path: r.URL.Path, Header: r.Header, Body: body}
		app.mutex.Lock()
		app.calls = append(app.calls, call)
		answer := app.answer
		app.mutex.Unlock()
		answer(w, call)
	}))
	t.Cleanup(server.Close)
	app.URL = server.URL
	return app
}

// AnswerWith sets how later calls are answered.
func (a *App) AnswerWith(answer func(http.ResponseWriter, Call)) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.answer = answer
}

// Answer gives later calls a fixed answer.
func (a *App) Answer(status int, body string) {
	a.AnswerWith(func(w http.ResponseWriter, _ Call) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// Calls returns the calls so far, oldest first.
func (a *App) Calls() []Call {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return slices.Clone(a.calls)
}
