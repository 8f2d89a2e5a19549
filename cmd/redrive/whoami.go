package main

import (
	"context"

	"redrive/internal/access"
	"redrive/internal/client"
	"redrive/web/api"
)

func init() {
	register[whoamiCommand](groupEvents, "whoami", "Say what the token may do, and when it expires.")
}

type whoamiCommand struct{ remoteFlags }

func (c whoamiCommand) Run(ctx context.Context, term *terminal) error {
	return c.ask(ctx, term, client.Request{Path: "/me"}, func(p printer, me api.Me) {
		p.fact("Name", me.Name)
		p.fact("Expires", me.ExpiresAt)
		for _, grant := range me.Grants {
			label := access.DescribeGrants([]access.Grant{grant})
			for _, permission := range grant.Permissions {
				p.row(label, permission)
				label = ""
			}
		}
	})
}
