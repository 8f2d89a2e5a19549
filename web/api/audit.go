package api

import (
	"cmp"
	"context"
	"time"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/review"
)

type auditFilter struct {
	From     time.Time    `json:"from"`
	To       time.Time    `json:"to"`
	Actor    string       `json:"actor"`
	Action   audit.Action `json:"action"`
	Event    int64        `json:"event,string"`
	EventID  string       `json:"event_id"`
	Batch    int64        `json:"batch,string"`
	Source   string       `json:"source"`
	Denied   bool         `json:"denied"`
	External bool         `json:"external"`
}

func (f auditFilter) query() review.AuditQuery {
	return review.AuditQuery{
		From: f.From, To: f.To, Actor: f.Actor, Action: f.Action, Event: f.Event, EventID: f.EventID,
		Batch: f.Batch, Source: f.Source, Denied: f.Denied, ExternalOnly: f.External,
	}
}

type auditQuery struct {
	auditFilter
	Fold bool `json:"fold"`
	Page
}

func (v v1) audit(ctx context.Context, c call, in auditQuery) (review.AuditPage, error) {
	q := in.query()
	q.Fold, q.Cursor, q.Limit = in.Fold, in.Cursor, in.Limit
	return v.review.Audit(ctx, c.who, q)
}

type auditExportQuery struct {
	auditFilter
	Format string `json:"format"`
}

func (v v1) exportAudit(ctx context.Context, c call, in auditExportQuery) (review.Download, error) {
	return v.review.ExportAudit(ctx, c.who, in.query(), cmp.Or(in.Format, "jsonl"))
}

// VerifyRequest may name a head that was kept elsewhere, to catch a cut tail.
type VerifyRequest struct {
	ExpectHead string `json:"expect_head"`
}

func (v v1) verifyAudit(ctx context.Context, c call, in VerifyRequest) (review.AuditStatus, error) {
	return v.review.VerifyAudit(ctx, c.who, in.ExpectHead)
}

type holdersQuery struct {
	Permission config.Permission `json:"permission"`
}

func (v v1) holders(ctx context.Context, c call, in holdersQuery) (access.Holders, error) {
	return v.review.Holders(ctx, c.who, cmp.Or(in.Permission, config.EventsReplay))
}
