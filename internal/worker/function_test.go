package worker_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/testkit/servertest"
)

const (
	ledger = `
		create table ledger (n serial, operation text, event jsonb);
		create table faults (event_id text, fault text);
		create table accounts (id text primary key);
		create table transfers (account text references accounts deferrable initially deferred);
		create function book(event jsonb) returns void language plpgsql as $$ begin
			insert into public.ledger (operation, event) values (event->>'operation_key', event);
			case (select fault from public.faults where event_id = event->>'event_id')
				when 'raise' then raise exception 'ledger closed' using detail = 'row detail';
				when 'deferred' then insert into public.transfers values ('nobody');
				when 'slow' then perform pg_sleep(60);
				else null;
			end case;
		end $$`
	emitting = `
		create table fault ();
		create function book(event jsonb) returns void language plpgsql as $$ begin
			perform redrive.emit('parcel.ready', 'ship:' || (event->>'object_id'), jsonb_build_object('id', event->>'object_id'));
			if exists (select from public.fault) then raise exception 'injected'; end if;
		end $$`
	byInvoice = `types = ["invoice.paid"]` + "\n" + `operation_key = "fulfil:{data.object.id}"`
	bookLocal = `function = "public.book"` + "\n" + `side_effects = "none"`
)

func (r *rig) pause(route string, paused bool) {
	r.t.Helper()
	same(r.t, "pausing", r.inbox().SetPaused(r.t.Context(), r.Config.Route(route), paused, audit.System, "under test"), nil)
}

func TestOperationAndDoneFlagCommitTogether(t *testing.T) {
	config := billingRoute("books", bookLocal, byInvoice, `retry = ["1h"]`)
	r := newRig(t, config)
	r.exec(ledger + `; insert into faults values ('evt_A', 'raise')`)
	r.send(paid("evt_A", "in_1"))
	attempt := r.attempted("evt_A", "failed").Get("attempts.0")
	says(t, attempt.Get("cause"), "P0001")
	says(t, attempt.Get("diagnostic"), "ledger closed")
	same(t, "the row detail is kept", strings.Contains(attempt.Raw, "row detail"), false)
	same(t, "rows after the rollback", r.value(`select (select count(*) from ledger) + (select count(*) from redrive.operations)`), "0")

	r = r.restart(config)
	same(t, "after a restart", r.event("evt_A").Get("state").String(), "pending")
	r.exec(`delete from faults`)
	r.do("replay", "evt_A")
	r.attempted("evt_A", "failed", "applied")
	same(t, "one transaction", r.value(`select l.xmin = s.xmin and l.xmin = o.xmin from ledger l, redrive.settled s, redrive.operations o`), "true")
	r.do("replay", "evt_A")
	r.attempted("evt_A", "failed", "applied", "already_applied")

	r.send(paid("evt_B", "in_1"))
	r.attempted("evt_B", "already_applied")
	same(t, "who applied it", r.value(`select e.event_id from redrive.attempts a join redrive.events e on e.id = a.related`), "evt_A")
	same(t, "A's id with another operation", r.Deliver("billing", paid("evt_A", "in_2")).Status, http.StatusConflict)
	same(t, "events", r.value(`select string_agg(event_id || ' ' || state, ', ' order by id) from redrive.event_states`),
		"evt_A done, evt_B done, evt_A conflict")
	same(t, "operations", r.value(`select string_agg(operation, ',') from ledger`), "fulfil:in_1")
	r.countsAreExact()
}

func TestOneFailingCallUndoesNoOther(t *testing.T) {
	r := newRig(t, billingRoute("books", bookLocal, `concurrency = 100`, `timeout = "3s"`))
	r.exec(ledger + `; insert into faults values ('evt_10', 'raise'), ('evt_30', 'deferred'), ('evt_31', 'raise'), ('evt_50', 'slow')`)
	// The first calls show that the function is quick, so that the rest share transactions.
	for i := range 120 {
		if i == 8 {
			r.pause("books", true)
		}
		r.Accept(fmt.Sprint("evt_", i))
	}
	r.pause("books", false)
	servertest.Until(t, "nothing is pending", func() bool { return r.value(`select count(*) from redrive.queue`) == "0" })
	says(t, r.attempted("evt_30", "failed").Get("attempts.0.cause"), "SQL error 23503: transfers_account_fkey")
	says(t, r.attempted("evt_50", "failed").Get("attempts.0.cause"), "did not finish within 3s")
	same(t, "bookings", r.value(`select count(*) || '/' || count(distinct operation) from ledger`), "116/116")
	same(t, "attempts", r.value(`select count(*) from redrive.attempts`), "120")
	r.countsAreExact()
}

