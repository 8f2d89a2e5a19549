package drill

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/servertest"
)

func TestAMixOfPartsStartsTogetherOnAnEmptyDatabase(t *testing.T) {
	t.Parallel()
	s := openShop(t, pgtest.EmptyURL(t))
	hooks, worker, console := s.Serve("hooks"), s.Serve("worker"), s.Serve("console")
	receiving, working := s.Serve("hooks,worker"), s.Serve("worker,console")

	sent := newSender(t, 200, hooks.HooksURL(), receiving.HooksURL())
	sent.send(40)
	worker.Until("all three workers are live", func() bool { return s.count(`select count(*) from redrive.workers`) == 3 })
	operator := s.API(console.ConsoleURL(), "operator")
	s.prove(sent, operator)
	// They agree on one keyring, so a token from anywhere works everywhere.
	operator.URL = working.ConsoleURL()
	operator.Get("/me")

	for _, node := range []*proctest.Node{hooks, worker, console, receiving, working} {
		node.Terminate()
		if log := node.Log(); strings.Contains(log, `"level":"ERROR"`) {
			t.Errorf("a process logged an error:\n%s", log)
		}
	}
}

func TestARollingRestartLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	const restarts, storiesEach = 4, 80
	s := openShop(t, pgtest.URL(t))
	names := []string{"redrive-first", "redrive-second"}
	nodes := []*proctest.Node{s.Serve(proctest.All, "PGAPPNAME="+names[0]), s.Serve(proctest.All, "PGAPPNAME="+names[1])}
	sent := newSender(t, 100*restarts*storiesEach*storyLength, nodes[0].HooksURL(), nodes[1].HooksURL())

	for restart := range restarts {
		i := restart % len(nodes)
		leaving := nodes[i]
		// The shop keeps the process's external calls waiting until it has begun to stop.
		var calling atomic.Bool
		s.setBeforeAnswer(func(e event, caller string) {
			for caller == names[i] && e.route() == ship && leaving.Running() && !strings.Contains(leaving.Log(), "stopping") {
				calling.Store(true)
				time.Sleep(10 * time.Millisecond)
			}
		})
		servertest.Until(t, "the process is in an external call", func() bool {
			sent.send(int(routes))
			return calling.Load()
		})
		acknowledged := sent.begin(storiesEach)
		leaving.Terminate()
		sent.withdraw(i)
		nodes[i] = s.Serve(proctest.All, "PGAPPNAME="+names[i])
		sent.pointAt(i, nodes[i].HooksURL())
		await(t, "every event is acknowledged", acknowledged)
	}

	found := s.prove(sent, s.API(nodes[0].ConsoleURL(), "operator"))
	assert.Equal(t, "idempotent calls repeated", found.repeatedMail, 0)
	assert.Equal(t, "unknown outcomes", s.count(`select count(*) from redrive.attempts where outcome = 'unknown'`), 0)
}

func TestAnOlderBinaryRefusesANewerSchema(t *testing.T) {
	t.Parallel()
	s := openShop(t, pgtest.URL(t))
	proctest.Exec(t, s.pool, `insert into redrive.migrations (version_id, is_applied) values (9999, true)`)
	older := s.Serve(proctest.All)
	if status, log := older.Wait(), older.Log(); status == 0 || !strings.Contains(log, "upgrade Redrive") {
		t.Errorf("exit status %d, want a failure with advice to upgrade:\n%s", status, log)
	}
	assert.Equal(t, "keys that it wrote", s.count(`select count(*) from redrive.keyring`), 0)
}
