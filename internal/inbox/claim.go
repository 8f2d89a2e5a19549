package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"redrive/internal/config"
	"redrive/internal/provider"
)

// maxImmediateBytes is the largest payload that is read along with its neighbours.
const maxImmediateBytes = 64 << 10

// FetchMode says whether the handler gets the provider's current state.
type FetchMode int

// The modes.
const (
	FetchNever      FetchMode = iota
	FetchIfPossible           // a tie in order: else the payload is applied
	FetchAlways
)

// Claim is a leased event whose attempt is committed.
type Claim struct {
	Event   int64
	Route   *config.Route
	Attempt int
	Trigger Trigger
	Size    int
	Fetch   FetchMode

	// By the database's clock: when it was claimed, when it was received or
	// requested, and when the last fetch for its object began.
	At, Since, SyncedFrom time.Time
	Deferrals             int

	entry  *entry
	late   bool
	sealed []byte
}

// Immediate reports that nothing slow stands between the claim and the call.
// Any other claim needs BeginCall before an HTTP call.
func (c *Claim) Immediate() bool { return c.Fetch == FetchNever && c.Size <= maxImmediateBytes }

// Background reports that a batch asked for it.
func (c *Claim) Background() bool { return c.entry.background() }

// Identity is the event's, as stored.
func (c *Claim) Identity() Identity { return c.entry.Identity }

// Subject returns the event's type and object id, as stored.
func (c *Claim) Subject() (eventType, objectID string) { return c.entry.eventType, c.entry.objectID }

// Suffix sets a forced run or a fresh sync apart from the original in the
// application's own duplicate check. It is empty for every other run.
func (c *Claim) Suffix() string {
	if r := c.entry.request; r != nil && r.Derived {
		return "_redrive" + strconv.FormatInt(r.Seq, 10)
	}
	return ""
}

// OperationKey is the key as rendered from the message that was received; by default the event id.
func (c *Claim) OperationKey(received provider.Message) (string, error) {
	template, err := frozenTemplate(c.entry.template, c.Route)
	if err != nil || template == nil {
		return c.entry.EventID + c.Suffix(), err
	}
	event, err := c.Route.Source.Sender.Parse(received)
	if err != nil {
		return "", err
	}
	key, _, err := template.Render(event, c.Route.Source.Policy)
	if !utf8.ValidString(key) || strings.ContainsRune(key, 0) {
		key = Storable(key)
	}
	return key + c.Suffix(), err
}

// IdempotencyKey is the same for every attempt at one operation. Without an
// explicit operation, each state that was fetched is an operation of its own.
func (in *Inbox) IdempotencyKey(c *Claim, fetched []byte) string {
	e := c.entry
	kind, name, state := "event", e.EventID, ""
	if e.operation.Valid {
		kind, name = "operation", string(e.operation.Bytes[:])
	} else if fetched != nil {
		digest := sha256.Sum256(fetched)
		state = string(digest[:])
	}
	key := in.vault.OperationHash(kind, e.Source, e.Account, name, state, c.Suffix())
	return hex.EncodeToString(key[:])
}

// ReadPayloads fetches together the payloads of the immediate claims that came without theirs.
func (in *Inbox) ReadPayloads(ctx context.Context, claims []*Claim) error {
	var batch pgx.Batch
	batch.Queue(`select ` + indexedPlans)
	if !queuePayloads(&batch, claims) {
		return nil
	}
	if err := in.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("reading payloads: %w", err)
	}
	return nil
}

func queuePayloads(batch *pgx.Batch, claims []*Claim) (queued bool) {
	wanted := map[int64]*Claim{}
	for _, c := range claims {
		if c.Immediate() && c.sealed == nil {
			wanted[c.Event] = c
		}
	}
	if len(wanted) == 0 {
		return false
	}
	batch.Queue(`select event, sealed from redrive.payloads where event = any ($1::bigint[])`, slices.Collect(maps.Keys(wanted))).
		Query(func(rows pgx.Rows) error {
			var event int64
			var sealed []byte
			_, err := pgx.ForEachRow(rows, []any{&event, &sealed}, func() error {
				wanted[event].sealed = sealed
				return nil
			})
			return err
		})
	return true
}

// Open returns a claim's message, reading it now if it was not read with others.
func (in *Inbox) Open(ctx context.Context, c *Claim) (provider.Message, error) {
	if sealed := c.sealed; sealed != nil {
		c.sealed = nil
		return in.OpenSealed(ctx, c.entry.Identity, sealed)
	}
	ctx, cancel := context.WithTimeout(ctx, Lease)
	defer cancel()
	return in.Message(ctx, c.Event)
}
