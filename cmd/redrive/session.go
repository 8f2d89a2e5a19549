package main

import (
	"context"

	"redrive/internal/access"
)

func init() {
	register[sessionCommand](groupAdminister, "session", "List and revoke console sessions.")
}

type sessionCommand struct {
	List   sessionListCommand   `cmd:"" help:"List who is signed in, and unused sign-in links."`
	Revoke sessionRevokeCommand `cmd:"" help:"Sign someone out everywhere at once, and halt the batches that they started."`
}

type sessionListCommand struct{ holderFlags }

func (c sessionListCommand) Run(ctx context.Context, term *terminal) error {
	return c.list(ctx, term, access.Session, access.Link)
}

type sessionRevokeCommand struct {
	Who string `arg:"" help:"A person's name, email or subject, or the id of one session or link."`
	holderFlags
}

func (c sessionRevokeCommand) Run(ctx context.Context, term *terminal) error {
	return c.revoke(ctx, term, (*access.Service).RevokeSessions, c.Who)
}
