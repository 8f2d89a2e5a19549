package drill

import (
	"testing"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
)

// outlast sends events before, during and after an outage, through one process that is never restarted.
func outlast(t *testing.T, database *pgtest.Server, begin, end func()) {
	const before, during = 40, 2000
	s := openShop(t, database.URL())
	node := s.Serve(proctest.All)
	operator := s.API(node.ConsoleURL(), "operator")
	sent := newSender(t, (before+during)*storyLength, node.HooksURL())
	sent.send(before)

	begin()
	// Some may still fit in space that PostgreSQL has already taken.
	var rounds []<-chan struct{}
	node.Until("webhooks get a 503", func() bool {
		if sent.stories < during {
			rounds = append(rounds, sent.begin(int(routes)))
		}
		return sent.refused.Load() >= 100
	})

	end()
	s.pool.Reset()
	for _, acknowledged := range rounds {
		await(t, "every event is acknowledged", acknowledged)
	}
	s.prove(sent, operator)
	assert.Equal(t, "requests without an answer", sent.unanswered.Load(), 0)
	t.Logf("%d events; %d answers of 503", sent.events(), sent.refused.Load())
}

// Some managed servers turn read-only as their disk nears its end. The drill fills a real one, which needs root.
func TestAReadOnlyDatabaseGives503AndThenRecovers(t *testing.T) {
	t.Parallel()
	database := pgtest.NewServer(t)
	admin := pgtest.Open(t, database.URL())
	set := func(readOnly string) func() {
		return func() {
			proctest.Exec(t, admin, `alter system set default_transaction_read_only = `+readOnly)
			proctest.Exec(t, admin, `select pg_reload_conf()`)
		}
	}
	outlast(t, database, set("on"), set("off"))
}
