package demo

import (
	"fmt"
	"time"
)

// The addresses that the tour looks up.
const (
	NoAccessEmail = "no-access@example.com"
	LateGiftEmail = "late-gift@example.com"
)

const (
	billing = "billing"
	store   = "store"

	monthlyPrice = "price_monthly"
	teamPrice    = "price_team"

	outageLength = 10 * time.Minute
)

// The customers of the small story, each named after what happens to them.
var (
	lateGift    = customer{number: 1001, email: LateGiftEmail}
	noAccess    = customer{number: 1002, email: NoAccessEmail}
	repeated    = customer{number: 1003, email: "duplicate@example.com"}
	conflicting = customer{number: 1004, email: "conflict@example.com"}
	paidTwice   = customer{number: 1005, email: "already-applied@example.com"}
	refunded    = customer{number: 1006, email: "held@example.com"}
	reversed    = customer{number: 1007, email: "out-of-order@example.com"}
	lost        = customer{number: 1008, email: "lost-webhook@example.com"}
	retried     = customer{number: 1009, email: "retried@example.com"}
	unpaid      = customer{number: 1010, email: "unpaid@example.com"}
	inOutage    = []customer{{number: 1011, email: "outage@example.com"}, {number: 1012}, {number: 1013}}
)

// fate is what becomes of an event's webhook.
type fate int

const (
	delivered fate = iota
	neverSent
	wrongSecret
	staleSignature
)

// step is one webhook of the source billing.
type step struct {
	event
	fate fate
}

// story has one of each thing that can happen to a webhook.
func story(now time.Time) (steps []step) {
	add := func(f fate, events ...event) {
		for _, e := range events {
			steps = append(steps, step{e, f})
		}
	}
	earlier, hourAgo := now.Add(-time.Minute), now.Add(-time.Hour)

	add(delivered, lateGift.buys(now))
	add(delivered, noAccess.joins(hourAgo, teamPrice)...)

	add(delivered, repeated.buys(now), repeated.buys(now), repeated.buys(now), retried.buys(now))
	impostor := conflicting.buys(now)
	impostor.object = customer{number: 1014, email: conflicting.email}.checkout("paid")
	add(delivered, conflicting.buys(now), impostor)
	add(delivered, paidTwice.buys(earlier), paidTwice.event("checkout.session.async_payment_succeeded", now, paidTwice.checkout("paid")))
	add(delivered, unpaid.event("checkout.session.completed", now, unpaid.checkout("unpaid")))

	// The ledger has no account for francs yet, and the refund must wait for its charge.
	add(delivered, refunded.event("charge.succeeded", earlier, refunded.charge("chf", false)),
		refunded.event("charge.refunded", now, refunded.charge("chf", true)))

	add(delivered, reversed.event("invoice.paid", earlier, reversed.invoice()),
		reversed.event("customer.subscription.updated", now, reversed.subscription("active", monthlyPrice)),
		reversed.event("customer.subscription.created", earlier, reversed.subscription("incomplete", monthlyPrice)))
	for _, c := range inOutage {
		add(delivered, c.joins(now, monthlyPrice)...)
	}
	// Reconciliation starts from when the source first ran, which is a moment after now.
	add(neverSent, lost.event("invoice.paid", now.Add(5*time.Second), lost.invoice()))

	rehearsal := repeated.event("invoice.paid", now, repeated.invoice())
	rehearsal.testMode = true
	add(delivered, rehearsal, retried.event("charge.dispute.created", now, retried.dispute()),
		newEvent("balance", "balance.available", now, `{"object":"balance","available":[{"amount":184200,"currency":"usd"}]}`))

	add(wrongSecret, repeated.buys(now), retried.buys(now))
	add(staleSignature, repeated.buys(now))
	for number := range 6 {
		add(delivered, customer{number: 1100 + number}.joins(now, monthlyPrice)...)
	}
	return steps
}

func (c customer) event(eventType string, at time.Time, object string) event {
	return newEvent(fmt.Sprint(eventType, c.number), eventType, at, object)
}

func (c customer) buys(at time.Time) event {
	return c.event("checkout.session.completed", at, c.checkout("paid"))
}

func (c customer) registers(at time.Time) event { return c.event("customer.created", at, c.record()) }

func (c customer) joins(at time.Time, price string) []event {
	return []event{
		c.event("charge.succeeded", at, c.charge("usd", false)),
		c.event("invoice.paid", at, c.invoice()),
		c.event("customer.subscription.created", at, c.subscription("active", price)),
	}
}
