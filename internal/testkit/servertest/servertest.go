// Package servertest runs the real server in a test, on loopback and a database of its own.
package servertest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"redrive/internal/config"
	"redrive/internal/server"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
)

// Secret signs the events of the source billing.
const Secret = "whsec_for_tests_only_0123456789"

// Billing is a Stripe source. More of its keys may follow it directly.
const Billing = `
[sources.billing]
provider = "stripe"
owner = "Payments on-call"
secrets = ["` + Secret + `"]
`

// Fulfilment takes every event of Billing to the mock application, once. More keys may follow.
const Fulfilment = `
[[routes]]
name = "fulfilment"
source = "billing"
types = ["*"]
ordering = "independent"
url = "$APP/hook"
retry = []
`

// Options may be left empty.
type Options struct {
	// Config is TOML without [hooks] and [console], in which $APP stands for the mock
	// application's URL. The default is Billing + Fulfilment.
	Config string
	Prefix string // the console's path prefix
	Only   []server.Part
	// For a second process or a restart, give the first one's.
	DatabaseURL string
	App         *App
	Key         string // pgtest.Key by default
}

// Server is a running Redrive.
type Server struct {
	*server.Server
	*server.Store
	App         *App
	DatabaseURL string
	HooksURL    string
	ConsoleURL  string // with the prefix
	// Stop shuts down gracefully. It also runs when the test ends.
	Stop func()

	t      testing.TB
	tokens sync.Map
}

// Start returns a server that is ready for requests.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s := &Server{t: t, App: options.App, DatabaseURL: options.DatabaseURL}
	if s.DatabaseURL == "" {
		s.DatabaseURL = pgtest.URL(t)
	}
	if s.App == nil {
		s.App = NewApp(t)
	}
	hooks, console := listen(t), listen(t)
	s.HooksURL, s.ConsoleURL = "http://"+hooks.Addr().String(), "http://"+console.Addr().String()+options.Prefix
	text := fmt.Sprintf("[hooks]\nlisten = %q\n[console]\nlisten = %q\nurl = %q\n%s", hooks.Addr(), console.Addr(), s.ConsoleURL,
		strings.ReplaceAll(cmp.Or(options.Config, Billing+Fulfilment), "$APP", s.App.URL))
	cfg, err := config.Parse("redrive.toml", []byte(text))
	assert.NoError(t, err)

	s.Store, err = server.OpenStore(t.Context(), cfg, server.Environment{DatabaseURL: s.DatabaseURL, Key: cmp.Or(options.Key, pgtest.Key)})
	assert.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	s.Server, err = server.New(t.Context(), s.Store, server.Options{Only: options.Only, Hooks: hooks, Console: console})
	assert.NoError(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()
	s.Stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the server ended with: %v", err)
		}
	})
	t.Cleanup(s.Stop)
	return s
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	return listener
}

// Until waits for a condition, and fails the test after a minute.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
