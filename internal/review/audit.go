package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
)

// AuditVerify is the action of a full verification that someone asked for.
const AuditVerify audit.Action = "verify"

// Audit returns one page of the trail.
func (s *Service) Audit(ctx context.Context, p *access.Principal, q AuditQuery) (AuditPage, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	filter, err := q.filter(p)
	if err != nil {
		return AuditPage{}, err
	}
	// Among one person's records, or those since some time, a later step may be all that shows of a batch.
	if q.Actor == "" && q.From.IsZero() {
		filter.FoldedSteps = []string{string(AuditBatchResume), string(AuditBatchHalt), string(AuditBatchCancel)}
	}
	before, limit, err := numberedPage(q.Cursor, q.Limit, 0)
	if err != nil {
		return AuditPage{}, err
	}
	found, err := s.trail.List(ctx, s.pool, filter, before, limit)
	if err != nil {
		return AuditPage{}, err
	}
	page := AuditPage{Records: make([]AuditRecord, len(found.Entries))}
	if found.Next != 0 {
		page.NextCursor = new(strconv.FormatInt(found.Next, 10))
	}
	endings := map[int64]map[string]string{}
	for i, entry := range found.Entries {
		page.Records[i] = auditRecord(entry)
		if entry.EndedSeq != 0 && entry.Event == 0 {
			endings[entry.EndedSeq] = page.Records[i].Detail
		}
	}
	err = s.addEndings(ctx, endings)
	if filter.FoldBatches && q.Batch == 0 {
		page.Records = joinSources(page.Records)
	}
	return page, err
}

// joinSources makes one line of the records that a step of a batch wrote, side by side, for each of its sources.
func joinSources(records []AuditRecord) []AuditRecord {
	joined := records[:0]
	for _, r := range records {
		if len(joined) == 0 || !sameStep(joined[len(joined)-1], r) {
			joined = append(joined, r)
			continue
		}
		line := &joined[len(joined)-1]
		these, _ := strconv.Atoi(line.Detail["events"])
		those, _ := strconv.Atoi(r.Detail["events"])
		r.Source, r.Detail["events"] = r.Source+", "+line.Source, strconv.Itoa(these+those)
		r.SideEffects = string(graver(config.SideEffects(r.SideEffects), config.SideEffects(line.SideEffects)))
		r.ExternalSideEffects = r.ExternalSideEffects || line.ExternalSideEffects
		*line = r
	}
	return joined
}

func sameStep(a, b AuditRecord) bool {
	ownLines := a.Batch != 0 && a.Event == 0 && b.Event == 0 && a.Allowed && b.Allowed
	return ownLines && a.Batch == b.Batch && a.Action == b.Action && a.At.Equal(b.At)
}

// addEndings copies the detail of each outcome record into the map given for it.
func (s *Service) addEndings(ctx context.Context, into map[int64]map[string]string) error {
	if len(into) == 0 {
		return nil
	}
	seqs := make([]int64, 0, len(into))
	for seq := range into {
		seqs = append(seqs, seq)
	}
	var seq int64
	var detail map[string]string
	rows, _ := s.pool.Query(ctx, `SELECT seq, detail::jsonb FROM redrive.audit WHERE seq = ANY($1::bigint[])`, seqs)
	_, err := pgx.ForEachRow(rows, []any{&seq, &detail}, func() error {
		maps.Copy(into[seq], detail)
		detail = nil
		return nil
	})
	if err != nil {
		return fmt.Errorf("read outcomes: %w", err)
	}
	return nil
}

func auditRecord(e audit.Entry) AuditRecord {
	if e.Detail == nil {
		e.Detail = map[string]string{}
	}
	return AuditRecord{
		Seq: e.Seq, At: e.At, Actor: e.Actor.Name, Issuer: e.Actor.Issuer, Subject: e.Actor.Subject, Via: e.Actor.Via, Address: e.Actor.Address,
		Action: e.Action, Allowed: e.Allowed,
		Event: e.Event, Source: e.Source, Account: e.Account, EventID: e.EventID, Type: e.Type, ObjectID: e.ObjectID,
		OperationKey: e.OperationKey, Route: e.Route,
		Reason: e.Reason, SideEffects: e.SideEffects, ExternalSideEffects: e.ExternalSideEffects,
		Batch: e.Batch, Request: e.Request, Outcome: e.Outcome, EndedAt: e.EndedAt, Detail: e.Detail, Hash: e.Hash,
	}
}