func TestFunctionGetsWhatJSONBCanHold(t *testing.T) {
	r := newRig(t, billingRoute("books", bookLocal))
	r.exec(ledger)
	r.send(servertest.StripeEvent("evt_1", "invoice.paid",
		`{"id":"in_1","big":12345678901234567890123,"odd":"a\u0000b\ud800c`+"\xff"+`","kept":"\\u0000\ud83d\ude00"}`))
	r.Reaches("evt_1", "done")
	got := gjson.Parse(r.value(`select event from ledger`))
	same(t, "the envelope", got.Get(`[event_id,source,account,type,object_id,operation_key,trigger]`).Raw,
		`["evt_1","billing","","invoice.paid","in_1","evt_1","delivery"]`)
	object := got.Get("payload.data.object")
	same(t, "the payload", []string{object.Get("big").Raw, object.Get("odd").Str, object.Get("kept").Str},
		[]string{"12345678901234567890123", "a\uFFFDb\uFFFDc\uFFFD", `\u0000😀`})
}

func TestOutboxFollowsTheCommit(t *testing.T) {
	r := newRig(t, billingRoute("books", `function = "public.book"`),
		billingRoute("warehouse", `source = "outbox"`, `owner = "Warehouse"`, `secret = "whsec_c2VjcmV0IGZvciB0aGUgd2FyZWhvdXNlIQ=="`))
	r.exec(emitting + `; insert into fault default values`)
	r.send(paid("evt_1", "in_1"))
	r.Reaches("evt_1", "failed")
	same(t, "emitted by a rollback", r.value(`select count(*) from redrive.outbox`), "0")
	r.exec(`delete from fault`)
	r.do("replay", "evt_1")
	r.Reaches("ship:in_1", "done")
	same(t, "the parent", r.value(`select p.event_id from redrive.events e join redrive.events p on p.id = e.parent`), "evt_1")
	same(t, "payloads left unsealed", r.value(`select count(payload) from redrive.outbox`), "0")

	r.exec(`select redrive.emit('parcel.ready', 'ship:in_1', '{"id": "in_1"}')`)
	_, err := r.Pool.Exec(t.Context(), `select redrive.emit('parcel.ready', 'ship:in_1', '{"id": "in_2"}')`)
	same(t, "reuse with other content raises", err != nil && strings.Contains(err.Error(), "already used"), true)
	r.exec(`select redrive.emit('parcel.ready', 'from the application', '{"id": "in_3"}')`)
	r.Reaches("from the application", "done")
	same(t, "calls", r.called("data.id"), []string{"in_1", "in_3"})
}

func TestLocalRouteCannotEmit(t *testing.T) {
	r := newRig(t, billingRoute("books", bookLocal))
	r.exec(emitting)
	r.Accept("evt_1")
	says(t, r.attempted("evt_1", "failed").Get("attempts.0.cause"), "emit_needs_side_effects")
}

func TestFunctionOfALostLeaseRollsBack(t *testing.T) {
	r := newRig(t, billingRoute("books", `function = "public.book"`))
	r.exec(`create table ledger (n serial);
		create function book(jsonb) returns void language sql as 'insert into public.ledger default values; select pg_advisory_xact_lock_shared(7)'`)
	gate, err := r.Pool.Begin(t.Context())
	same(t, "beginning", err, nil)
	_, err = gate.Exec(t.Context(), `select pg_advisory_xact_lock(7)`)
	same(t, "locking", err, nil)
	r.Accept("evt_1")
	r.waits("evt_1", inbox.StatusRunning)
	servertest.Until(t, "a second run begins", func() bool {
		if r.value(`select last_value from ledger_n_seq`) == "1" {
			r.stealLeases("%")
		}
		return r.value(`select last_value > 1 from ledger_n_seq`) == "true"
	})
	same(t, "opening the gate", gate.Rollback(t.Context()), nil)
	r.attempted("evt_1", "applied")
	r.Stop()
	same(t, "bookings", r.value(`select count(*) from ledger`), "1")
}

func TestFunctionThatKeepsEndingItsConnectionFails(t *testing.T) {
	r := newRig(t, billingRoute("books", bookLocal))
	r.exec(`create function book(event jsonb) returns void language sql as $$
		select pg_terminate_backend(pg_backend_pid()), pg_sleep(1) where event->>'event_id' = 'evt_bad' $$`)
	r.Accept("evt_first")
	r.Reaches("evt_first", "done")
	r.pause("books", true)
	r.send(paid("evt_before", "in_1"), paid("evt_bad", "in_2"), paid("evt_after", "in_3"))
	r.pause("books", false)
	says(t, r.attempted("evt_bad", "failed").Get("reason"), "connection was lost")
	r.attempted("evt_before", "applied")
	r.attempted("evt_after", "applied")
}
