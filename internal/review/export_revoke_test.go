package review_test

import (
	"bytes"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/fault"
	"redrive/internal/review"
)

// revokingWriter revokes a token as soon as the first bytes arrive.
type revokingWriter struct {
	bytes.Buffer
	revoke func()
}

func (w *revokingWriter) Write(data []byte) (int, error) {
	if w.Len() == 0 {
		w.revoke()
	}
	return w.Buffer.Write(data)
}

func TestRevokingATokenEndsItsExport(t *testing.T) {
	d := newDesk(t)
	sent := numbered(1500, delivery{id: "evt"})
	d.receive(sent...)
	download, err := d.ExportEvents(d.ctx, d.as("lead"), review.EventExport{Reason: "leaving", Reveal: true})
	d.ok(err)
	file := revokingWriter{revoke: func() { d.ok(errorOf(d.access.RevokeTokens(d.ctx, audit.System, "the-lead"))) }}
	d.refused(download.Stream(&file), fault.Unauthenticated)
	d.same("cut short", bytes.Count(file.Bytes(), []byte("\n")) < len(sent)/2, true)
	d.same("its record", d.trail(review.AuditQuery{Action: audit.Export})[0].Outcome, "interrupted")
}
