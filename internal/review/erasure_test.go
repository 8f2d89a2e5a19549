package review_test

import (
	"net/http"
	"testing"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/provider"
	"redrive/internal/review"
)

func TestErasure(t *testing.T) {
	d := newDesk(t)
	const customer = "leaver@example.com"
	open := d.process(delivery{id: "evt_open", email: customer})[0]
	d.answerWith(http.StatusOK)
	done := delivery{id: "evt_done", email: customer}
	ids := d.process(done, delivery{id: "evt_shop", source: "shop", email: customer}, delivery{id: "evt_other"})
	d.ok(d.NoteEvent(d.ctx, d.operator, ids[0], review.NoteRequest{Text: "Lives by the harbour"}))
	privacy, lead := d.as("privacy", "billing"), d.as("lead")
	find := review.ErasureRequest{Value: " Leaver@Example.com\r\n"}
	stored := func(id int64) bool { return d.count(`redrive.payloads WHERE event = $1`, id) == 1 }

	d.refused(errorOf(d.PreviewErasure(d.ctx, d.operator, find)), fault.Forbidden)
	d.refused(errorOf(d.PreviewErasure(d.ctx, privacy, review.ErasureRequest{Value: " "})), fault.Invalid)
	e, err := d.PreviewErasure(d.ctx, privacy, find)
	d.ok(err)
	d.same("preview", []any{e.Total, e.Unresolved, e.Events[0].EventID}, []any{2, 1, "evt_open"})
	later := d.process(delivery{id: "evt_later", email: customer})[0]

	confirm := review.ErasureConfirmation{Reason: "request 7"}
	withOpen := review.ErasureConfirmation{Reason: "request 7", DismissUnresolved: true}
	d.refused(errorOf(d.Erase(d.ctx, d.operator, e.ID, confirm)), fault.Forbidden)
	d.refused(errorOf(d.Erase(d.ctx, d.as("privacy", "shop"), e.ID, confirm)), fault.NotFound)
	d.refused(errorOf(d.Erase(d.ctx, privacy, e.ID, review.ErasureConfirmation{})), fault.Invalid)
	d.refused(errorOf(d.Erase(d.ctx, privacy, e.ID, withOpen)), fault.Forbidden)
	e, err = d.Erase(d.ctx, privacy, e.ID, confirm)
	d.ok(err)
	d.same("receipt", []int{e.Receipt.Erased, e.Receipt.Dismissed, e.Receipt.Kept}, []int{1, 0, 1})
	d.same("its record", d.trail(review.AuditQuery{Action: review.AuditErasure})[0].Seq, e.Receipt.Seq)
	d.refused(errorOf(d.Erase(d.ctx, privacy, e.ID, confirm)), fault.Conflict)
	d.receive(done)
	d.same("payloads", []bool{stored(ids[0]), stored(open), stored(ids[1]), stored(later)}, []bool{false, true, true, true})
	d.same("notes", d.count(`redrive.notes`), 0)

	e, err = d.PreviewErasure(d.ctx, lead, find)
	d.ok(err)
	e, err = d.Erase(d.ctx, lead, e.ID, withOpen)
	d.ok(err)
	d.same("receipt", []int{e.Receipt.Erased, e.Receipt.Dismissed, e.Receipt.Kept}, []int{3, 1, 0})
	d.same("what is left", []any{d.event(open).State, d.count(`redrive.payloads`), stored(ids[2])}, []any{inbox.Dismissed, 1, true})
	d.same("a record for each event", len(d.trail(review.AuditQuery{Action: audit.Erase, Actor: "the-lead"})), 3)
	for _, table := range []string{"erasures", "audit"} {
		d.same("the term in "+table, d.count(`redrive.`+table+` r WHERE r::text ILIKE '%leaver%'`), 0)
	}

	e, err = d.PreviewErasure(d.ctx, lead, review.ErasureRequest{Value: "buyer@example.com"})
	d.ok(err)
	d.exec(`UPDATE redrive.erasures SET created_at = now() - interval '61 minutes'`)
	d.refused(errorOf(d.Erase(d.ctx, lead, e.ID, confirm)), fault.Conflict)
}

