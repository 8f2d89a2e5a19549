package audit

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/postgres"
)

// Filter selects records. Its zero value selects all.
type Filter struct {
	From, To time.Time // To is excluded
	Actor    string    // the name, in any letter case
	Action   Action
	Event    int64
	EventID  string // the provider's
	Batch    int64
	Source   string
	// Scoped limits the viewer to records about Sources, which leaves out those about no source.
	Scoped       bool
	Sources      []string
	Denied       bool
	ExternalOnly bool
	// FoldBatches leaves out a batch's members in favour of its own lines, one for each source.
	// It has no effect beside Event, EventID, Batch or Denied, which ask for members.
	FoldBatches bool
	// FoldedSteps are actions whose allowed records are left out with the members.
	FoldedSteps []string
}

// span is a range of Seq, with both ends included.
type span struct{ first, last int64 }

// span turns the filter's dates into a range that ends no later than today's head.
func (f Filter) span(ctx context.Context, db postgres.Querier) (span, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var s span
	err := db.QueryRow(ctx, `
		SELECT coalesce(redrive.audit_seq_at($1::timestamptz), 1),
		       coalesce(redrive.audit_seq_at($2::timestamptz) - 1, (SELECT max(seq) FROM redrive.audit), 0)`,
		optional(f.From), optional(f.To)).Scan(&s.first, &s.last)
	if err != nil {
		return span{}, fmt.Errorf("find dates in the audit trail: %w", err)
	}
	return s, nil
}

func optional(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// narrow reports whether the filter names one event or batch, which have indexes of their own.
func (f Filter) narrow() bool { return f.Event != 0 || f.EventID != "" || f.Batch != 0 }

// where is the filter, dates aside, as a condition on the alias a. Unless the filter is narrow,
// it uses only kindColumns.
func (f Filter) where(within span) (string, pgx.NamedArgs) {
	actor, eventID, source := typed(f.Actor), typed(f.EventID), typed(f.Source)
	fold := f.FoldBatches && !f.narrow() && !f.Denied
	conditions := []string{"true"}
	for _, condition := range []struct {
		applies bool
		sql     string
	}{
		{actor != "", `lower(a.actor_name COLLATE "default") = lower(@actor::text)`},
		{f.Action != "", `a.action = @action::text`},
		{f.Event != 0, `a.event = @event::bigint AND a.event <> 0`},
		{f.EventID != "", `hashtext(a.event_id) = hashtext(@event_id::text) AND a.event_id = @event_id::text AND a.event_id <> ''`},
		{f.Batch != 0, `a.batch = @batch::bigint AND a.batch <> 0`},
		{source != "", `a.source = @source::text`},
		{f.Scoped, `a.source = ANY (@sources::text[])`},
		{f.Denied, `NOT a.allowed`},
		{f.ExternalOnly, `a.external_side_effects`},
		{fold, `NOT a.in_batch`},
		{fold && len(f.FoldedSteps) > 0, `NOT (a.allowed AND a.action = ANY (@steps::text[]))`},
	} {
		if condition.applies {
			conditions = append(conditions, condition.sql)
		}
	}
	return strings.Join(conditions, " AND "), pgx.NamedArgs{
		"actor": actor, "action": strings.ToLower(typed(string(f.Action))), "event": f.Event, "event_id": eventID,
		"batch": f.Batch, "source": source, "sources": f.Sources, "steps": f.FoldedSteps, "first": within.first, "last": within.last,
	}
}

func typed(text string) string { return postgres.Text(strings.TrimSpace(text)) }
