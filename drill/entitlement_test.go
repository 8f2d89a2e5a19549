package drill

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/providermock"
	"redrive/internal/testkit/servertest"
)

const accessLock = 1

const accessSchema = `
create schema shop;
create table shop.access (subscription text primary key, status text not null);
create table shop.syncs (position int generated always as identity, event_id text not null, status text not null, changed boolean not null);
create function shop.sync_access(event jsonb) returns void language plpgsql as $$
declare
    current text := event #>> '{payload,data,object,status}';
begin
    insert into shop.access as a values (event->>'object_id', current)
    on conflict (subscription) do update set status = current where a.status <> current;
    insert into shop.syncs (event_id, status, changed) values (event->>'event_id', current, found);
    perform pg_advisory_xact_lock_shared(1);
end $$`

const accessRoute = `
api_key = %q
api_url = %q

[[routes]]
name = "access"
source = "billing"
owner = "Accounts on-call"
types = ["customer.subscription.*"]
ordering = "current_state"
side_effects = "none"
function = "shop.sync_access"
`

func subscription(status string) []byte {
	return fmt.Appendf(nil, `{"id":"sub_1","object":"subscription","customer":"cus_1","status":%q}`, status)
}

func subscriptionEvent(id, change, status string, age time.Duration) []byte {
	return fmt.Appendf(nil, `{"id":%q,"object":"event","api_version":"2025-03-31.basil","created":%d,"livemode":true,"type":"customer.subscription.%s","data":{"object":%s}}`,
		id, time.Now().Add(-age).Unix(), change, subscription(status))
}

func TestAccessFollowsTheProviderThroughDisorderAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	stripe, databaseURL := providermock.NewStripe(t), pgtest.URL(t)
	pool := pgtest.Open(t, databaseURL)
	proctest.Exec(t, pool, accessSchema)
	redrive := proctest.Install(t, databaseURL, "", servertest.Billing+fmt.Sprintf(accessRoute, stripe.Key, stripe.URL))
	front, worker := redrive.Serve("hooks,console"), redrive.Serve("worker")
	support := redrive.API(front.ConsoleURL(), "support")
	expectAccess := func(when, status, changes string, syncs int) {
		t.Helper()
		assert.Equal(t, "access "+when, proctest.Select[string](t, pool, `select status from shop.access`), status)
		assert.Equal(t, "changes "+when, proctest.Select[string](t, pool, `select string_agg(status, ' ' order by position) from shop.syncs where changed`), changes)
		assert.Equal(t, "committed calls "+when, proctest.Select[int](t, pool, `select count(*) from shop.syncs`), syncs)
	}

	// The change arrives before the creation, and each arrives twice.
	stripe.SetObject("", subscription("active"))
	created, paid := subscriptionEvent("evt_created", "created", "incomplete", time.Minute), subscriptionEvent("evt_paid", "updated", "active", time.Second)
	proctest.Deliver(t, front.HooksURL(), paid)
	support.Reaches("evt_paid", "done")
	proctest.Deliver(t, front.HooksURL(), created, paid, created)
	support.Reaches("evt_created", "done")
	expectAccess("after reversed and repeated events", "active", "active", 2)

	// The provider goes down. The event's own snapshot is stale, and must not be used instead.
	stripe.SetDown(true)
	stripe.SetObject("", subscription("canceled"))
	proctest.Deliver(t, front.HooksURL(), subscriptionEvent("evt_overdue", "updated", "past_due", 0))
	servertest.Until(t, "the event waits for the provider", func() bool { return support.Get("/events?status=provider").Get("events.#").Int() == 1 })
	link, err := url.Parse(redrive.Run("login-link", "--name=the-support", "--role=support"))
	assert.NoError(t, err)
	browser := proctest.NewBrowser(t, nil)
	browser.Open(front.ConsoleURL()+link.RequestURI()).Submit("form", nil).Shows(http.StatusOK)
	servertest.Until(t, "/delays names the provider's outage", func() bool {
		delays := browser.Open(front.ConsoleURL()+"/delays").Shows(http.StatusOK, "evt_overdue", "Accounts on-call")
		return strings.Contains(delays.Words(), "the provider's current state cannot be read")
	})
	expectAccess("during the outage", "active", "active", 2)

	// The provider returns, and the worker dies with the update written but not committed.
	release := holdLock(t, pool, accessLock)
	stripe.SetDown(false)
	awaitWaiter(t, pool, accessLock)
	worker.Kill()
	release()
	expectAccess("after the crash", "active", "active", 2)
	support.Reaches("evt_overdue", "pending")

	redrive.Serve("worker")
	overdue := support.Get("/events/" + support.Reaches("evt_overdue", "done").Get("id").Str)
	expectAccess("after the recovery", "canceled", "active canceled", 3)
	assert.Equal(t, "the attempts' outcomes", overdue.Get("attempts.#.outcome").Raw, `["applied"]`)
}
