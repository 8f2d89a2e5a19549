package inbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"redrive/internal/config"
	"redrive/internal/postgres"
	"redrive/internal/provider"
)

const maxLookups = 32

// Arrival is a verified message.
type Arrival struct {
	Source  *config.Source
	Message provider.Message
	Origin  Origin
	Parent  int64 // the event whose handler emitted this one
}

// Disposition is how an arrival relates to what was stored before.
type Disposition string

// The dispositions.
const (
	Stored      Disposition = "stored"
	Duplicate   Disposition = "duplicate"
	Conflicting Disposition = "conflict"
)

// Receipt says that an arrival is committed and flushed.
type Receipt struct {
	Event       int64
	Disposition Disposition
	State       State // as it was stored; empty for a duplicate
}

// newcomer is an arrival made ready for insertion.
type newcomer struct {
	Identity
	subject
	routing
	origin  Origin
	parent  int64
	size    int
	kindID  int32
	causeID int64
	lookups []int64
	sealed  []byte

	id       int64    // set once stored; stays 0 if the identity was taken
	namesake namesake // what took it
}

// Accept stores an arrival. After an error nothing is promised, and the sender
// should deliver it again.
func (in *Inbox) Accept(ctx context.Context, a Arrival) (Receipt, error) {
	a.Message = a.Source.Sender.Keep(a.Message)
	n, event := in.read(a)
	if err := in.admit(ctx, n, a.Message); err != nil {
		return Receipt{}, err
	}
	if n.id == 0 {
		return in.acceptRepeat(ctx, a, n, event)
	}
	return Receipt{Event: n.id, Disposition: Stored, State: n.status.State()}, nil
}

func (in *Inbox) admit(ctx context.Context, n *newcomer, m provider.Message) error {
	if err := in.prepare(ctx, in.pool, n, m); err != nil {
		return err
	}
	return in.storing.join(ctx, n)
}

// read identifies and routes an arrival.
func (in *Inbox) read(a Arrival) (*newcomer, provider.Event) {
	n := &newcomer{origin: a.Origin, parent: a.Parent, size: len(a.Message.Body)}
	event, err := a.Source.Sender.Parse(a.Message)
	if err != nil {
		event = provider.Event{ID: fmt.Sprintf("sha256:%x", sha256.Sum256(a.Message.Body))}
		n.routing = unreadable(err)
	} else {
		n.routing = in.route(a.Source, event)
		n.lookups = in.lookupHashes(a.Source, event)
	}
	n.Identity = Identity{Source: a.Source.Name, Account: Storable(event.Account), EventID: Storable(event.ID)}
	n.subject = subjectOf(event)
	return n, event
}

func (in *Inbox) prepare(ctx context.Context, q postgres.Querier, n *newcomer, m provider.Message) (err error) {
	k := n.kind(n.Source, n.eventType)
	if n.kindID, err = in.catalog.kindID(ctx, q, k); err != nil {
		return err
	}
	n.reason = postgres.Text(n.reason)
	if n.class != "" {
		why := cause{source: n.Source, route: k.route, class: n.class, summary: n.reason}
		if n.causeID, err = in.catalog.causeID(ctx, q, why); err != nil {
			return fmt.Errorf("recording a cause: %w", err)
		}
	}
	n.sealed = in.Seal(n.Identity, m)
	return nil
}

func (in *Inbox) lookupHashes(source *config.Source, e provider.Event) []int64 {
	hashes := make([]int64, 0, len(e.Lookups)+len(source.Lookup))
	add := func(value string) {
		if len(hashes) == maxLookups || strings.TrimSpace(value) == "" {
			return
		}
		if hash := in.vault.LookupHash(value); !slices.Contains(hashes, hash) {
			hashes = append(hashes, hash)
		}
	}
	for _, value := range e.Lookups {
		add(value)
	}
	for _, path := range source.Lookup {
		for _, found := range gjson.GetBytes(e.Document, path).Array() {
			switch found.Type {
			case gjson.String:
				add(found.Str)
			case gjson.Number:
				add(found.Raw)
			default:
			}
		}
	}
	return hashes
}
