package review

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/postgres"
	"redrive/internal/provider"
)

// AuditReconcile is the action of a request to check a source against its provider.
const AuditReconcile audit.Action = "reconcile"

var errNoSource = fault.New(fault.NotFound, "There is no such source.")

// Reconcile asks a worker to list the provider's events now and take in those that never arrived.
func (s *Service) Reconcile(ctx context.Context, p *access.Principal, name string, req ReconcileRequest) (ReconcileRequested, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	reason, badReason := s.reason(req.Reason)
	record := audit.Record{Actor: p.Actor, Action: AuditReconcile, Allowed: true, Reason: reason,
		Detail: map[string]string{"dry_run": strconv.FormatBool(req.DryRun)}}
	source := s.cfg.Sources[name]
	if source != nil {
		record.Source = name
	}
	if err := s.permit(ctx, p, config.EventsRefetch, record, errNoSource); err != nil {
		return ReconcileRequested{}, err
	}
	if badReason != nil {
		return ReconcileRequested{}, badReason
	}
	if _, err := provider.ListerOf(source.Sender); err != nil {
		return ReconcileRequested{}, fault.New(fault.Conflict, "%s", AsSentence(err.Error()))
	}
	if req.Since != nil {
		req.Since = new(req.Since.UTC().Truncate(time.Second))
		record.Detail["since"] = req.Since.Format(time.RFC3339)
		if err := s.checkGoingBack(ctx, name, req); err != nil {
			return ReconcileRequested{}, err
		}
	}
	// What is recovered runs on the source's routes like any other event.
	effects := config.None
	for _, route := range source.Routes {
		if !req.DryRun {
			effects = graver(effects, route.SideEffects)
		}
	}
	record.SideEffects, record.ExternalSideEffects = string(effects), effects != config.None
	err := postgres.InTx(ctx, s.pool, func(tx pgx.Tx) error {
		if err := s.trail.Append(ctx, tx, &record); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `
			INSERT INTO redrive.reconcile_requests (seq, source, since, dry_run, actor, at)
			VALUES ($1::bigint, $2::text, $3::timestamptz, $4::boolean, $5::jsonb, $6::timestamptz)`,
			record.Seq, name, req.Since, req.DryRun, p.Actor, record.At)
		return err
	})
	return ReconcileRequested{Seq: record.Seq, Source: name, Since: req.Since, DryRun: req.DryRun}, err
}

// checkGoingBack insists on a count first: the application may have handled earlier events without Redrive.
func (s *Service) checkGoingBack(ctx context.Context, source string, req ReconcileRequest) error {
	var future, previewed bool
	err := s.pool.QueryRow(ctx, `
		SELECT $2::timestamptz > now(), EXISTS (
			SELECT FROM redrive.reconcile_requests JOIN redrive.reconcile_runs USING (seq)
			WHERE source = $1::text AND since = $2::timestamptz AND dry_run AND error = '' AND finished_at > now() - interval '1 day')`,
		source, req.Since).Scan(&future, &previewed)
	switch {
	case err != nil:
		return fmt.Errorf("look for a dry run: %w", err)
	case future:
		return fault.New(fault.Invalid, `"since" is in the future.`)
	case !previewed && !req.DryRun:
		return fault.New(fault.Conflict, "Going back may take in events that the application has already handled. Count them first: let a dry run from the same time finish.")
	}
	return nil
}

// LatestReconcile returns how the newest request to check a source stands, or nil if nobody has made one.
func (s *Service) LatestReconcile(ctx context.Context, p *access.Principal, source string) (*ReconcileRun, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	scope, err := scopeOf(p, config.EventsView)
	if err != nil {
		return nil, err
	}
	if s.cfg.Sources[source] == nil || !scope.Has(source) {
		return nil, errNoSource
	}
	var latest ReconcileRun
	err = s.pool.QueryRow(ctx, `
		SELECT q.seq, q.source, q.since, q.dry_run, q.actor ->> 'name', q.at,
			CASE WHEN r.seq IS NULL THEN 'queued' WHEN r.finished_at IS NULL THEN 'running' WHEN r.error = '' THEN 'finished' ELSE 'failed' END,
			coalesce(r.listed, 0), coalesce(r.missing, 0), coalesce(r.note, ''), coalesce(r.error, '')
		FROM redrive.reconcile_requests q LEFT JOIN redrive.reconcile_runs r USING (seq)
		WHERE q.source = $1::text ORDER BY q.seq DESC LIMIT 1`, source).Scan(
		&latest.Seq, &latest.Source, &latest.Since, &latest.DryRun, &latest.By, &latest.At,
		&latest.State, &latest.Listed, &latest.Missing, &latest.Note, &latest.Problem)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the latest reconciliation: %w", err)
	}
	return &latest, nil
}
