package main

import (
	"context"
	"fmt"
	"time"

	"redrive/internal/access"
	"redrive/internal/client"
	"redrive/internal/inbox"
	"redrive/internal/review"
	"redrive/web/api"
)

func init() {
	register[drainCommand](groupEvents, "drain", "Wait until nothing is pending, and report what remains.")
}

type drainCommand struct {
	Timeout time.Duration `default:"10m" help:"Fail if events are still pending after this long (10m by default; 0 for no limit)."`
	remoteFlags
}

type drainReport struct {
	Drained bool                  `json:"drained"`
	States  map[inbox.State]int64 `json:"states"`
	Delays  []review.Delay        `json:"delays"`
	Grants  []access.Grant        `json:"grants"` // events outside them are not counted
}

func (c drainCommand) Run(ctx context.Context, term *terminal) error {
	me, err := c.fetch[api.Me](ctx, client.Request{Path: "/me"})
	if err != nil {
		return err
	}
	started, most := time.Now(), int64(0)
	summary, err := c.watch(ctx, term, "/summary", func(bar *progress, s review.Summary) bool {
		pending := s.States[inbox.Pending]
		most = max(most, pending)
		bar.advance(most-pending, most, review.Number(pending)+" pending")
		return pending == 0 || c.Timeout > 0 && time.Since(started) >= c.Timeout
	})
	if err != nil {
		return err
	}
	states := summary.Value.States
	report := drainReport{Drained: states[inbox.Pending] == 0, States: states, Delays: []review.Delay{}, Grants: me.Value.Grants}
	if !report.Drained {
		delays, err := c.fetch[review.DelayList](ctx, client.Request{Path: "/delays"})
		if err != nil {
			return err
		}
		report.Delays = delays.Value.Delays
	}
	if err := c.print(term, report, report.print); err != nil {
		return err
	}
	if !report.Drained {
		return fmt.Errorf("events are still pending after %s", c.Timeout)
	}
	return nil
}

func (r drainReport) print(p printer) {
	printDelays(p, review.DelayList{Pending: r.States[inbox.Pending], Delays: r.Delays})
	p.line("Events: %s.", describeStates(r.States))
	if r.States[inbox.Failed]+r.States[inbox.Unsupported]+r.States[inbox.Conflict] > 0 {
		p.line("Failed, unsupported and conflicting events wait for a person: see `redrive review`, or keep them with `redrive export`.")
	}
	for _, grant := range r.Grants {
		if len(grant.Sources) > 0 {
			p.line("This token sees only %s. Other sources were not counted.", cellText(grant.Sources))
		}
	}
}
