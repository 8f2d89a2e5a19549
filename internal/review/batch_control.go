package review

import (
	"context"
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
	"redrive/internal/postgres"
)

// The actions of a batch's own lines in the audit trail. Its events have records of their own.
const (
	AuditBatchPreview audit.Action = "batch_preview" // only ever a denial
	AuditBatchStart   audit.Action = "batch_start"
	AuditBatchResume  audit.Action = "batch_resume"
	AuditBatchHalt    audit.Action = "batch_halt"
	AuditBatchCancel  audit.Action = "batch_cancel"
)

// StartBatch starts a previewed batch, or resumes a halted one. From then on it acts in p's name.
func (s *Service) StartBatch(ctx context.Context, p *access.Principal, id int64, req BatchStart) (Batch, error) {
	defer s.wakeBatches()
	reason, badReason := s.reason(req.Reason)
	return s.changeBatch(ctx, p, id, AuditBatchStart, reason, func(_ context.Context, _ pgx.Tx, b *storedBatch) ([]*audit.Record, error) {
		validRate := req.Rate == 0 || req.Rate >= MinBatchRate && req.Rate <= MaxBatchRate
		switch {
		case badReason != nil:
			return nil, badReason
		case !validRate:
			return nil, fault.New(fault.Invalid, "The rate must be between %v and %s events a second.", MinBatchRate, Number(MaxBatchRate))
		case b.State != BatchPreview && b.State != BatchHalted:
			return nil, b.already()
		case b.expired():
			return nil, errStalePreview
		case b.Total == 0:
			return nil, fault.New(fault.Conflict, "The batch holds no events.")
		}
		action := AuditBatchResume
		if b.State == BatchPreview {
			action, b.StartedAt, b.NotFound.Terms = AuditBatchStart, &b.now, nil
		}
		b.State, b.Halt, b.HaltReason, b.WaitingFor = BatchRunning, "", "", []string{}
		b.starter, b.credential, b.Reason = p.Actor, p.Credential, reason
		b.pacing = pacing{Rate: req.Rate, NextAt: b.now}
		if req.TryFirst {
			b.pacing.TrialEnd = b.Succeeded + b.Failed + TrialSize
		}
		return b.records(p.Actor, action, reason), nil
	})
}

// HaltBatch stops a running batch until it is started again, and takes back its requests that have not begun.
func (s *Service) HaltBatch(ctx context.Context, p *access.Principal, id int64, optionalReason string) (Batch, error) {
	return s.stopBatch(ctx, p, id, AuditBatchHalt, optionalReason, func(b *storedBatch, reason string) error {
		if b.State != BatchRunning {
			return b.already()
		}
		b.halt(HaltByPerson, strings.TrimSpace("Halted by "+postgres.Text(p.Actor.Name)+". "+fullStop(reason)))
		return nil
	})
}

// CancelBatch ends a batch for good, and takes back its requests that have not begun.
func (s *Service) CancelBatch(ctx context.Context, p *access.Principal, id int64, optionalReason string) (Batch, error) {
	return s.stopBatch(ctx, p, id, AuditBatchCancel, optionalReason, func(b *storedBatch, _ string) error {
		if b.EndedAt != nil {
			return b.already()
		}
		b.end(BatchCancelled)
		return nil
	})
}

func (s *Service) stopBatch(ctx context.Context, p *access.Principal, id int64, action audit.Action, typedReason string, stop func(b *storedBatch, reason string) error) (Batch, error) {
	defer s.wakeBatches()
	reason, badReason := s.typedText("reason", typedReason, MaxReason)
	return s.changeBatch(ctx, p, id, action, reason, func(_ context.Context, _ pgx.Tx, b *storedBatch) ([]*audit.Record, error) {
		if badReason != nil {
			return nil, badReason
		}
		if err := stop(b, reason); err != nil {
			return nil, err
		}
		return append(b.records(p.Actor, action, reason), b.outcomes()...), nil
	})
}

// IncludeUnknown adds to a previewed batch the events that it left out because they may have taken effect.
func (s *Service) IncludeUnknown(ctx context.Context, p *access.Principal, id int64) (Batch, error) {
	return s.changeBatch(ctx, p, id, AuditBatchPreview, "", func(ctx context.Context, tx pgx.Tx, b *storedBatch) ([]*audit.Record, error) {
		switch {
		case b.State != BatchPreview:
			return nil, b.already()
		case !sameActor(b.creator, p.Actor):
			// Its creator may be looking at the smaller count on the button.
			return nil, fault.New(fault.Conflict, "Only whoever previewed a batch can widen it. Preview one of your own.")
		}
		b.IncludeUnknown = true
		b.total()
		_, err := tx.Exec(ctx, `
			UPDATE redrive.batch_items SET state = 'waiting', why = ''
			WHERE batch = $1::bigint AND state = 'left_out' AND why = $2::text`, b.ID, whyUnknown)
		return nil, err
	})
}

