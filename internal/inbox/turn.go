package inbox

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"redrive/internal/config"
	"redrive/internal/provider"
)

const (
	maxExtraScan = 2000
	// This few payloads are read within the turn, where they cost less than another round trip.
	fewClaims = 16
)

// Turn records results and claims up to free further events, in one transaction.
//
// After an error the commit is in doubt. The caller then passes the same
// results again, and releases the claims that came back with the error.
func (in *Inbox) Turn(ctx context.Context, f *Feed, results []Result, free int) ([]*Claim, error) {
	var claims []*Claim
	err := in.change(ctx, f.Route.Source.Name, func(c *change) (err error) {
		if _, err := c.finishAll(ctx, results); err != nil {
			return err
		}
		// What these results unblock can be claimed straight away.
		if waking := c.save(); waking {
			if err := c.send(ctx); err != nil {
				return err
			}
		}
		if free > 0 {
			claims, err = c.claim(ctx, f, free)
		}
		if len(claims) <= fewClaims {
			queuePayloads(c.batch, claims)
		}
		return err
	})
	return claims, err
}

// picker decides, for each due event of one route, whether it runs, waits or is finished already.
type picker struct {
	*change
	route *config.Route
	free  int
	lanes map[string]*laneView
	held  map[operationID]hold

	claims []*Claim
}

func (c *change) claim(ctx context.Context, f *Feed, free int) ([]*Claim, error) {
	limit := free + f.scan
	var live, background []*entry
	c.readDue(f, false, limit, &live)
	c.readDue(f, true, limit, &background)
	if err := c.send(ctx); err != nil {
		return nil, err
	}
	for _, due := range [][]*entry{live, background} {
		if len(due) == limit {
			f.rewind(due[0].background(), due[limit-1].dueAt.Time)
		}
		slices.SortFunc(due, func(a, b *entry) int { return a.place().compare(b.place()) })
	}
	due := slices.Concat(live, background)

	p := picker{change: c, route: f.Route, free: free, lanes: map[string]*laneView{}, held: c.readHolds(due)}
	for _, e := range due {
		if e.lane = laneFor(f.Route, e.status, e.request != nil, e.subject, e.Account); e.lane != "" {
			p.lanes[e.lane] = &laneView{}
		}
	}
	c.readLanes(p.lanes)
	if err := c.send(ctx); err != nil {
		return nil, err
	}
	for _, e := range due {
		if !p.pick(e) {
			f.rewind(e.background(), e.dueAt.Time)
		}
	}

	// A long run of held events is cleared in growing strides, so that it delays nothing behind it.
	if len(due) >= limit && len(p.claims) < free {
		f.scan = min(2*limit, maxExtraScan)
	} else {
		f.scan /= 2
	}
	return p.claims, nil
}

func (c *change) readDue(f *Feed, background bool, limit int, into *[]*entry) {
	if from, ok := f.take(background); ok {
		c.batch.Queue(selectQueued+`
			where r.line = $1::text and r.background = $2::bool and r.due_at between $3::timestamptz and statement_timestamp()
			  and not exists (select from redrive.routes where name = $5::text and paused_at is not null)
			order by r.due_at limit $4::int`, f.line, background, from, limit, f.Route.Name).Query(collectEntries(into))
	}
}

// pick returns false if the event could run but has to stay due for want of a free slot.
func (p *picker) pick(e *entry) bool {
	asked := request{}
	if e.request != nil {
		asked = *e.request
		if asked.SideEffects != p.route.SideEffects || !p.route.TakesType(e.eventType) {
			p.blame(e, CauseRoute, "The route or its side effects changed after the request; review it and ask again", "")
			p.endRequest(e, cmp.Or(asked.Last, OutcomeRouteChanged))
			p.move(e, StatusFailed, time.Time{})
			return true
		}
	}
	lane, h := cmp.Or(p.lanes[e.lane], &laneView{}), p.held[e.operationID()]
	if p.waitsItsTurn(e, lane, h) {
		return true
	}

	fetch, age := e.wantsCurrentState(p.route), lane.ageOf(e)
	switch {
	case !asked.Regardless && (e.effect == EffectYes || h.state == holdApplied):
		e.effect = EffectYes
		p.conclude(e, attempt{outcome: OutcomeAlreadyApplied, related: h.event, cause: "The operation was applied before; nothing was called"})
	case h.event != e.id && (h.state == holdRunning || h.state == holdUnknown):
		p.park(e, StatusHeldOperation, h.cause)
	case p.route.Ordering == config.Latest && age == older && !fetch && !asked.Force:
		// Nobody would be left to settle an unknown outcome of its own.
		p.setHold(e, holdGivenUp)
		p.conclude(e, attempt{outcome: OutcomeSuperseded, related: lane.appliedEvent, cause: "A newer event for the object reached the handler; nothing was called"})
	case e.request == nil && e.effect == EffectUnknown && p.route.SideEffects == config.External:
		// The retry was scheduled before the route was declared external.
		p.hold(e, holdUnknown)
		p.move(e, StatusFailed, time.Time{})
	case len(p.claims) == p.free:
		lane.busy = true
		return false
	default:
		lane.busy = true
		if h.state == holdFree {
			p.hold(e, holdRunning)
		}
		p.start(e, lane, fetch, age)
	}
	return true
}

// waitsItsTurn holds an event back if others of its object come first.
func (p *picker) waitsItsTurn(e *entry, lane *laneView, h hold) bool {
	if h.event == e.id && h.state == holdUnknown {
		// Older events may be waiting for this one's operation, so it must not wait for them.
		if lane.busy {
			p.move(e, StatusReady, p.now.Add(time.Second))
		}
		return lane.busy
	}
	cause, blocked := lane.blocks(e, p.route.Ordering)
	if blocked {
		p.park(e, StatusHeldOrder, cause)
	}
	return blocked
}

// hold is setHold, for the rest of this turn to see as well.
func (p *picker) hold(e *entry, state holdState) {
	if e.operation.Valid {
		p.setHold(e, state)
		p.held[e.operationID()] = hold{state: state, event: e.id, cause: e.cause}
	}
}

func (p *picker) park(e *entry, status Status, cause int64) {
	if cause != 0 {
		e.cause = cause
	}
	p.move(e, status, time.Time{})
}

func (p *picker) start(e *entry, lane *laneView, fetch bool, age age) {
	claim := &Claim{
		Event: e.id, Route: p.route, Attempt: int(e.attempts) + 1, Trigger: e.trigger(), Size: e.size,
		At: p.now, Since: e.since, SyncedFrom: lane.syncedFrom.Time, Deferrals: int(e.deferrals),
		late: p.route.Ordering == config.History && age == older,
	}
	_, canFetch := provider.FetcherOf(p.route.Source.Sender)
	switch {
	case fetch:
		claim.Fetch = FetchAlways
	case p.route.Ordering == config.Latest && age == tied && canFetch && (e.request == nil || !e.request.Force):
		claim.Fetch = FetchIfPossible
	}
	e.lease, e.startedAt = rand.Int64()|1, moment(p.now)
	if p.route.URL != "" && claim.Immediate() {
		e.risk = p.route.SideEffects
	}
	p.move(e, StatusRunning, time.Time{})
	claim.entry = e
	p.claims = append(p.claims, claim)
}
