package main

import (
	"context"
	"net/url"
	"strconv"

	"redrive/internal/access"
	"redrive/internal/client"
	"redrive/internal/review"
)

type auditFilterFlags struct {
	periodFlags
	Actor    string `placeholder:"NAME" help:"A person's or token's name."`
	Action   string `placeholder:"ACTION" help:"Such as replay, refetch, reveal or sign_in."`
	Event    string `placeholder:"ID" help:"The provider's id for an event."`
	Batch    string `placeholder:"ID" help:"A batch, with the record of each of its events."`
	Source   string `placeholder:"NAME" help:"A source's name."`
	Denied   bool   `help:"Only what was refused."`
	External bool   `help:"Only what could act on the outside world."`
}

func (f auditFilterFlags) query() url.Values {
	return query("from", f.From.String(), "to", f.To.String(), "actor", f.Actor, "action", f.Action, "event_id", f.Event,
		"batch", f.Batch, "source", f.Source, "denied", strconv.FormatBool(f.Denied), "external", strconv.FormatBool(f.External))
}

type auditListCommand struct {
	auditFilterFlags
	pageFlags
	remoteFlags
}

func (c auditListCommand) Run(ctx context.Context, term *terminal) error {
	return ask(ctx, term, c.remoteFlags, client.Request{Path: "/audit", Query: c.paged(c.query())}, func(p printer, page review.AuditPage) {
		p.row("SEQ", "AT", "ACTOR", "ACTION", "EVENT", "SIDE EFFECTS", "OUTCOME", "REASON")
		for _, r := range page.Records {
			outcome := r.Outcome
			if !r.Allowed {
				outcome = "denied"
			}
			p.row(r.Seq, r.At, r.Actor, r.Action, r.EventID, r.SideEffects, outcome, r.Reason)
		}
		p.more(page.NextCursor)
	})
}

type auditExportCommand struct {
	Format string `default:"jsonl" placeholder:"FORMAT" help:"jsonl (the default) or csv."`
	auditFilterFlags
	downloadFlags
}

func (c auditExportCommand) Run(ctx context.Context, term *terminal) error {
	values := c.query()
	values.Set("format", c.Format)
	return c.download(ctx, term, client.Request{Path: "/audit/export", Query: values})
}

type auditHoldersCommand struct {
	Permission string `arg:"" optional:"" help:"events.replay by default."`
	remoteFlags
}

func (c auditHoldersCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: "/audit/holders", Query: query("permission", c.Permission)}
	return ask(ctx, term, c.remoteFlags, call, func(p printer, holders access.Holders) {
		p.line("Grants with %s:", holders.Permission)
		p.row("ROLE", "GROUPS", "EMAILS", "SUBJECTS")
		for _, grant := range holders.Grants {
			p.row(grant.Grant, grant.Groups, grant.Emails, grant.Subjects)
		}
		p.row()
		p.line("Live tokens, sessions and links with it:")
		printHolders(p, append(holders.Tokens, holders.Sessions...))
	})
}
