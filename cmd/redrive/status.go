package main

import (
	"context"
	"fmt"
	"strings"

	"redrive/internal/client"
	"redrive/internal/inbox"
	"redrive/internal/review"
)

func init() {
	register[statusCommand](groupEvents, "status", "Say how every route and source stands.")
	register[delaysCommand](groupEvents, "delays", "Say what is pending, why, and who owns it.")
	register[rejectionsCommand](groupEvents, "rejections", "List refused requests, with the likely fix.")
}

type statusCommand struct {
	Period string `placeholder:"PERIOD" help:"How far back rejections, and the charts in --json, go: hour (the default), day or week."`
	remoteFlags
}

func (c statusCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: "/overview", Query: query("period", c.Period)}
	return c.ask(ctx, term, call, func(p printer, o review.Overview) {
		printVerdict(p, o.Verdict)
		for _, warning := range o.Warnings {
			p.line("Warning: %s %s", warning.Problem, warning.Fix)
		}
		p.line("Events: %s.", describeStates(o.States))
		for _, step := range o.Setup {
			if !step.Done {
				p.fact("To do: "+step.Title, step.Hint)
			}
		}
		printWaiting(p, o.Waiting)
		if len(o.Needs) > 0 {
			p.row()
			p.line("Causes that need a person: %d.", o.Causes)
			printCauses(p, o.Needs)
		}
		p.row()
		p.row("ROUTE", "PENDING", "FAILED", "DONE", "WAITING SINCE", "BACKLOG", "OWNER", "PAUSED")
		for _, r := range o.Routes {
			var paused string
			if r.Pause != nil {
				paused = "by " + r.Pause.By + ": " + r.Pause.Reason
			}
			p.row(r.Name, review.Number(r.Pending), review.Number(r.Failed), review.Number(r.Done), r.WaitingSince, r.Trend, r.Owner, paused)
		}
		p.row()
		p.row("SOURCE", "LAST RECEIVED", "REJECTIONS", "OWNER", "RECONCILIATION")
		for _, s := range o.Sources {
			p.row(s.Name, s.LastReceivedAt, s.Rejections, s.Owner, s.Reconciliation.Status)
		}
	})
}

func printVerdict(p printer, v review.Verdict) {
	p.line("%s", v.Headline)
	if detail := v.Detail.String(); detail != "" {
		p.line("%s", detail)
	}
	for _, also := range v.Also {
		p.line("Also: %s.", also)
	}
}

func describeStates(counts map[inbox.State]int64) string {
	parts := make([]string, len(inbox.States))
	for i, state := range inbox.States {
		parts[i] = fmt.Sprintf("%s %s", review.Number(counts[state]), state)
	}
	return strings.Join(parts, ", ")
}

type delaysCommand struct{ remoteFlags }

func (c delaysCommand) Run(ctx context.Context, term *terminal) error {
	return c.ask(ctx, term, client.Request{Path: "/delays"}, printDelays)
}

func printDelays(p printer, list review.DelayList) {
	if list.Pending == 0 {
		p.line("Nothing is pending.")
	}
	for _, delay := range list.Delays {
		p.line("%s", delay.Sentence)
	}
	if list.Failed > 0 {
		p.line("Failed, and not tried again until a person acts: %s. See `redrive review`.", review.Number(list.Failed))
	}
}

type rejectionsCommand struct {
	Period string `placeholder:"PERIOD" help:"hour, day (the default) or week."`
	remoteFlags
}

func (c rejectionsCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: "/rejections", Query: query("period", c.Period)}
	return c.ask(ctx, term, call, func(p printer, list review.RejectionList) {
		if list.Total == 0 {
			p.line("Nothing was refused in the last %s.", list.Period)
			return
		}
		p.row("SOURCE", "COUNT", "LAST", "OWNER", "REASON", "LIKELY FIX")
		for _, r := range list.Rejections {
			p.row(r.Source, r.Count, r.LastAt, r.Owner, r.Reason, r.Fix)
		}
	})
}
