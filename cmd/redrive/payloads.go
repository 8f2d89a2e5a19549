package main

import (
	"context"
	"fmt"

	"redrive/internal/client"
	"redrive/internal/review"
	"redrive/web/api"
)

func init() {
	register[revealCommand](groupEvents, "reveal", "Print an event's payload as it was received.")
	register[exportCommand](groupEvents, "export", "Export stored events as JSON Lines.")
	register[eraseCommand](groupEvents, "erase", "Erase one customer's payloads.")
}

type revealCommand struct {
	eventArg
	reasonFlag
	downloadFlags
}

func (c revealCommand) Run(ctx context.Context, term *terminal) error {
	path, err := c.path(ctx, c.apiFlags)
	if err != nil {
		return err
	}
	return c.download(ctx, term, client.Request{Path: path + "/reveal", Body: api.Reasoned{Reason: c.Reason}})
}

type exportCommand struct {
	reasonFlag
	Reveal bool `help:"Export the stored bytes instead of redacted payloads. Needs payload.reveal."`
	filterFlags
	downloadFlags
}

func (c exportCommand) Run(ctx context.Context, term *terminal) error {
	return c.download(ctx, term, client.Request{Path: "/export", Body: review.EventExport{Filter: c.filter(), Reason: c.Reason, Reveal: c.Reveal}})
}

type eraseCommand struct {
	Preview erasePreviewCommand `cmd:"" help:"Find a customer's events. Nothing is erased yet."`
	Confirm eraseConfirmCommand `cmd:"" help:"Erase what a preview found, and print the receipt. This cannot be undone."`
	Show    eraseShowCommand    `cmd:"" help:"Show a preview or a receipt again."`
}

type erasePreviewCommand struct {
	valueArg
	remoteFlags
}

func (c erasePreviewCommand) Run(ctx context.Context, term *terminal) error {
	value, err := c.read(term)
	if err != nil {
		return err
	}
	return c.ask(ctx, term, client.Request{Path: "/erasures", Body: review.ErasureRequest{Value: value}}, printErasure)
}

type erasureArgs struct {
	Erasure int64 `arg:"" help:"The id that the preview printed."`
	remoteFlags
}

func (a erasureArgs) path() string { return fmt.Sprintf("/erasures/%d", a.Erasure) }

type eraseConfirmCommand struct {
	reasonFlag
	DismissUnresolved bool `help:"Dismiss and erase the unresolved events too, which are otherwise kept."`
	erasureArgs
}

func (c eraseConfirmCommand) Run(ctx context.Context, term *terminal) error {
	confirmation := review.ErasureConfirmation{Reason: c.Reason, DismissUnresolved: c.DismissUnresolved}
	return c.ask(ctx, term, client.Request{Path: c.path() + "/confirm", Body: confirmation}, printErasure)
}

type eraseShowCommand struct{ erasureArgs }

func (c eraseShowCommand) Run(ctx context.Context, term *terminal) error {
	return c.ask(ctx, term, client.Request{Path: c.path()}, printErasure)
}

func printErasure(p printer, e review.Erasure) {
	if r := e.Receipt; r != nil {
		p.fact("Erasure", fmt.Sprintf("%d (audit record %d)", e.ID, r.Seq))
		p.fact("Carried out", fmt.Sprintf("%s by %s: %s", cellText(r.At), r.By, r.Reason))
		p.fact("Events erased", r.Erased)
		p.fact("Of them, dismissed", r.Dismissed)
		p.fact("Unresolved and kept", r.Kept)
		return
	}
	p.row("ID", "RECEIVED", "STATE", "EVENT", "TYPE", "SOURCE")
	for _, event := range e.Events {
		p.row(event.ID, event.ReceivedAt, event.State, event.EventID, event.Type, event.Source)
	}
	p.row()
	p.line("Events found: %d, of which unresolved: %d. To erase them: redrive erase confirm %d --reason REASON", e.Total, e.Unresolved, e.ID)
}
