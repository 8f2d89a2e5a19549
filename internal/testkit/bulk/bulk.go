// Package bulk fills an empty database with a month of events, far faster than receiving
// them would. Counts, attempts, lookups, causes and activity all agree with the events.
//
// Events are numbered from 0, oldest first. Most are done. The newest are an outage, in which
// they come in fours: a failed one, a pending one of the same object, and two that are done.
// Only unresolved events have payloads, as if the others' had passed retention.
package bulk

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/inbox"
	"redrive/internal/provider"
	"redrive/internal/vault"
)

// Config is the TOML of the sources and routes that the events belong to.
// Its handlers do not exist, so serve it without a worker.
//
//go:embed redrive.toml
var Config string

//go:embed seed.sql
var seedSQL string

// Shape is how many events to make. Failed and Pending can each be at most a quarter of Events.
type Shape struct{ Events, Failed, Pending int }

// KnownCustomers is how many customers, from 0, a lookup can find by Email. The
// rest have hashes of no real address. Every customer has about 20 events.
const KnownCustomers = 100

// Email is a known customer's address.
func Email(customer int) string { return fmt.Sprintf("customer%d@example.com", customer) }

// EventID is the provider's id of event n.
func EventID(n int) string { return fmt.Sprintf("evt_%08x%08x", uint32(n)*2654435761, n) }

// ObjectID is the id of the object that event n shares with one neighbour.
func ObjectID(n int) string { return "obj" + EventID(n / 2)[3:] }

// Seed fills a migrated, empty database, and then vacuums and analyses it.
func Seed(ctx context.Context, pool *pgxpool.Pool, v *vault.Vault, in *inbox.Inbox, shape Shape) error {
	// Millions of events take longer than a pool allows a statement by default.
	ctx, cancel := context.WithTimeout(ctx, 12*time.Hour)
	defer cancel()
	if min(shape.Failed, shape.Pending) < 0 || shape.Events < 4*max(shape.Failed, shape.Pending, 1) || shape.Events%4 != 0 {
		return fmt.Errorf("cannot seed %+v: Events must be a multiple of 4, and at least 4 times Failed and Pending", shape)
	}
	known := make([]string, KnownCustomers)
	for i := range known {
		known[i] = fmt.Sprint(v.LookupHash(Email(i)))
	}
	script := strings.NewReplacer(
		":events", fmt.Sprint(shape.Events), ":failed", fmt.Sprint(shape.Failed), ":pending", fmt.Sprint(shape.Pending),
		":known", "'{"+strings.Join(known, ",")+"}'::bigint[]",
	).Replace(seedSQL)
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, script); err != nil {
			return err
		}
		return addPayloads(ctx, tx, in)
	})
	if err != nil {
		return fmt.Errorf("seed events: %w", err)
	}
	_, err = pool.Exec(ctx, `vacuum (analyze)`)
	return err
}

const body = `{"id":%q,"object":"event","type":%q,"created":%d,"livemode":true,"data":{"object":` +
	`{"id":%q,"object":%q,"status":"paid","amount":4200,"currency":"eur","customer_email":%q}}}`

// addPayloads seals a small Stripe event for each row of the cursor that the script left open.
func addPayloads(ctx context.Context, tx pgx.Tx, in *inbox.Inbox) error {
	for {
		var (
			id, created, lookup             int64
			customer                        int
			identity                        inbox.Identity
			eventType, objectID, objectKind string
			payloads                        [][]any
		)
		rows, _ := tx.Query(ctx, `fetch 20000 from unresolved`, pgx.QueryExecModeSimpleProtocol)
		_, err := pgx.ForEachRow(rows, []any{&id, &identity.Source, &identity.EventID, &eventType, &created, &objectID, &objectKind, &customer, &lookup}, func() error {
			message := provider.Message{
				Header: map[string][]string{"Content-Type": {"application/json"}},
				Body:   fmt.Appendf(nil, body, identity.EventID, eventType, created, objectID, objectKind, Email(customer)),
			}
			payloads = append(payloads, []any{id, []int64{lookup}, in.Seal(identity, message)})
			return nil
		})
		if err != nil || len(payloads) == 0 {
			return err
		}
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{"redrive", "payloads"}, []string{"event", "lookups", "sealed"}, pgx.CopyFromRows(payloads)); err != nil {
			return err
		}
	}
}
