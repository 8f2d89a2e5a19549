package console

import (
	"cmp"
	"log/slog"
	"mime"
	"net/http"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/review"
	"redrive/web/views"
)

func (f *fields) auditQuery() review.AuditQuery {
	return review.AuditQuery{
		From: f.instant("from", false), To: f.instant("to", true), Actor: f.text("actor"), Action: audit.Action(f.word("action")),
		Event: f.integer("event"), EventID: f.text("event_id"), Batch: f.integer("batch"), Source: f.text("source"),
		Denied: f.ticked("denied"), ExternalOnly: f.ticked("external"),
		Fold: true, Cursor: f.text("cursor"), Limit: int(f.integer("limit")),
	}
}

func showAudit(v *visit) error {
	status, err := v.review.AuditStatus(v.ctx, v.who)
	if err != nil {
		return err
	}
	return v.renderAudit(status)
}

func (v *visit) renderAudit(status review.AuditStatus) error {
	f := v.fields()
	query := f.auditQuery()
	page, err := review.AuditPage{}, f.err
	if err == nil {
		page, err = v.review.Audit(v.ctx, v.who, query)
	}
	if err != nil && !v.refused(err) {
		return err
	}
	choices, err := v.review.AuditChoices(v.ctx, v.who)
	if err != nil {
		return err
	}
	return v.render(views.Audit(status.Status, page, choices, v.form))
}

// allowLongAnswer lifts the server's deadline for work that reads the whole trail.
func (v *visit) allowLongAnswer() {
	_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(time.Hour)) // without support, the usual deadline holds
}

// verifyAudit answers the POST itself, because a mismatch with a head that was typed in is not stored.
func verifyAudit(v *visit) error {
	v.allowLongAnswer()
	status, err := v.review.VerifyAudit(v.ctx, v.who, v.form.Get("expect_head"))
	if v.refused(err) {
		return showAudit(v)
	}
	if err != nil {
		return err
	}
	return v.renderAudit(status)
}

func exportAudit(v *visit) error {
	f := v.fields()
	query := f.auditQuery()
	if f.err != nil {
		return f.err
	}
	download, err := v.review.ExportAudit(v.ctx, v.who, query, f.word("format"))
	if err != nil {
		return err
	}
	v.allowLongAnswer()
	v.w.Header().Set("Content-Type", download.ContentType)
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": download.Filename}))
	if err := download.Stream(v.w); err != nil {
		slog.ErrorContext(v.ctx, "an audit export was cut short", "error", err)
		panic(http.ErrAbortHandler) // so that the browser does not take part of a file for all of it
	}
	return nil
}

func showHolders(v *visit) error {
	holders, err := v.review.Holders(v.ctx, v.who, cmp.Or(config.Permission(v.fields().word("permission")), config.EventsReplay))
	if err != nil {
		return err
	}
	return v.render(views.Holders(holders))
}
