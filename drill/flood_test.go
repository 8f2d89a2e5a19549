package drill

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/servertest"
)

func TestAFloodOfBadSignaturesCostsTheDatabaseNextToNothing(t *testing.T) {
	t.Parallel()
	const senders, each = 8, 625
	// Starting and stopping have a fixed cost, and upkeep one by the second, flood or no flood.
	const fixedCost, costPerSecond = 100, 10
	s := openShop(t, pgtest.URL(t))
	// A connection reports its transactions when it closes.
	transactions := func() int {
		s.pool.Reset()
		servertest.Until(t, "the process's connections have closed", func() bool {
			return s.count(`select count(*) from pg_stat_activity where datname = current_database() and application_name = 'redrive-unnamed'`) == 0
		})
		return s.count(`select xact_commit + xact_rollback from pg_stat_database where datname = current_database()`)
	}
	before, began := transactions(), time.Now()

	node := s.Serve("hooks")
	hooksURL := node.HooksURL()
	var flood sync.WaitGroup
	for range senders {
		flood.Go(func() {
			for e := range event(each) {
				if reply, err := proctest.Post(t.Context(), hooksURL, "whsec_not_the_right_one", e.body()); reply.Status != http.StatusUnauthorized {
					t.Errorf("a wrong signature was answered with %d, %v", reply.Status, err)
					return
				}
			}
		})
	}
	flood.Wait()
	node.Terminate()

	spent, allowed := transactions()-before, fixedCost+int(costPerSecond*time.Since(began).Seconds())
	t.Logf("%d bad signatures; %d transactions, with start-up and upkeep", senders*each, spent)
	if spent < 1 || spent > allowed {
		t.Errorf("%d transactions, want 1 to %d", spent, allowed)
	}
	assert.Equal(t, "rejections counted", s.count(`select sum(n) from redrive.rejections`), senders*each)
	assert.Equal(t, "events stored", s.count(`select count(*) from redrive.events`), 0)
}
