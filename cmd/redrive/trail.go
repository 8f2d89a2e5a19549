package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"redrive/internal/access"
	"redrive/internal/client"
	"redrive/internal/review"
	"redrive/web/api"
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

type auditStatusCommand struct {
	Verify     bool   `help:"Have every record read again, not only the new ones."`
	ExpectHead string `placeholder:"SEQ:HASH" help:"A head kept elsewhere, which the trail must still pass through. Implies --verify."`
	remoteFlags
}

func (c auditStatusCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: "/audit/status"}
	if c.Verify || c.ExpectHead != "" {
		call = client.Request{Path: "/audit/verify", Body: api.VerifyRequest{ExpectHead: c.ExpectHead}}
	}
	answer, err := c.fetch[review.AuditStatus](ctx, call)
	if err != nil {
		return err
	}
	status := answer.Value
	err = c.print(term, answer, func(p printer) {
		if status.Intact {
			p.line("The audit trail is intact, as far as it has been read.")
		}
		p.fact("Head", status.Head)
		p.fact("Records not read yet", status.Unchecked)
		if !status.FullAt.IsZero() {
			p.fact("Last read in full", status.FullAt)
		}
	})
	if err == nil && status.Problem != nil {
		err = fmt.Errorf("the audit trail fails verification. %w", status.Problem)
	}
	return err
}

type auditListCommand struct {
	auditFilterFlags
	Fold bool `help:"Show a batch as one line, as the console does."`
	pageFlags
	remoteFlags
}

func (c auditListCommand) Run(ctx context.Context, term *terminal) error {
	values := c.paged(c.query())
	values.Set("fold", strconv.FormatBool(c.Fold))
	return c.ask(ctx, term, client.Request{Path: "/audit", Query: values}, func(p printer, page review.AuditPage) {
		p.row("SEQ", "AT", "ACTOR", "ACTION", "EVENT", "BATCH", "SIDE EFFECTS", "OUTCOME", "REASON")
		for _, r := range page.Records {
			outcome := r.Outcome
			if !r.Allowed {
				outcome = "denied"
			}
			var batch string
			if r.Batch != 0 {
				batch = strconv.FormatInt(r.Batch, 10)
			}
			p.row(r.Seq, r.At, r.Actor, r.Action, r.EventID, batch, r.SideEffects, outcome, r.Reason)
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
	return c.ask(ctx, term, call, func(p printer, holders access.Holders) {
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
