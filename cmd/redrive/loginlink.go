package main

import (
	"context"
	"fmt"

	"redrive/internal/server"
	"redrive/web/auth"
)

func init() {
	register[loginLinkCommand](groupAdminister, "login-link", "Print a sign-in URL that works once, within ten minutes.")
}

type loginLinkCommand struct {
	recipientFlags
	configFlag
}

func (c loginLinkCommand) Run(ctx context.Context, term *terminal) error {
	return c.withStore(ctx, func(store *server.Store) error {
		link, err := accessOf(store).IssueLink(ctx, localActor(), c.recipient())
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(term.Out, auth.LinkURL(store.Config.Console, link.Secret))
		return err
	})
}