// changeBatch checks the permission, then applies change to the locked batch and appends the records that it returns.
func (s *Service) changeBatch(ctx context.Context, p *access.Principal, id int64, action audit.Action, reason string,
	change func(context.Context, pgx.Tx, *storedBatch) ([]*audit.Record, error),
) (Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, freezeTimeout)
	defer cancel()
	if err := s.authoriseBatch(ctx, p, id, action, reason); err != nil {
		return Batch{}, err
	}
	var view Batch
	err := postgres.InTx(ctx, s.pool, func(tx pgx.Tx) error {
		b, err := loadBatch(ctx, tx, id, waitLock)
		if err != nil {
			return err
		}
		if b == nil {
			return errNoBatch
		}
		records, err := change(ctx, tx, b)
		if err != nil {
			return err
		}
		view = b.view(p)
		return s.saveBatch(ctx, tx, b, records)
	})
	return view, err
}

// saveBatch writes a locked batch together with its records.
func (s *Service) saveBatch(ctx context.Context, tx pgx.Tx, b *storedBatch, records []*audit.Record) error {
	if err := s.trail.Append(ctx, tx, records...); err != nil {
		return err
	}
	for _, record := range records {
		if record.Action == AuditBatchStart {
			b.startRecords = append(b.startRecords, record.Seq)
		}
	}
	return b.save(ctx, tx)
}

func (s *Service) authoriseBatch(ctx context.Context, p *access.Principal, id int64, action audit.Action, reason string) error {
	b, err := loadBatch(ctx, s.pool, id, noLock)
	if err != nil {
		return err
	}
	attempt := audit.Record{Action: action, Reason: reason}
	// The answer for a batch that p may not see must not depend on its kind, or on whether it exists.
	var hidden error = errNoBatch
	if !slices.ContainsFunc(slices.Collect(maps.Values(actionPermissions)), p.CanAny) {
		hidden = forbidden(config.EventsReplay)
	}
	if b == nil || len(b.Sources) == 0 && !b.visibleTo(p) {
		return hidden
	}
	perm := actionPermissions[b.Action]
	if action == AuditBatchHalt || action == AuditBatchCancel {
		perm = b.stopPermission(p)
	}
	attempt.Batch = id
	for _, attempt.Source = range b.Sources {
		err := s.authorise(ctx, p, perm, attempt)
		if fault.CodeOf(err) == fault.Forbidden && !b.visibleTo(p) {
			return hidden
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errStalePreview = fault.New(fault.Conflict, "This preview has expired. Make a new one, so that you act on how things are now.")

func (b *storedBatch) already() error {
	if b.State == BatchPreview {
		return fault.New(fault.Conflict, "The batch has not been started.")
	}
	return fault.New(fault.Conflict, "The batch is already %s.", b.State)
}

func (b *storedBatch) halt(why BatchHalt, sentence string) {
	b.State, b.Halt, b.HaltReason = BatchHalted, why, sentence
}

func (b *storedBatch) end(state BatchState) {
	b.State, b.EndedAt, b.Halt, b.HaltReason, b.NotFound.Terms = state, &b.now, "", "", nil
}

// records makes the batch's own line once for each source, so that an auditor
// of some sources sees their part of it and nothing of the rest.
func (b *storedBatch) records(by audit.Actor, action audit.Action, reason string) []*audit.Record {
	records := make([]*audit.Record, len(b.Sources))
	for i, source := range b.Sources {
		record := &audit.Record{Actor: by, Action: action, Allowed: true, Source: source, Batch: b.ID, Reason: reason}
		events, gravest := 0, config.None
		for _, share := range b.Risks {
			if share.Source == source && !share.LeftOut {
				events += share.Count
				gravest = graver(gravest, share.SideEffects)
			}
		}
		record.Detail = map[string]string{"action": string(b.Action), "events": strconv.Itoa(events)}
		if action == AuditBatchStart || action == AuditBatchResume {
			record.Detail["set"] = b.Description.String()
			record.Detail["include_unknown"] = strconv.FormatBool(b.IncludeUnknown)
			record.Detail["try_first"] = strconv.FormatBool(b.pacing.TrialEnd > 0)
			if b.pacing.Rate > 0 {
				record.Detail["rate"] = strconv.FormatFloat(b.pacing.Rate, 'f', -1, 64)
			}
			if b.Action.RunsHandler() {
				record.SideEffects, record.ExternalSideEffects = string(gravest), gravest != config.None
			}
		} else if len(b.Sources) == 1 {
			record.Detail["progress"] = fmt.Sprintf("%d succeeded, %d failed, %d skipped", b.Succeeded, b.Failed, b.Skipped)
		}
		records[i] = record
	}
	return records
}

// outcomes ends the lines that started the batch, once it has ended.
func (b *storedBatch) outcomes() []*audit.Record {
	if b.EndedAt == nil || b.StartedAt == nil {
		return nil
	}
	records := b.records(audit.System, audit.Outcome, "")
	for i, record := range records {
		record.Request, record.Outcome = b.startRecords[i], string(b.State)
	}
	return records
}

// graver returns whichever can do more to the outside world.
func graver(a, b config.SideEffects) config.SideEffects {
	order := []config.SideEffects{config.None, config.Idempotent, config.External}
	if slices.Index(order, b) > slices.Index(order, a) {
		return b
	}
	return a
}
