//go:build drill

package drill

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"redrive/internal/audit"
	"redrive/internal/review"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/servertest"
)

var (
	eventsFlag = flag.Int("events", 100_000, "how many distinct events the drill sends")
	killsFlag  = flag.Int("kills", 60, "how many times it uses kill -9")
)

// boundary is a moment at which a crash could lose or double something.
type boundary struct {
	name  string
	route route
	// arm prepares to catch a story there. caught waits until that has happened, and names the process.
	arm func(d *crashDrill, story int) (caught func() int, release func())
}

var boundaries = []boundary{
	{"a webhook is sent, not yet answered", credit, (*crashDrill).atReceipt},
	{"an external call has acted, not yet answered", ship, (*crashDrill).atAnswer},
	{"a SQL function has written, not yet committed", credit, (*crashDrill).atCommit},
	{"an idempotent call has acted, not yet answered", mail, (*crashDrill).atAnswer},
	{"a history function has written, not yet committed", ledger, (*crashDrill).atCommit},
}

var processNames = []string{"redrive-first", "redrive-second"}

type crashDrill struct {
	*shop
	database *pgtest.Server
	nodes    [2]*proctest.Node
	sent     *sender

	processKills, databaseKills map[string]int // by boundary
}

func TestCrashDrill(t *testing.T) {
	stories, kills := *eventsFlag/storyLength, *killsFlag
	if kills < 1 || stories/kills < 2*int(routes) {
		t.Fatalf("the drill needs at least one kill, and %d events for each", 2*int(routes)*storyLength)
	}
	d := &crashDrill{database: pgtest.NewServer(t), processKills: map[string]int{}, databaseKills: map[string]int{}}
	// With this default, any commit that Redrive does not itself make durable can be lost in a crash.
	proctest.Exec(t, pgtest.Open(t, d.database.URL()), `alter database postgres set synchronous_commit = off`)
	d.shop = openShop(t, d.database.URL())
	d.sent = newSender(t, stories*storyLength, "", "")
	d.start(0)
	d.start(1)

	began := time.Now()
	for kill := range kills {
		// An odd number of boundaries, so that each meets both victims.
		d.round(boundaries[kill%len(boundaries)], kill%2 == 1, stories*(kill+1)/kills-d.sent.stories)
		fmt.Printf("kill %d of %d: %s events acknowledged\n", kill+1, kills, review.Number(int64(d.sent.events())))
	}
	d.awaitRest()
	operator := d.API(d.nodes[0].ConsoleURL(), "operator")
	d.wrongCounts(operator, func(kind fault, format string, args ...any) { t.Errorf(string(kind)+": "+format, args...) })
	settled := d.settleUnknown(operator)
	d.report(d.prove(d.sent, operator), settled, time.Since(began))
}

func (d *crashDrill) start(node int) {
	d.nodes[node] = d.Serve(proctest.All, "PGAPPNAME="+processNames[node])
	d.sent.pointAt(node, d.nodes[node].HooksURL())
}

// round sends some stories, and kills at the moment when an early one reaches the boundary.
func (d *crashDrill) round(at boundary, killDatabase bool, stories int) {
	bait := d.sent.stories + stories/4
	for route(bait)%routes != at.route {
		bait++
	}
	caught, release := at.arm(d, bait)
	acknowledged := d.sent.begin(stories)
	if node := caught(); killDatabase {
		d.database.Kill()
		release()
		d.database.Start()
		d.pool.Reset()
		d.databaseKills[at.name]++
	} else {
		d.nodes[node].Kill()
		d.sent.withdraw(node)
		release()
		d.start(node)
		d.processKills[at.name]++
	}
	await(d.t, "the round's events are acknowledged", acknowledged)
}

func (d *crashDrill) atReceipt(story int) (caught func() int, release func()) {
	targets := make(chan int, 1)
	var first sync.Once
	written := func(e event, target int) {
		if e.story() == story {
			first.Do(func() { targets <- target })
		}
	}
	d.sent.written.Store(&written)
	return func() int {
		target := await(d.t, "a webhook is in flight", targets)
		// Spreads the kills over the request's life: before, during and after its commit.
		time.Sleep(rand.N(2 * time.Millisecond))
		return target
	}, func() {}
}

func (d *crashDrill) atAnswer(story int) (caught func() int, release func()) {
	callers, released := make(chan string, 1), make(chan struct{})
	var first sync.Once
	d.setBeforeAnswer(func(e event, caller string) {
		if e.story() == story {
			first.Do(func() { callers <- caller })
			select {
			case <-released:
			case <-d.t.Context().Done():
			}
		}
	})
	return func() int { return slices.Index(processNames, await(d.t, "the shop is called", callers)) }, func() { close(released) }
}

func (d *crashDrill) atCommit(story int) (caught func() int, release func()) {
	return func() int { return slices.Index(processNames, awaitWaiter(d.t, d.pool, story)) }, holdLock(d.t, d.pool, story)
}

// settleUnknown does what the runbook says: it asks the shop about each unknown outcome, marks
// done those that took effect, and replays the others. It returns how many of each.
func (d *crashDrill) settleUnknown(operator proctest.API) map[audit.Action]int {
	assert.Equal(d.t, "failures other than an unknown outcome of an external call",
		d.count(`select count(*) from redrive.event_states where state = 'failed' and (route <> 'ship' or effect <> 'unknown')`), 0)
	chosen := map[audit.Action][]string{}
	for cursor, more := "", true; more; {
		page := operator.Get("/events?state=failed&limit=500&cursor=" + cursor)
		for _, failed := range page.Get("events").Array() {
			action := audit.Replay
			if len(d.callsFor(failed.Get("object_id").Str)) > 0 {
				action = audit.MarkDone
			}
			chosen[action] = append(chosen[action], failed.Get("id").Str)
		}
		cursor = page.Get("next_cursor").Str
		more = cursor != ""
	}

	settled := map[audit.Action]int{}
	for action, events := range chosen {
		batch := "/batches/" + operator.Post("/batches", review.BatchRequest{Action: action, Events: events, IncludeUnknown: true}).Get("id").Str
		operator.Post(batch+"/start", review.BatchStart{Reason: "Checked against the shop's records"})
		servertest.Until(d.t, "the batch has finished", func() bool { return operator.Get(batch).Get("state").Str == "finished" })
		settled[action] = len(events)
		assert.Equal(d.t, "audit records of "+string(action),
			d.count(`select count(*) from redrive.audit where action = $1 and event = any ($2::text[]::bigint[])`, action, events), len(events))
	}
	if d.processKills[boundaries[1].name] > settled[audit.MarkDone] {
		d.t.Errorf("a process killed during an external call must leave an unknown outcome, but only %d took effect", settled[audit.MarkDone])
	}
	return settled
}