func TestErasingAnAddressCoversEveryCustomerIDThatCameWithIt(t *testing.T) {
	d := newDesk(t)
	const address, another = "leaver@example.com", "billing@example.com"
	d.receive(delivery{id: "evt_first", customer: "cus_old", email: address})
	d.receive(numbered(25, delivery{id: "evt_newer", customer: "cus_new", email: address})...)
	d.receive(delivery{id: "evt_old_id", customer: "cus_old", email: another}, delivery{id: "evt_new_id", customer: "cus_new", email: another})
	kept := d.receive(delivery{id: "evt_stranger", customer: "cus_other", email: another},
		delivery{id: "evt_out_of_scope", source: "shop", customer: "cus_new", email: another})

	lead := d.as("lead", "billing")
	byID, err := d.PreviewErasure(d.ctx, lead, review.ErasureRequest{Value: "cus_old"})
	d.ok(err)
	d.same("events of one id", byID.Total, 2)

	e, err := d.PreviewErasure(d.ctx, lead, review.ErasureRequest{Value: address})
	d.ok(err)
	e, err = d.Erase(d.ctx, lead, e.ID, review.ErasureConfirmation{Reason: "request 8", DismissUnresolved: true})
	d.ok(err)
	d.same("erased", e.Receipt.Erased, 28)
	d.same("payloads left, and those of others", []int{d.count(`redrive.payloads`), d.count(`redrive.payloads WHERE event = ANY($1)`, kept)}, []int{2, 2})
}

func TestAnInterruptedErasureIsFinishedWithATrueReceipt(t *testing.T) {
	d := newDesk(t)
	d.process(delivery{id: "evt_billing"}, delivery{id: "evt_shop", source: "shop"})
	lead, confirm := d.as("lead"), review.ErasureConfirmation{Reason: "request 7", DismissUnresolved: true}
	e, err := d.PreviewErasure(d.ctx, lead, review.ErasureRequest{Value: "buyer@example.com"})
	d.ok(err)
	d.exec(`ALTER TABLE redrive.audit ADD CONSTRAINT cut CHECK (action <> 'erase' OR source <> 'shop') NOT VALID`)
	d.same("it fails half-way", []any{errorOf(d.Erase(d.ctx, lead, e.ID, confirm)) != nil, d.count(`redrive.payloads`)}, []any{true, 1})
	d.exec(`ALTER TABLE redrive.audit DROP CONSTRAINT cut`)

	// A preview of this age is removed, but the events erased so far can no longer be looked up again.
	d.ok(errorOf(d.PreviewErasure(d.ctx, lead, review.ErasureRequest{Value: "nobody@example.com"})))
	d.exec(`UPDATE redrive.erasures SET created_at = now() - interval '1 day'`)
	d.feed()
	d.until("stale previews are removed", func() bool { return d.count(`redrive.erasures`) < 2 })

	e, err = d.Erase(d.ctx, lead, e.ID, confirm)
	d.ok(err)
	d.same("receipt", []int{e.Receipt.Erased, e.Receipt.Dismissed, e.Receipt.Kept}, []int{2, 2, 0})
	d.same("payloads, and records", []int{d.count(`redrive.payloads`), len(d.trail(review.AuditQuery{Action: audit.Erase}))}, []int{0, 2})
}

func (d *desk) emitted(id string, parent int64) int64 {
	d.t.Helper()
	receipt, err := d.inbox.Accept(d.ctx, inbox.Arrival{
		Source: d.cfg.Sources[config.Outbox], Origin: inbox.FromOutbox, Parent: parent,
		Message: provider.BuiltinMessage(id, "parcel.ready", time.Now(), []byte(`{"street":"Harbour Row"}`)),
	})
	d.ok(err)
	return receipt.Event
}

func TestErasureFollowsWhatAnEventEmitted(t *testing.T) {
	d := newDesk(t)
	d.answerWith(http.StatusOK)
	ids := d.process(delivery{id: "evt_leaver", email: "leaver@example.com"}, delivery{id: "evt_other"})
	d.emitted("label", d.emitted("parcel", ids[0]))
	other := d.emitted("other-parcel", ids[1])
	find := review.ErasureRequest{Value: "leaver@example.com"}

	e, err := d.PreviewErasure(d.ctx, d.as("privacy", "billing"), find)
	d.ok(err)
	d.same("without the outbox in scope", e.Total, 1)

	lead := d.as("lead")
	e, err = d.PreviewErasure(d.ctx, lead, find)
	d.ok(err)
	d.same("with it", e.Total, 3)
	d.ok(errorOf(d.Erase(d.ctx, lead, e.ID, review.ErasureConfirmation{Reason: "request 7", DismissUnresolved: true})))
	d.same("payloads left", []int{d.count(`redrive.payloads`), d.count(`redrive.payloads WHERE event IN ($1, $2)`, ids[1], other)}, []int{2, 2})
}
