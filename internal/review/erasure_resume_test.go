package review_test

import (
	"testing"

	"redrive/internal/audit"
	"redrive/internal/review"
)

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
