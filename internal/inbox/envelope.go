package inbox

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/s2"

	"redrive/internal/postgres"
	"redrive/internal/provider"
)

// A sealed payload holds one format byte, the query, the number of header values,
// each name and value, and then the body as a Snappy block. Texts have a uvarint length.
// Snappy costs less than the writing that it saves; zstd costs more, and MinLZ blocks end at 8 MiB.
const (
	envelopeFormat = 1
	scratchBytes   = 20 << 10
)

// ErrPayloadGone means that retention or erasure has removed the payload.
var ErrPayloadGone = errors.New("the payload is no longer stored")

// ErrPayloadUnreadable means that a stored payload does not open.
var ErrPayloadUnreadable = errors.New("the stored payload cannot be opened")

var scratches = sync.Pool{New: func() any { return new([scratchBytes]byte) }}

// Seal returns a message as redrive.payloads holds it.
func (in *Inbox) Seal(id Identity, m provider.Message) []byte {
	scratch, _ := scratches.Get().(*[scratchBytes]byte)
	defer scratches.Put(scratch)

	plain := appendText(append(scratch[:0], envelopeFormat), m.Query)
	var values uint64
	for _, list := range m.Header {
		values += uint64(len(list))
	}
	plain = binary.AppendUvarint(plain, values)
	for name, list := range m.Header {
		for _, value := range list {
			plain = appendText(appendText(plain, name), value)
		}
	}
	plain = slices.Grow(plain, s2.MaxEncodedLen(len(m.Body)))
	block := s2.EncodeSnappy(plain[len(plain):cap(plain)], m.Body)
	return in.vault.Seal(nil, plain[:len(plain)+len(block)], id.sealingContext())
}

// OpenSealed returns the message that a row of redrive.payloads holds.
func (in *Inbox) OpenSealed(ctx context.Context, id Identity, sealed []byte) (provider.Message, error) {
	plain, err := in.vault.Unseal(ctx, sealed, id.sealingContext())
	if postgres.Unavailable(err) {
		return provider.Message{}, err
	}
	if err != nil {
		return provider.Message{}, fmt.Errorf("%w: %w", ErrPayloadUnreadable, err)
	}
	// The seal is authenticated, so the lengths are the ones that Seal wrote.
	m := provider.Message{Header: http.Header{}}
	var rest []byte
	m.Query, rest = cutText(plain[1:])
	values, size := binary.Uvarint(rest)
	rest = rest[size:]
	for range values {
		var name, value string
		name, rest = cutText(rest)
		value, rest = cutText(rest)
		m.Header[name] = append(m.Header[name], value)
	}
	if m.Body, err = s2.Decode(nil, rest); err != nil {
		return provider.Message{}, fmt.Errorf("%w: %w", ErrPayloadUnreadable, err)
	}
	return m, nil
}

// Message returns an event as it was received, without its signature.
func (in *Inbox) Message(ctx context.Context, event int64) (provider.Message, error) {
	return in.message(ctx, in.pool, event)
}

func (in *Inbox) message(ctx context.Context, q postgres.Querier, event int64) (provider.Message, error) {
	var id Identity
	var sealed []byte
	err := q.QueryRow(ctx, `
		select e.source, e.account, e.event_id, e.variant, p.sealed
		from redrive.events e join redrive.payloads p on p.event = e.id
		where e.id = $1::bigint`, event).Scan(&id.Source, &id.Account, &id.EventID, &id.Variant, &sealed)
	if errors.Is(err, pgx.ErrNoRows) {
		return provider.Message{}, ErrPayloadGone
	}
	if err != nil {
		return provider.Message{}, fmt.Errorf("reading a payload: %w", err)
	}
	return in.OpenSealed(ctx, id, sealed)
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

func cutText(from []byte) (text string, rest []byte) {
	length, size := binary.Uvarint(from)
	rest = from[size:]
	return string(rest[:length]), rest[length:]
}
