package drill

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/servertest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

// The tables have no unique keys, so that whatever runs twice shows twice. Each function writes,
// and then waits for as long as a test holds its story's lock.
const shopSchema = `
create schema shop;
create table shop.credits (object text not null);
create table shop.ledger (position bigint generated always as identity, object text not null, number int not null);

create function shop.credit(event jsonb) returns void language sql begin atomic
    insert into shop.credits values (event->>'object_id');
    select pg_advisory_xact_lock_shared((event #>> '{payload,data,object,story}')::bigint);
end;
create function shop.book(event jsonb) returns void language sql begin atomic
    insert into shop.ledger (object, number) values (event->>'object_id', (event #>> '{payload,data,object,number}')::int);
    select pg_advisory_xact_lock_shared((event #>> '{payload,data,object,story}')::bigint);
end`

const shopRoutes = `
[[routes]]
name = "credit"
source = "billing"
types = ["invoice.paid"]
ordering = "independent"
operation_key = "credit:{object_id}"
side_effects = "none"
function = "shop.credit"
retry = %[2]s

[[routes]]
name = "ship"
source = "billing"
types = ["checkout.session.completed"]
ordering = "independent"
operation_key = "ship:{object_id}"
side_effects = "external"
url = "%[1]s"
headers = { Caller = "env:PGAPPNAME" }
retry = %[2]s

[[routes]]
name = "mail"
source = "billing"
types = ["charge.succeeded"]
ordering = "independent"
operation_key = "mail:{object_id}"
side_effects = "idempotent"
url = "%[1]s"
headers = { Caller = "env:PGAPPNAME" }
retry = %[2]s

[[routes]]
name = "ledger"
source = "billing"
types = ["customer.subscription.updated"]
ordering = "history"
side_effects = "none"
function = "shop.book"
retry = %[2]s
`

// Enough to outlast any outage that a test makes.
const retries = `["1s", "1s", "1s", "2s", "2s", "2s", "4s", "4s", "4s", "8s"]`

// shop is the application behind Redrive: two SQL functions and an HTTP endpoint.
type shop struct {
	*proctest.Installation
	t    *testing.T
	url  string
	pool *pgxpool.Pool

	mu    sync.Mutex
	calls map[string][]string // each call's Idempotency-Key, by object
	// beforeAnswer runs when the shop has acted on a call from the named process.
	beforeAnswer func(e event, caller string)
}

func openShop(t *testing.T, databaseURL string) *shop {
	t.Helper()
	s := &shop{t: t, calls: map[string][]string{}, beforeAnswer: func(event, string) {}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	s.moveTo(databaseURL)
	proctest.Exec(t, s.pool, shopSchema)
	return s
}

func (s *shop) moveTo(databaseURL string) {
	// A process's name tells its connections and its calls from another's.
	s.Installation = proctest.Install(s.t, databaseURL, "", servertest.Billing+fmt.Sprintf(shopRoutes, s.url, retries), "PGAPPNAME=redrive-unnamed")
	s.pool = pgtest.Open(s.t, databaseURL)
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, "The request was cut short.", http.StatusBadRequest)
		return
	}
	e := event(gjson.GetBytes(body, "data.object.number").Int())
	if !bytes.Equal(body, e.body()) {
		s.t.Errorf("the shop received other bytes than were sent: %.200s", body)
	}
	s.mu.Lock()
	s.calls[e.object()] = append(s.calls[e.object()], r.Header.Get("Idempotency-Key"))
	beforeAnswer := s.beforeAnswer
	s.mu.Unlock()
	beforeAnswer(e, r.Header.Get("Caller"))
}

func (s *shop) setBeforeAnswer(hook func(e event, caller string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beforeAnswer = hook
}

func (s *shop) callsFor(object string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[object]
}

func (s *shop) count(sql string, args ...any) int {
	s.t.Helper()
	return proctest.Select[int](s.t, s.pool, sql, args...)
}

// holdLock takes an advisory lock, until the function that it returns is called.
func holdLock(t *testing.T, pool *pgxpool.Pool, key int) (release func()) {
	t.Helper()
	tx, err := pool.Begin(t.Context())
	assert.NoError(t, err)
	release = func() { _ = tx.Rollback(t.Context()) } // PostgreSQL may have been killed meanwhile
	t.Cleanup(release)
	_, err = tx.Exec(t.Context(), `select pg_advisory_xact_lock($1::bigint)`, key)
	assert.NoError(t, err)
	return release
}

// awaitWaiter returns the name of a process whose function has written, and now waits for that lock.
func awaitWaiter(t *testing.T, pool *pgxpool.Pool, key int) (caller string) {
	t.Helper()
	servertest.Until(t, "a function is in the middle of its transaction", func() bool {
		caller = proctest.Select[string](t, pool, `
			select coalesce(min(application_name), '') from pg_locks join pg_stat_activity using (pid)
			where locktype = 'advisory' and not granted and (classid, objid::bigint, objsubid) = (0, $1::bigint, 1)
			  and datname = current_database() and backend_xid is not null`, key)
		return caller != ""
	})
	return caller
}
