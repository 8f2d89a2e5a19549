// Package vault seals payloads and derives every keyed hash, from a keyring that is kept in the
// database and opened by the master key.
package vault

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/postgres"
)

const queryTimeout = 10 * time.Second

// ErrWrongKey means that the master key does not open the keyring: it never did, or it was retired.
var ErrWrongKey = errors.New("the master key does not match this database")

// Generation numbers the keyring's roots from 1. Retiring a master key starts a new one.
type Generation uint16

// Vault is safe for concurrent use.
type Vault struct {
	pool    *pgxpool.Pool
	master  MasterKey
	roots   atomic.Pointer[roots]
	sealer  atomic.Pointer[sealer]
	ciphers cipherCache

	operations, lookups *hasher
}

// roots holds generation n at index n-1.
type roots [][]byte

// Open reads the keyring, and creates it in a new database.
func Open(ctx context.Context, pool *pgxpool.Pool, master MasterKey) (*Vault, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	v := &Vault{pool: pool, master: master}
	err := v.load(ctx, pool)
	if errors.Is(err, ErrWrongKey) {
		err = postgres.InTx(ctx, pool, func(tx pgx.Tx) error { return v.createIfEmpty(ctx, tx) })
	}
	if err != nil {
		return nil, err
	}
	// What is stored as a hash must match for ever, so these keys come from the first root.
	first := (*v.roots.Load())[0]
	v.operations = newHasher(derive(first, "operation", keySize))
	v.lookups = newHasher(derive(first, "lookup", keySize))
	return v, nil
}

func (v *Vault) createIfEmpty(ctx context.Context, tx pgx.Tx) error {
	masters, err := lockRing(ctx, tx)
	if err != nil {
		return err
	}
	if len(masters) == 0 {
		if err := storeRoot(ctx, tx, v.master, 1, randomBytes(keySize)); err != nil {
			return err
		}
	}
	return v.load(ctx, tx)
}

// Refresh picks up a new generation. It returns ErrWrongKey once this process's key is retired.
func (v *Vault) Refresh(ctx context.Context) error { return v.load(ctx, v.pool) }

func (v *Vault) load(ctx context.Context, db postgres.Querier) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	rows, _ := db.Query(ctx, `SELECT wrapped_root FROM redrive.keyring WHERE fingerprint = $1::text ORDER BY generation`, v.master.String())
	wrapped, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
	if err != nil {
		return fmt.Errorf("read the keyring: %w", err)
	}
	if len(wrapped) == 0 {
		return ErrWrongKey
	}
	loaded := make(roots, len(wrapped))
	for i := range wrapped {
		if loaded[i], err = v.master.wrapper().Open(nil, nil, wrapped[i], Generation(i+1).bytes()); err != nil {
			return fmt.Errorf("generation %d of the keyring is missing or altered", i+1)
		}
	}
	// A slow read must not undo a newer one.
	for {
		known := v.roots.Load()
		if (known != nil && len(*known) >= len(loaded)) || v.roots.CompareAndSwap(known, &loaded) {
			return nil
		}
	}
}

// Generation is the newest that this process has seen.
func (v *Vault) Generation() Generation { return Generation(len(*v.roots.Load())) }

// ErrUnknownGeneration means that data names a key which the keyring does not hold.
var ErrUnknownGeneration = errors.New("unknown key generation")

func (v *Vault) root(ctx context.Context, db postgres.Querier, generation Generation) ([]byte, error) {
	if generation > v.Generation() {
		if err := v.load(ctx, db); err != nil {
			return nil, err
		}
	}
	if generation == 0 || generation > v.Generation() {
		return nil, fmt.Errorf("%w %d", ErrUnknownGeneration, generation)
	}
	return (*v.roots.Load())[generation-1], nil
}

// AuditKey is a generation's key for the audit chain. One not yet seen is read through db, so
// that a caller in a transaction needs no second connection.
func (v *Vault) AuditKey(ctx context.Context, db postgres.Querier, generation Generation) ([]byte, error) {
	root, err := v.root(ctx, db, generation)
	if err != nil {
		return nil, err
	}
	return derive(root, "audit", keySize), nil
}

// CookieKey is 64 bytes: a signing key, then an encryption key. It survives rotation, so that
// processes always agree on it; a cookie only refers to a session in the database.
func (v *Vault) CookieKey() []byte { return derive((*v.roots.Load())[0], "cookie", 2*keySize) }

func (g Generation) bytes() []byte { return []byte{byte(g >> 8), byte(g)} }
