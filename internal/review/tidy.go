package review

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

const (
	// keepBatches matches how long a finished event is kept by default. A batch's records outlive it.
	keepBatches = 100 * 24 * time.Hour
	// keepExpired lets someone who returns to a stale preview be told so.
	keepExpired = time.Hour
	tidyChunk   = 5000
	tidyEvery   = 5 * time.Minute
)

// A batch that is stale can no longer be started, so its items may go in several steps.
const staleBatches = `
	SELECT id FROM redrive.batches
	WHERE started_at IS NULL AND state IN ('preview', 'cancelled') AND created_at < now() - make_interval(secs => $1::float8)
		OR state IN ('finished', 'cancelled') AND outstanding = 0 AND ended_at < now() - make_interval(secs => $2::float8)`

func (s *Service) keepTidy(ctx context.Context) {
	for ctx.Err() == nil {
		if err := s.tidy(ctx); err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "old previews and batches could not be removed; trying again later", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(tidyEvery):
		}
	}
}

// tidy removes stale previews and old batches, and closes the escalations whose event has ended.
func (s *Service) tidy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	preview, ended := (PreviewLifetime + keepExpired).Seconds(), keepBatches.Seconds()
	for _, step := range []struct {
		sql  string
		args []any
	}{
		{`DELETE FROM redrive.batch_items WHERE ctid = ANY (ARRAY(
			SELECT i.ctid FROM (` + staleBatches + `) b
			CROSS JOIN LATERAL (SELECT ctid FROM redrive.batch_items WHERE batch = b.id ORDER BY state, route, ordinal LIMIT $3::int) i LIMIT $3::int))`,
			[]any{preview, ended, tidyChunk}},
		{`DELETE FROM redrive.batches b WHERE id IN (` + staleBatches + `) AND NOT EXISTS (SELECT FROM redrive.batch_items WHERE batch = b.id)`,
			[]any{preview, ended}},
		{`DELETE FROM redrive.erasures WHERE receipt IS NULL AND erased = '{}' AND dismissed = '{}'
			AND created_at < now() - make_interval(secs => $1::float8)`, []any{preview}},
		{`UPDATE redrive.notes n SET waiting = false WHERE waiting AND NOT EXISTS (SELECT FROM redrive.open_escalations WHERE seq = n.seq)`, nil},
	} {
		for removed := int64(tidyChunk); removed == tidyChunk; {
			tag, err := s.pool.Exec(ctx, step.sql, step.args...)
			if err != nil {
				return fmt.Errorf("tidy up: %w", err)
			}
			removed = tag.RowsAffected()
		}
	}
	return nil
}
