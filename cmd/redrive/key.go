package main

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"redrive/internal/server"
	"redrive/internal/vault"
)

func init() { register[keyCommand](groupAdminister, "key", "Rotate the master key without downtime.") }

type keyCommand struct {
	Add    keyAddCommand    `cmd:"" help:"Step 1: let a new key open the database too. Then restart every process with it."`
	Retire keyRetireCommand `cmd:"" help:"Step 2, run with the new key: make it the only one."`
	List   keyListCommand   `cmd:"" help:"List the fingerprints of the keys that open the database."`
}

type keyAddCommand struct {
	configFlag
	NewKey string `env:"REDRIVE_NEW_KEY" placeholder:"BASE64" help:"The new key, best given in the environment. Without it, one is generated and printed."`
}

func (c keyAddCommand) Run(ctx context.Context, term *terminal) error {
	text := c.NewKey
	if text == "" {
		text = vault.GenerateKey()
	}
	key, err := vault.ParseKey(text)
	if err != nil {
		return fmt.Errorf("the new key: %w", err)
	}
	return c.withStore(ctx, func(store *server.Store) error {
		if err := store.AddKey(ctx, localActor(), key); err != nil {
			return err
		}
		fmt.Fprintf(term.Err, "Key %s now opens the database too. Restart every process with it, then run `redrive key retire` with it.\n", key)
		if c.NewKey == "" {
			_, err = fmt.Fprintln(term.Out, text)
		}
		return err
	})
}

type keyRetireCommand struct {
	configFlag
	Abandon bool `help:"Keep the key in use here even though a newer one was added."`
}

func (c keyRetireCommand) Run(ctx context.Context, term *terminal) error {
	return c.withStore(ctx, func(store *server.Store) error {
		retired, err := store.RetireKeys(ctx, localActor(), c.Abandon)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(term.Out, "Retired %s. Only key %s opens the database now; earlier backups still need the old key.\n",
			strings.Join(retired, ", "), store.Vault.Fingerprint())
		return err
	})
}

type keyListCommand struct{ configFlag }

func (c keyListCommand) Run(ctx context.Context, term *terminal) error {
	return c.withStore(ctx, func(store *server.Store) error {
		masters, err := vault.Masters(ctx, store.Pool)
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(term.Out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "FINGERPRINT\tADDED\tIN USE HERE")
		for _, master := range masters {
			fmt.Fprintf(table, "%s\t%s\t%t\n", master.Fingerprint, master.AddedAt.Format(time.RFC3339), master.Fingerprint == store.Vault.Fingerprint())
		}
		return table.Flush()
	})
}
