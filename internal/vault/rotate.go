package vault

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/fault"
	"redrive/internal/postgres"
)

const keyringLock = 0x7265647269766502 // "redrive", 2

// Master describes a master key that opens the ring.
type Master struct {
	Fingerprint string
	AddedAt     time.Time
}

// Fingerprint names the master key that this process holds.
func (v *Vault) Fingerprint() string { return v.master.String() }

// Masters lists the master keys that open the ring, oldest first.
func Masters(ctx context.Context, db postgres.Querier) ([]Master, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	rows, _ := db.Query(ctx, `SELECT fingerprint, added_at FROM redrive.keyring WHERE generation = 1 ORDER BY added_at`)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Master])
}

// AddMaster lets another master key open the ring, beside those that already do.
func (v *Vault) AddMaster(ctx context.Context, tx pgx.Tx, added MasterKey) error {
	masters, err := v.lockAndLoad(ctx, tx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(masters, func(m Master) bool { return m.Fingerprint == added.String() }) {
		return fault.New(fault.Conflict, "Key %s already opens this database.", added)
	}
	for i, root := range *v.roots.Load() {
		if err := storeRoot(ctx, tx, added, Generation(i+1), root); err != nil {
			return err
		}
	}
	return nil
}

// RetireOthers leaves this process's master key as the only one, and returns the fingerprints of
// the others. It starts a generation that they never wrapped, so that a retired key and an old
// backup together still open nothing new.
//
// Unless abandon is set, it refuses to retire a key that was added after this process's own.
func (v *Vault) RetireOthers(ctx context.Context, tx pgx.Tx, abandon bool) ([]string, error) {
	masters, err := v.lockAndLoad(ctx, tx)
	if err != nil {
		return nil, err
	}
	if len(masters) == 1 {
		return nil, fault.New(fault.Conflict, "Only key %s opens this database. Add its successor first, with `redrive key add`.", v.master)
	}
	if newest := masters[len(masters)-1].Fingerprint; newest != v.Fingerprint() && !abandon {
		return nil, fault.New(fault.Conflict,
			"Key %s is newer than the one in use here (%s). Run this with the new key, or pass --abandon to give the new key up.", newest, v.master)
	}
	if _, err := tx.Exec(ctx, `DELETE FROM redrive.keyring WHERE fingerprint <> $1::text`, v.Fingerprint()); err != nil {
		return nil, fmt.Errorf("retire keys: %w", err)
	}
	var retired []string
	for _, master := range masters {
		if master.Fingerprint != v.Fingerprint() {
			retired = append(retired, master.Fingerprint)
		}
	}
	return retired, storeRoot(ctx, tx, v.master, v.Generation()+1, randomBytes(keySize))
}

func (v *Vault) lockAndLoad(ctx context.Context, tx pgx.Tx) ([]Master, error) {
	masters, err := lockRing(ctx, tx)
	if err != nil {
		return nil, err
	}
	return masters, v.load(ctx, tx)
}

func lockRing(ctx context.Context, tx pgx.Tx) ([]Master, error) {
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1::bigint)`, int64(keyringLock)); err != nil {
		return nil, fmt.Errorf("lock the keyring: %w", err)
	}
	return Masters(ctx, tx)
}

func storeRoot(ctx context.Context, tx pgx.Tx, master MasterKey, generation Generation, root []byte) error {
	_, err := tx.Exec(ctx, `INSERT INTO redrive.keyring (fingerprint, generation, wrapped_root) VALUES ($1::text, $2::int, $3::bytea)`,
		master.String(), int32(generation), master.wrapper().Seal(nil, nil, root, generation.bytes()))
	if err != nil {
		return fmt.Errorf("store a key: %w", err)
	}
	return nil
}

// Within returns the vault as tx sees it, for use until tx ends. v itself must not learn of a
// generation that may yet be rolled back.
func (v *Vault) Within(ctx context.Context, tx pgx.Tx) (*Vault, error) {
	within := &Vault{pool: v.pool, master: v.master, operations: v.operations, lookups: v.lookups}
	return within, within.load(ctx, tx)
}
