package inbox

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/postgres"
	"redrive/internal/provider"
)

const conflictReason = "Its event id was received before with another type, object or operation"

// acceptRepeat tells a duplicate from a conflict. The bytes may differ either
// way, so it compares what the two events mean.
func (in *Inbox) acceptRepeat(ctx context.Context, a Arrival, n *newcomer, event provider.Event) (Receipt, error) {
	var (
		original  int64
		was       subject
		operation pgtype.UUID
		frozen    string
	)
	err := in.pool.QueryRow(ctx, `
		select e.id, k.type, e.object_kind, e.object_id, e.operation, k.key_template
		from redrive.events e join redrive.kinds k on k.id = e.kind
		where (e.event_id, e.source, e.account, e.variant) = ($1::text, $2::text, $3::text, 0)`,
		n.EventID, n.Source, n.Account).Scan(&original, &was.eventType, &was.objectKind, &was.objectID, &operation, &frozen)
	if err != nil {
		return Receipt{}, fmt.Errorf("reading the original of a repeated event: %w", err)
	}
	template, err := frozenTemplate(frozen, n.route)
	if err != nil {
		return Receipt{}, err
	}
	// A key that cannot be rendered is NULL, as it was stored for an original with the same gap.
	asked, _, _ := in.operation(template, a.Source, event)

	was.occurredAt = n.occurredAt
	if was == n.subject && asked == operation {
		_, err = in.countDelivery(ctx, n)
		return Receipt{Event: original, Disposition: Duplicate}, err
	}

	n.Variant = fingerprint(n.eventType, n.objectKind, n.objectID, string(asked.Bytes[:]))
	n.parent = original
	n.routing = routing{status: StatusConflict, class: CauseConflict, reason: conflictReason, operationKey: n.operationKey}
	if err = in.admit(ctx, n, a.Message); err == nil && n.id == 0 {
		n.id, err = in.countDelivery(ctx, n)
	}
	return Receipt{Event: n.id, Disposition: Conflicting, State: Conflict}, err
}

// countDelivery notes a webhook's repeat, keeping the times of the last twenty.
// Finding an event again through reconciliation is no delivery.
func (in *Inbox) countDelivery(ctx context.Context, n *newcomer) (event int64, err error) {
	if n.origin != FromWebhook {
		return 0, nil
	}
	err = in.pool.QueryRow(ctx, `
		update redrive.events
		set deliveries = deliveries + 1,
		    repeated_at = repeated_at[greatest(cardinality(repeated_at) - 18, 1):] || statement_timestamp()
		where (event_id, source, account, variant) = ($1::text, $2::text, $3::text, $4::bigint)
		returning id, `+postgres.Durable,
		n.EventID, n.Source, n.Account, n.Variant).Scan(&event, nil)
	if err != nil {
		return 0, fmt.Errorf("counting a repeated delivery: %w", err)
	}
	return event, nil
}
