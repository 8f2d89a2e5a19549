package audit

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"strings"

	"redrive/internal/postgres"
	"redrive/internal/vault"
)

// row is a record as it is stored.
type row struct {
	Record
	detail     []byte
	generation int32
	hash       []byte
}

var columnNames = []string{
	"seq", "at", "event", "batch", "request", "generation", "allowed", "external_side_effects", "detail", "hash",
	"action", "actor_name", "source", "event_id", "actor_issuer", "actor_subject", "actor_via", "actor_address",
	"account", "type", "object_id", "operation_key", "route", "reason", "side_effects", "outcome",
}

var columns = "a." + strings.Join(columnNames, ", a.")

// texts returns the text columns, which end columnNames.
func (r *Record) texts() [16]*string {
	return [...]*string{
		(*string)(&r.Action), &r.Actor.Name, &r.Source, &r.EventID,
		&r.Actor.Issuer, &r.Actor.Subject, (*string)(&r.Actor.Via), &r.Actor.Address,
		&r.Account, &r.Type, &r.ObjectID, &r.OperationKey, &r.Route, &r.Reason, &r.SideEffects, &r.Outcome,
	}
}

// fields points at every column, in the order of columnNames, for reading and for writing.
func (r *row) fields() []any {
	fields := []any{
		&r.Seq, &r.At, &r.Event, &r.Batch, &r.Request, &r.generation, &r.Allowed, &r.ExternalSideEffects, &r.detail, &r.hash,
	}
	for _, text := range r.texts() {
		fields = append(fields, text)
	}
	return fields
}

// signer makes keyed hashes under one generation's audit key.
type signer struct {
	generation int32
	mac        hash.Hash
	scratch    []byte
}

func (t *Trail) signer(ctx context.Context, db postgres.Querier, generation int32) (*signer, error) {
	if int32(vault.Generation(generation)) != generation {
		return nil, vault.ErrUnknownGeneration
	}
	key, err := t.vault.AuditKey(ctx, db, vault.Generation(generation))
	if err != nil {
		return nil, err
	}
	return &signer{generation: generation, mac: hmac.New(sha256.New, key)}, nil
}

// link hashes r onto the chain. This encoding is for ever: a change would break every stored trail.
func (s *signer) link(previous []byte, r *row) []byte {
	input := appendSized(append(s.scratch[:0], 'r'), previous)
	for _, number := range [...]int64{
		r.Seq, r.At.UnixMicro(), r.Event, r.Batch, r.Request, int64(r.generation), bit(r.Allowed), bit(r.ExternalSideEffects),
	} {
		input = binary.AppendVarint(input, number)
	}
	input = appendSized(input, r.detail)
	for _, text := range r.texts() {
		input = appendSized(input, *text)
	}
	s.scratch = input
	return s.sum(input)
}

// checkpoint signs a stored status. Its first byte sets it apart from a record.
func (s *signer) checkpoint(status []byte) []byte { return s.sum(append([]byte{'c'}, status...)) }

func (s *signer) sum(input []byte) []byte {
	s.mac.Reset()
	s.mac.Write(input)
	return s.mac.Sum(nil)
}

func appendSized[T string | []byte](dst []byte, value T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(value))), value...)
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
