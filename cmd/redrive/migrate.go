package main

import (
	"context"
	"fmt"

	"redrive/internal/server"
)

func init() {
	register[migrateCommand](groupAdminister, "migrate", "Bring the database's schema up to date, and exit.")
}

type migrateCommand struct{ configFlag }

func (c migrateCommand) Run(ctx context.Context, term *terminal) error {
	return c.withStore(ctx, func(*server.Store) error {
		_, err := fmt.Fprintln(term.Out, "The schema is up to date.")
		return err
	})
}
