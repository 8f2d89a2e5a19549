package vault

import (
	"context"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// A sealed message is generation (2 bytes), salt (10), nonce (12), ciphertext and tag (16).
//
// AES-GCM with random nonces is good for 2^32 messages under one key, which a busy installation
// reaches in days. So each process seals under a key derived from a salt of its own, and draws
// a new salt long before that.
const (
	saltSize        = 10
	headerSize      = 2 + saltSize
	messagesPerSalt = 1 << 28
	cachedCiphers   = 1024

	// Overhead is how many bytes sealing adds.
	Overhead = headerSize + 12 + 16
)

// ErrCorrupt means that a sealed message was altered, or sealed for another context.
var ErrCorrupt = errors.New("the sealed data is damaged or belongs elsewhere")

type header [headerSize]byte

func (h header) generation() Generation { return Generation(binary.BigEndian.Uint16(h[:])) }

func (h header) cipher(root []byte) cipher.AEAD {
	return newAEAD(derive(root, "payload "+string(h[:]), keySize))
}

type sealer struct {
	header header
	cipher cipher.AEAD
	uses   atomic.Int64
}

// Seal appends the encryption of plain to dst. Only the same associated data unseals it.
func (v *Vault) Seal(dst, plain, associated []byte) []byte {
	current := v.sealer.Load()
	if current == nil || current.header.generation() != v.Generation() || current.uses.Add(1) >= messagesPerSalt {
		current = v.newSealer()
		v.sealer.Store(current)
	}
	dst = append(slices.Grow(dst, len(plain)+Overhead), current.header[:]...)
	return current.cipher.Seal(dst, nil, plain, associated)
}

func (v *Vault) newSealer() *sealer {
	known := *v.roots.Load()
	fresh := header(append(Generation(len(known)).bytes(), randomBytes(saltSize)...))
	return &sealer{header: fresh, cipher: fresh.cipher(known[len(known)-1])}
}

// Unseal opens what any process sealed, under any generation.
func (v *Vault) Unseal(ctx context.Context, sealed, associated []byte) ([]byte, error) {
	if len(sealed) < Overhead {
		return nil, ErrCorrupt
	}
	named := header(sealed)
	aead := v.ciphers.get(named)
	if aead == nil {
		root, err := v.root(ctx, v.pool, named.generation())
		if err != nil {
			return nil, err
		}
		aead = named.cipher(root)
		v.ciphers.put(named, aead)
	}
	plain, err := aead.Open(nil, nil, sealed[headerSize:], associated)
	if err != nil {
		return nil, ErrCorrupt
	}
	return plain, nil
}

type cipherCache struct {
	mutex   sync.RWMutex
	ciphers map[header]cipher.AEAD
}

func (c *cipherCache) get(h header) cipher.AEAD {
	c.mutex.RLock()
	defer c.mutex.RUnlock()
	return c.ciphers[h]
}

func (c *cipherCache) put(h header, aead cipher.AEAD) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.ciphers == nil || len(c.ciphers) >= cachedCiphers {
		c.ciphers = map[header]cipher.AEAD{}
	}
	c.ciphers[h] = aead
}
