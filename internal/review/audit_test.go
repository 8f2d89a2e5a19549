package review_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/review"
)

func (d *desk) download(download review.Download, err error) []byte {
	d.t.Helper()
	d.ok(err)
	var file bytes.Buffer
	d.ok(download.Stream(&file))
	return file.Bytes()
}

func TestOnlyAuditorsReadTheTrail(t *testing.T) {
	d := newDesk(t)
	for _, err := range []error{
		errorOf(d.Audit(d.ctx, d.operator, review.AuditQuery{})), errorOf(d.AuditChoices(d.ctx, d.operator)),
		errorOf(d.AuditStatus(d.ctx, d.operator)), errorOf(d.VerifyAudit(d.ctx, d.operator, "")),
		errorOf(d.ExportAudit(d.ctx, d.operator, review.AuditQuery{}, "csv")), errorOf(d.Holders(d.ctx, d.operator, config.EventsReplay)),
	} {
		d.refused(err, fault.Forbidden)
	}
	for _, err := range []error{
		errorOf(d.Audit(d.ctx, d.auditor, review.AuditQuery{Cursor: "x"})), errorOf(d.VerifyAudit(d.ctx, d.auditor, "x")),
		errorOf(d.ExportAudit(d.ctx, d.auditor, review.AuditQuery{}, "xls")), errorOf(d.Holders(d.ctx, d.auditor, "events.all")),
	} {
		d.refused(err, fault.Invalid)
	}
}

func TestTheTrailKeepsToAnAuditorsSources(t *testing.T) {
	d, _ := failedDesk(t, []delivery{{id: "evt_billing"}, {id: "evt_shop", source: "shop"}})
	d.feed()
	d.rests(d.start(d.preview(review.BatchRequest{Action: audit.Dismiss}), review.BatchStart{}), review.BatchFinished)
	d.as("lead", "billing")
	shop := d.as("auditor", "shop")

	page, err := d.Audit(d.ctx, shop, review.AuditQuery{})
	d.ok(err)
	d.same("records", len(page.Records), 2)
	d.same("the event, and its part of the batch", []any{page.Records[0].EventID, page.Records[1].Detail["events"]}, []any{"evt_shop", 1})
	choices, err := d.AuditChoices(d.ctx, shop)
	d.ok(err)
	holders, err := d.Holders(d.ctx, shop, config.EventsReplay)
	d.ok(err)
	file := d.download(d.ExportAudit(d.ctx, shop, review.AuditQuery{}, "jsonl"))
	if seen := fmt.Sprint(page, choices, holders, string(file)); strings.Contains(seen, "billing") || strings.Contains(seen, "the-lead") {
		t.Errorf("another source shows in %s", seen)
	}
	d.same("who could replay", []any{len(holders.Tokens), holders.Tokens[0].Name}, []any{1, "the-operator"})
}

func TestAuditExportIsRecordedWithItsDigest(t *testing.T) {
	d := newDesk(t)
	for _, id := range d.receive(numbered(3, delivery{id: "evt"})...) {
		d.act(id, audit.Dismiss)
	}
	file := d.download(d.ExportAudit(d.ctx, d.auditor, review.AuditQuery{Action: audit.Dismiss}, " CSV"))
	r := d.trail(review.AuditQuery{Action: audit.Export})[0]
	d.same("record", []any{r.Actor, r.Outcome, r.Detail["filter_action"], r.Detail["count"], r.Detail["sha256"]},
		[]any{"the-auditor", "complete", "dismiss", 3, fmt.Sprintf("%x", sha256.Sum256(file))})

	download, err := d.ExportAudit(d.ctx, d.auditor, review.AuditQuery{}, "jsonl")
	d.ok(err)
	reader, writer := io.Pipe()
	d.ok(reader.Close())
	d.same("a broken download fails", download.Stream(writer) != nil, true)
	r = d.trail(review.AuditQuery{Action: audit.Export})[0]
	d.same("its record", []any{r.Outcome, r.Detail["sha256"]}, []any{"interrupted", ""})
}

func TestVerifyAudit(t *testing.T) {
	d := newDesk(t)
	verify := func(head string) review.AuditStatus {
		status, err := d.VerifyAudit(d.ctx, d.auditor, head)
		d.ok(err)
		return status
	}
	head := verify("").Head
	d.same("with its own head", verify(head.String()).Intact, true)
	d.same("with a head that was cut off", verify(audit.Head{Seq: 999, Hash: head.Hash}.String()).Intact, false)
	status, err := d.AuditStatus(d.ctx, d.auditor)
	d.ok(err)
	d.same("afterwards", status.Intact, true)
	d.exec(`ALTER TABLE redrive.audit DISABLE TRIGGER USER; UPDATE redrive.audit SET reason = 'edited' WHERE seq = 2`)
	d.same("the first bad record", verify("").Problem.Seq, 2)
}

