package e2e

import (
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/demo"
	"redrive/internal/testkit/assert"
)

func TestMain(m *testing.M) {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	os.Exit(m.Run())
}

// site is a running demo.
type site struct {
	*demo.Demo
	t          *testing.T
	rolledBack atomic.Bool
}

func startDemo(t *testing.T, failures int, settings string) *site {
	s := &site{t: t}
	var err error
	s.Demo, err = demo.Open(t.Context(), demo.Options{
		Dir: t.TempDir(), Failures: failures, FreePorts: true, Settings: settings,
		Report: func(p demo.Progress) { s.rolledBack.Store(p.RolledBack) },
	})
	assert.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-ended)
		assert.NoError(t, s.Close())
	})
	return s
}

func (s *site) url(path string) string { return s.Config.Console.URL.JoinPath("/").String() + path[1:] }

// awaitRollback also waits until Redrive has recorded every first attempt, and the sale's last ones.
func (v *visitor) awaitRollback() {
	v.t.Helper()
	v.until("the bad deploy is rolled back", v.site.rolledBack.Load)
	v.until("its failures are recorded", func() (recorded bool) {
		assert.NoError(v.t, v.site.Pool.QueryRow(v.t.Context(), `
			select not exists (select from redrive.event_states
			                   where status in ('ready', 'running') or source = 'store' and state = 'pending')`).Scan(&recorded))
		return recorded
	})
}

func (s *site) link(role string) string {
	s.t.Helper()
	link, err := demo.SignInLink(s.t.Context(), s.Store, audit.System, role)
	assert.NoError(s.t, err)
	return link
}
