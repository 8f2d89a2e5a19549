package drill

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
)

func TestADumpRestoredIntoANewClusterOpensWhole(t *testing.T) {
	t.Parallel()
	original := pgtest.NewServer(t)
	s := openShop(t, original.URL())
	// An old cluster's transaction ids are far ahead of a new one's.
	spendTransactionIDs(s, s.count(`select pg_current_xact_id()::text::bigint`)+5000)
	node := s.Serve(proctest.All)
	operator := s.API(node.ConsoleURL(), "operator")
	sent := newSender(t, 600, node.HooksURL())
	sent.send(40)
	s.awaitRest()
	node.Terminate()
	// These stay pending, so their payloads have to open in the new cluster.
	node = s.Serve("hooks")
	sent.pointAt(0, node.HooksURL())
	sent.send(40)
	node.Terminate()
	head := regexp.MustCompile(`\d+:[0-9a-f]{16,}`).FindString(s.Run("audit", "verify"))
	if head == "" {
		t.Fatal("audit verify named no head")
	}

	s.moveTo(restore(t, original.URL()))
	original.Crash()
	// The worst case: the new cluster's ids pass those in the dump just after the first new events.
	spendTransactionIDs(s, s.count(`select xid::text::bigint from redrive.tally_mark`)-10)
	node = s.Serve("hooks,console")
	operator.URL = node.ConsoleURL()
	summary := operator.Get("/summary")
	assert.Equal(t, "done after the restore", summary.Get("states.done").Int(), 200)
	assert.Equal(t, "pending after the restore", summary.Get("states.pending").Int(), 200)
	first := operator.Get("/events/" + operator.Reaches(event(0).id(), "done").Get("id").Str)
	assert.Equal(t, "the object in a finished event's payload", first.Get("payload.data.object.id").Str, event(0).object())
	s.Run("audit", "verify", "--expect-head="+head)

	sent.pointAt(0, node.HooksURL())
	sent.tell(0) // a redelivery is still a duplicate
	sent.send(40)
	s.Serve("worker")
	s.prove(sent, operator)
}

func spendTransactionIDs(s *shop, until int) {
	s.t.Helper()
	proctest.Exec(s.t, s.pool, `
		create or replace procedure shop.spend(until bigint) language plpgsql as $$ begin
			while pg_current_xact_id()::text::bigint < until loop commit; end loop;
		end $$`)
	proctest.Exec(s.t, s.pool, `call shop.spend($1)`, until)
}

// restore copies a database into a new cluster, as the manual says to.
func restore(t *testing.T, from string) (restoredURL string) {
	t.Helper()
	programs, err := postgres.FindPrograms(t.Context(), 0)
	assert.NoError(t, err)
	cluster := pgtest.NewServer(t)
	proctest.Exec(t, pgtest.Open(t, cluster.URL()), `create database restored`)
	dump, restoredURL := filepath.Join(t.TempDir(), "redrive.dump"), strings.Replace(cluster.URL(), "/postgres?", "/restored?", 1)
	proctest.Run(t, exec.Command(filepath.Join(programs, "pg_dump"), "--format=custom", "--file="+dump, from))
	proctest.Run(t, exec.Command(filepath.Join(programs, "pg_restore"), "--no-owner", "--dbname="+restoredURL, dump))
	return restoredURL
}
