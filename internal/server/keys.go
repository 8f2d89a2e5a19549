package server

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/postgres"
	"redrive/internal/vault"
)

const rotationTimeout = 30 * time.Second

// AddKey lets another master key open the database, and records that it does.
func (s *Store) AddKey(ctx context.Context, by audit.Actor, key vault.MasterKey) error {
	ctx, cancel := context.WithTimeout(ctx, rotationTimeout)
	defer cancel()
	return postgres.InTx(ctx, s.Pool, func(tx pgx.Tx) error {
		if err := s.Vault.AddMaster(ctx, tx, key); err != nil {
			return err
		}
		return s.Trail.Append(ctx, tx, &audit.Record{
			Actor: by, Action: audit.AddKey, Allowed: true, Detail: map[string]string{"added": key.String()},
		})
	})
}

// RetireKeys retires every master key but this process's, records that, and returns their fingerprints.
func (s *Store) RetireKeys(ctx context.Context, by audit.Actor, abandon bool) (retired []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, rotationTimeout)
	defer cancel()
	err = postgres.InTx(ctx, s.Pool, func(tx pgx.Tx) (err error) {
		if retired, err = s.Vault.RetireOthers(ctx, tx, abandon); err != nil {
			return err
		}
		// The record is the first of the new generation, which moves every writer of the trail on to it.
		rotated, err := s.Vault.Within(ctx, tx)
		if err != nil {
			return err
		}
		return audit.New(rotated).Append(ctx, tx, &audit.Record{
			Actor: by, Action: audit.RetireKey, Allowed: true,
			Detail: map[string]string{"retired": strings.Join(retired, " "), "kept": s.Vault.Fingerprint()},
		})
	})
	return retired, err
}
