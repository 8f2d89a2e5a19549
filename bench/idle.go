package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"redrive/bench/internal/load"
)

func (b *bench) idle(ctx context.Context) error {
	got, err := b.compare(ctx, "Receipt to call", []string{redrive, river}, b.trickle)
	if err == nil {
		b.judge("Receipt to handler call when idle, median ms", got[redrive].p50, river, got[river].p50, atMost(1))
	}
	return err
}

// trickle sends single events, with uneven pauses so that they keep step with no poll.
func (b *bench) trickle(ctx context.Context, contender string) (got result, err error) {
	const warmUp = 20
	events := warmUp + b.scaled(100)
	called := make(chan time.Time, events)
	app, err := load.StartApp(ctx, func([]byte) { called <- time.Now() })
	if err != nil {
		return got, err
	}
	defer app.Close()
	db, err := b.newDatabase(ctx, "run", empty)
	if err != nil {
		return got, err
	}
	defer db.Close()
	inbox, err := b.start(ctx, contender, db, role{receive: true, url: app.URL()})
	if err != nil {
		return got, err
	}
	defer inbox.Stop()
	conn, err := load.Dial(ctx, inbox.hooks)
	if err != nil {
		return got, err
	}
	defer conn.Close()

	var waits []time.Duration
	requests := load.NewEvents(manyObjects).Signed()
	for n := range events {
		time.Sleep(10*time.Millisecond + rand.N(20*time.Millisecond))
		request, sent := requests(n), time.Now()
		if err := conn.Send(request); err != nil {
			return got, err
		}
		select {
		case at := <-called:
			waits = append(waits, at.Sub(sent))
		case <-ctx.Done():
			return got, fmt.Errorf("event %d: %w", n, context.Cause(ctx))
		}
	}
	got.setWaits(waits[warmUp:])
	got.peakMB = inbox.PeakMB()
	if err := inbox.Await(ctx, pollEvery, func() (bool, error) { return inbox.finished(ctx) }); err != nil {
		return got, err
	}
	return got, inbox.expectDone(ctx, events)
}
