package inbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/postgres"
	"redrive/internal/provider"
)

const conflictReason = "Its event id was received before with another type, object or operation"

var errNamesakeGone = errors.New("the event that this one repeats has just expired")

// namesake is the stored event that has a newcomer's identity.
type namesake struct {
	id int64
	subject
	operation pgtype.UUID
	template  string
}

// acceptRepeat tells a duplicate from a conflict. The bytes may differ either
// way, so it compares what the two events mean.
func (in *Inbox) acceptRepeat(ctx context.Context, a Arrival, n *newcomer, event provider.Event) (Receipt, error) {
	original, err := in.namesakeOf(ctx, n)
	if err != nil {
		return Receipt{}, err
	}
	template, err := frozenTemplate(original.template, n.route)
	if err != nil {
		return Receipt{}, err
	}
	// A key that cannot be rendered is NULL, as it was stored for an original with the same gap.
	asked, _, _ := in.operation(template, a.Source, event)

	original.occurredAt = n.occurredAt
	if original.subject == n.subject && asked == original.operation {
		return Receipt{Event: original.id, Disposition: Duplicate}, in.countDelivery(ctx, n)
	}

	n.Variant = fingerprint(n.eventType, n.objectKind, n.objectID, string(asked.Bytes[:]))
	n.parent = original.id
	n.routing = routing{status: StatusConflict, class: CauseConflict, reason: conflictReason, operation: n.operation, operationKey: n.operationKey}
	if err := in.admit(ctx, n, a.Message); err != nil {
		return Receipt{}, err
	}
	if n.id != 0 {
		return Receipt{Event: n.id, Disposition: Conflicting, State: Conflict}, nil
	}
	conflict, err := in.namesakeOf(ctx, n)
	if err != nil {
		return Receipt{}, err
	}
	return Receipt{Event: conflict.id, Disposition: Conflicting, State: Conflict}, in.countDelivery(ctx, n)
}

func (in *Inbox) namesakeOf(ctx context.Context, n *newcomer) (namesake, error) {
	n.sealed, n.namesake = nil, namesake{} // without its payload, a large event can share a group too
	if err := in.finding.join(ctx, n); err != nil {
		return namesake{}, err
	}
	if n.namesake.id == 0 {
		return namesake{}, errNamesakeGone
	}
	return n.namesake, nil
}

func (in *Inbox) findNamesakes(ctx context.Context, group []*newcomer) error {
	var batch pgx.Batch
	batch.Queue(`select ` + indexedPlans)
	batch.Queue(`
		select n.place, e.id, k.type, e.object_kind, e.object_id, e.operation, k.key_template
		from unnest($1::text[], $2::text[], $3::text[], $4::bigint[]) with ordinality as n (event_id, source, account, variant, place),
		lateral (select * from redrive.events where (event_id, source, account, variant) = (n.event_id, n.source, n.account, n.variant) limit 1) e,
		lateral (select * from redrive.kinds where id = e.kind limit 1) k`,
		column(group, func(n *newcomer) string { return n.EventID }),
		column(group, func(n *newcomer) string { return n.Source }),
		column(group, func(n *newcomer) string { return n.Account }),
		column(group, func(n *newcomer) int64 { return n.Variant }),
	).Query(func(rows pgx.Rows) error {
		var place int
		var found namesake
		_, err := pgx.ForEachRow(rows, []any{&place, &found.id, &found.eventType, &found.objectKind, &found.objectID, &found.operation, &found.template}, func() error {
			group[place-1].namesake = found
			return nil
		})
		return err
	})
	if err := in.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("reading the originals of repeated events: %w", err)
	}
	return nil
}

// countDelivery notes a webhook's repeat on its namesake. Finding an event again through reconciliation is no delivery.
func (in *Inbox) countDelivery(ctx context.Context, n *newcomer) error {
	if n.origin != FromWebhook {
		return nil
	}
	return in.counting.join(ctx, n)
}

// countDeliveries keeps the times of each event's last twenty repeats. The index takes the rows in order, so two groups cannot deadlock.
func (in *Inbox) countDeliveries(ctx context.Context, group []*newcomer) error {
	var batch pgx.Batch
	batch.Queue(`select ` + postgres.Durable + `, ` + indexedPlans)
	batch.Queue(`
		update redrive.events
		set (deliveries, repeated_at) = (
			select deliveries + n, repeated_at[greatest(cardinality(repeated_at) + n - 19, 1):] || array_fill(statement_timestamp(), array[least(n, 20)])
			from cardinality(array_positions($1::bigint[], id)) as n)
		where id = any ($1)`, column(group, func(n *newcomer) int64 { return n.namesake.id }))
	if err := in.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("counting repeated deliveries: %w", err)
	}
	return nil
}
