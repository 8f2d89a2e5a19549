package main

import (
	"context"
	"errors"
	"fmt"

	"redrive/internal/audit"
	"redrive/internal/server"
)

func init() {
	register[auditCommand](groupAdminister, "audit", "Verify, list and export the audit trail.")
}

type auditCommand struct {
	Verify  auditVerifyCommand  `cmd:"" help:"Check every record, and print the head. Fails at the first bad record."`
	Status  auditStatusCommand  `cmd:"" help:"Say whether the trail is intact, through the API. Fails if it is not."`
	List    auditListCommand    `cmd:"" help:"List records, newest first, through the API."`
	Export  auditExportCommand  `cmd:"" help:"Export records as CSV or JSON Lines, through the API."`
	Holders auditHoldersCommand `cmd:"" help:"Say who could replay, or use another permission, through the API."`
}

type auditVerifyCommand struct {
	configFlag
	ExpectHead []string `placeholder:"SEQ:HASH" help:"A head printed or logged earlier, which the trail must still pass through. Catches a cut tail."`
}

func (c auditVerifyCommand) Run(ctx context.Context, term *terminal) error {
	var expected []audit.Head
	for _, text := range c.ExpectHead {
		head, err := audit.ParseHead(text)
		if err != nil {
			return fmt.Errorf("--expect-head: %w", err)
		}
		expected = append(expected, head)
	}
	return c.withStore(ctx, func(store *server.Store) error {
		head, err := store.Trail.Verify(ctx, store.Pool, expected...)
		if _, broken := errors.AsType[*audit.Problem](err); broken {
			return fmt.Errorf("the audit trail fails verification. %w", err)
		} else if err != nil {
			return err
		}
		fmt.Fprintf(term.Err, "The audit trail is intact. Records checked: %d. Keep its head elsewhere, for --expect-head:\n", head.Seq)
		_, err = fmt.Fprintln(term.Out, head)
		return err
	})
}