// filter checks that p may read the trail, and holds the query to p's sources.
func (q AuditQuery) filter(p *access.Principal) (audit.Filter, error) {
	scope, err := scopeOf(p, config.AuditView)
	if err != nil {
		return audit.Filter{}, err
	}
	// The bounds of an event filter hold here too.
	if _, err := (Filter{From: q.From, To: q.To, Source: q.Source, Route: q.Actor, Type: string(q.Action), Query: q.EventID}).clean(); err != nil {
		return audit.Filter{}, err
	}
	return audit.Filter{
		From: q.From, To: q.To, Actor: q.Actor, Action: q.Action, Event: q.Event, EventID: q.EventID, Batch: q.Batch, Source: q.Source,
		Denied: q.Denied, ExternalOnly: q.ExternalOnly, FoldBatches: q.Fold && q.Action == "",
		Scoped: !scope.All, Sources: scope.Sources,
	}, nil
}

// AuditChoices lists the actors, actions and sources that p can filter the trail by.
func (s *Service) AuditChoices(ctx context.Context, p *access.Principal) (audit.Choices, error) {
	filter, err := AuditQuery{}.filter(p)
	if err != nil {
		return audit.Choices{}, err
	}
	return s.trail.Choices(ctx, s.pool, filter)
}

// AuditStatus checks the newest records, and reports what is known of the rest.
func (s *Service) AuditStatus(ctx context.Context, p *access.Principal) (AuditStatus, error) {
	if _, err := scopeOf(p, config.AuditView); err != nil {
		return AuditStatus{}, err
	}
	status, err := s.trail.Status(ctx, s.pool)
	return AuditStatus{Intact: err == nil && status.Problem == nil, Status: status}, err
}

// VerifyAudit reads the whole trail now. If a head that was kept elsewhere is given, the trail must pass through it.
func (s *Service) VerifyAudit(ctx context.Context, p *access.Principal, expectHead string) (AuditStatus, error) {
	record := audit.Record{Actor: p.Actor, Action: AuditVerify, Allowed: true}
	if err := s.authorise(ctx, p, config.AuditView, record); err != nil {
		return AuditStatus{}, err
	}
	var mismatch *audit.Problem
	if strings.TrimSpace(expectHead) != "" {
		head, err := audit.ParseHead(expectHead)
		if err != nil {
			return AuditStatus{}, err
		}
		// A pass of its own: a mistyped head must not mark the trail as broken for everyone.
		if _, err := s.trail.Verify(ctx, s.pool, head); err != nil && !errors.As(err, &mismatch) {
			return AuditStatus{}, err
		}
		record.Detail = map[string]string{"expected_head": head.String()}
	}
	status, err := s.trail.VerifyFully(ctx, s.pool)
	if err != nil {
		return AuditStatus{}, err
	}
	if status.Problem == nil {
		status.Problem = mismatch
	}
	record.Outcome = "intact"
	if status.Problem != nil {
		record.Outcome, record.Reason = "broken", status.Problem.Message
	}
	return AuditStatus{Intact: status.Problem == nil, Status: status}, s.trail.Log(ctx, s.pool, &record)
}

// Holders says who could use a permission now, over the sources that p audits.
func (s *Service) Holders(ctx context.Context, p *access.Principal, perm config.Permission) (access.Holders, error) {
	scope, err := scopeOf(p, config.AuditView)
	if err != nil {
		return access.Holders{}, err
	}
	if !slices.Contains(config.Permissions(), perm) {
		return access.Holders{}, fault.New(fault.Invalid, "There is no such permission. Try %s.", config.EventsReplay)
	}
	return s.access.Holders(ctx, perm, scope)
}
