package review_test

import (
	"testing"

	"redrive/internal/fault"
	"redrive/internal/review"
)

func TestSecretsTypedAnywhereAreNotStored(t *testing.T) {
	d := newDesk(t)
	id := d.process(delivery{id: "evt_1"})[0]
	escalate := func(link string) error {
		return errorOf(d.Escalate(d.ctx, d.operator, id, review.EscalateRequest{Ticket: link}))
	}
	d.ok(escalate("https://tickets.example.com/view?id=7&token=Zq81hGk20vLmPw93xYtB&sig=Zq81hGk20vLmPw93xYtB77aQ#access_token=Zq81hGk20vLmPw93xYtB"))
	d.refused(escalate("https://tickets.example.com/whsec_billing_secret/7"), fault.Invalid)
	for _, link := range []string{"https://example.com/agent/tickets/48213", "https://example.com/board?selectedIssue=OPS-142#comment-7", "https://example.com/lightning/r/Case/5003000000D8cuIQAR/view"} {
		d.ok(escalate(link))
		d.same(link+" kept whole", d.count(`redrive.notes WHERE ticket = $1`, link), 1)
	}
	d.ok(d.TriageCause(d.ctx, d.operator, d.event(id).Cause, review.TriageRequest{Assignee: new("whsec_billing_secret")}))
	d.download(d.ExportEvents(d.ctx, d.operator, review.EventExport{Reason: "leaving", Filter: review.Filter{Type: "buyer@example.com"}}))
	d.download(d.ExportAudit(d.ctx, d.auditor, review.AuditQuery{Source: "buyer@example.com", Actor: "whsec_billing_secret"}, "csv"))

	d.same("the link still names its ticket", d.count(`redrive.notes WHERE ticket LIKE 'https://tickets.example.com/view?id=7%'`), 1)
	for _, table := range []string{"notes", "triage", "audit"} {
		d.same("in "+table, d.count(`redrive.`+table+` r WHERE r::text ~ 'Zq81|whsec_billing|buyer@'`), 0)
	}
}
