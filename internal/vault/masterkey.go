package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const keySize = 32

// MasterKey opens the keyring. It prints as its fingerprint, never as its value.
type MasterKey struct{ secret [keySize]byte }

// GenerateKey returns a new master key in the form that ParseKey reads.
func GenerateKey() string { return base64.StdEncoding.EncodeToString(randomBytes(keySize)) }

// ParseKey reads 32 bytes in base64.
func ParseKey(text string) (MasterKey, error) {
	const fix = "make one with `openssl rand -base64 32`"
	secret, err := base64.StdEncoding.DecodeString(strings.Trim(text, "\uFEFF \t\r\n"))
	if err != nil {
		return MasterKey{}, errors.New("the key is not base64; " + fix)
	}
	if len(secret) != keySize {
		return MasterKey{}, fmt.Errorf("the key has %d bytes, not %d; %s", len(secret), keySize, fix)
	}
	return MasterKey{secret: [keySize]byte(secret)}, nil
}

// KeyFromFile reads the key at path, generating it first if there is none.
func KeyFromFile(path string) (MasterKey, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createKeyFile(path); err != nil {
			return MasterKey{}, fmt.Errorf("create %s: %w", path, err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return MasterKey{}, err
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return MasterKey{}, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// createKeyFile flushes the key before anything is sealed with it. Of two processes that race, one wins whole.
func createKeyFile(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".key-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(GenerateKey() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// String is the key's fingerprint, which is safe to show and store.
func (k MasterKey) String() string { return hex.EncodeToString(derive(k.secret[:], "fingerprint", 8)) }

func (k MasterKey) wrapper() cipher.AEAD { return newAEAD(derive(k.secret[:], "keyring", keySize)) }

func derive(secret []byte, purpose string, size int) []byte {
	return must(hkdf.Key(sha256.New, secret, nil, "redrive "+purpose, size))
}

func newAEAD(key []byte) cipher.AEAD {
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key))))
}

func randomBytes(size int) []byte {
	random := make([]byte, size)
	rand.Read(random)
	return random
}

// must is for constructors that fail only on a wrong size, which is a constant here.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