func TestEventExportRedactsUnlessRevealed(t *testing.T) {
	d := newDesk(t)
	large := delivery{id: "evt_large", email: strings.Repeat("x", 5<<20)}
	sent := append(numbered(review.MaxLimit+5, delivery{id: "evt"}), large, delivery{id: "evt_shop", source: "shop"})
	d.exec(`DELETE FROM redrive.payloads WHERE event = $1`, d.receive(sent...)[0])
	read := func(file []byte) map[string]review.ExportedEvent {
		events := map[string]review.ExportedEvent{}
		for line := range bytes.Lines(file) {
			var event review.ExportedEvent
			d.ok(json.Unmarshal(line, &event))
			events[event.EventID] = event
		}
		return events
	}
	d.refused(errorOf(d.ExportEvents(d.ctx, d.operator, review.EventExport{})), fault.Invalid)
	d.refused(errorOf(d.ExportEvents(d.ctx, d.operator, review.EventExport{Reason: "leaving", Reveal: true})), fault.Forbidden)

	file := d.download(d.ExportEvents(d.ctx, d.operator, review.EventExport{Reason: "leaving"}))
	events := read(file)
	d.same("redacted", []any{len(events), bytes.Contains(file, []byte("buyer@")), bytes.Contains(file, []byte("body_base64")),
		bytes.Contains(events["evt_1"].Payload, []byte(`"amount":2000`))}, []any{len(sent), false, false, true})

	events = read(d.download(d.ExportEvents(d.ctx, d.as("lead", "billing"), review.EventExport{Reason: "leaving", Reveal: true})))
	d.same("revealed", []any{len(events), len(events["evt_0"].Body), bytes.Equal(events["evt_1"].Body, sent[1].body()), bytes.Equal(events["evt_large"].Body, large.body())},
		[]any{len(sent) - 1, 0, true, true})
	r := d.trail(review.AuditQuery{Action: audit.Export})[0]
	d.same("record", []any{r.Actor, r.Source, r.Detail["payloads"], r.Detail["count"]}, []any{"the-lead", "billing", "revealed", len(sent) - 1})

	// Viewing everything and revealing one source must not add up to revealing everything.
	mixed := d.as("lead", "shop")
	mixed.Grants = append(mixed.Grants, d.operator.Grants...)
	d.refused(errorOf(d.ExportEvents(d.ctx, mixed, review.EventExport{Reason: "leaving", Reveal: true})), fault.Forbidden)
}

func TestABatchIsOneLineOfTheTrail(t *testing.T) {
	d, _ := failedDesk(t, numbered(8, delivery{id: "evt"}), numbered(7, delivery{id: "evt_shop", source: "shop"}))
	d.work()
	d.feed()
	b := d.rests(d.start(d.preview(replayFailed), review.BatchStart{TryFirst: true}), review.BatchHalted)
	d.ok(errorOf(d.StartBatch(d.ctx, d.as("lead"), b.ID, review.BatchStart{Reason: "release"})))
	d.rests(b, review.BatchFinished)
	lines := func(q review.AuditQuery) []review.AuditRecord {
		q.Fold = true
		return slices.DeleteFunc(d.trail(q), func(r review.AuditRecord) bool { return r.Batch == 0 })
	}

	all := lines(review.AuditQuery{})
	d.same("lines", len(all), 1)
	d.same("the line", []any{all[0].Action, all[0].Source, all[0].Detail["events"], all[0].SideEffects, all[0].ExternalSideEffects, all[0].Outcome},
		[]any{"batch_start", "billing, shop", 15, "external", true, "finished"})
	d.same("whoever only resumed it is still found", lines(review.AuditQuery{Actor: "the-lead"})[0].Action, review.AuditBatchResume)
	d.same("opened: the events, and a start, halt and resumption for each source", len(lines(review.AuditQuery{Batch: b.ID})), 15+6)
}

func TestAHaltTellsNoAuditorOfAnotherSourcesFailure(t *testing.T) {
	d := newDesk(t)
	d.process(append(numbered(30, delivery{id: "evt"}), delivery{id: "evt_shop", source: "shop", second: 99})...)
	d.work()
	d.feed()
	b := d.rests(d.start(d.preview(replayFailed), review.BatchStart{}), review.BatchHalted)
	page, err := d.Audit(d.ctx, d.as("auditor", "shop"), review.AuditQuery{Action: review.AuditBatchHalt})
	d.ok(err)
	d.same("the record", page.Records[0].Reason, "10 events in a row failed.")
	d.same("the batch names the cause", strings.Contains(b.HaltReason, "503"), true)
}
