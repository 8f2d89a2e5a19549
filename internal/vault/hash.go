package vault

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"strings"
	"sync"
)

// OperationHash is a keyed hash of parts that no other division of the same text shares.
// Rotation does not change it.
func (v *Vault) OperationHash(parts ...string) [16]byte { return v.operations.sum(parts...) }

// LookupHash is a keyed hash by which a customer's value is found. Outer spaces do not matter,
// nor does letter case in an email address. Rotation does not change it.
func (v *Vault) LookupHash(value string) int64 {
	value = strings.TrimSpace(value)
	if strings.Contains(value, "@") {
		value = strings.ToLower(value)
	}
	sum := v.lookups.sum(value)
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// hasher pools its state, because it runs several times for every event received.
type hasher struct{ states sync.Pool }

type hashState struct {
	mac     hash.Hash
	scratch []byte
}

func newHasher(key []byte) *hasher {
	return &hasher{states: sync.Pool{New: func() any { return &hashState{mac: hmac.New(sha256.New, key)} }}}
}

func (h *hasher) sum(parts ...string) [16]byte {
	state := h.states.Get().(*hashState)
	defer h.states.Put(state)
	input := state.scratch[:0]
	for _, part := range parts {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	state.mac.Reset()
	state.mac.Write(input)
	state.scratch = state.mac.Sum(input[:0])
	return [16]byte(state.scratch)
}
