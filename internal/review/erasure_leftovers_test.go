package review_test

import (
	"net/http"
	"testing"
	"time"

	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/provider"
	"redrive/internal/review"
)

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
