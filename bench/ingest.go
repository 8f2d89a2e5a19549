package main

import (
	"context"
	"errors"
	"log"
	"time"

	"redrive/bench/internal/load"
)

// Most events of a busy account are about an object of their own.
const manyObjects = 1_000_000

func (b *bench) ingest(ctx context.Context) error {
	got, err := b.compareReceivers(ctx, "Ingest", connections, 4*time.Second)
	if err != nil {
		return err
	}
	peer := fasterPeer(got)
	b.judge("Acknowledgements a second, 64 connections", got[redrive].rate, peer, got[peer].rate, atLeast(2))
	b.judge("Their p99, ms", got[redrive].p99, peer, got[peer].p99, atMost(1))
	return nil
}

func (b *bench) ingestWithSlowCommit(ctx context.Context) error {
	got, err := b.compareReceivers(ctx, "Ingest, 1 ms commit", connections, 3*time.Second, "commit_delay = 1000", "commit_siblings = 0")
	if err != nil {
		return err
	}
	peer := fasterPeer(got)
	b.judge("Acknowledgements a second with a 1 ms commit", got[redrive].rate, peer, got[peer].rate, atLeast(1.5))
	return nil
}

func (b *bench) ingestSingly(ctx context.Context) error {
	got, err := b.compareReceivers(ctx, "One connection", 1, 1500*time.Millisecond)
	if err != nil {
		return err
	}
	peer := handWritten
	if p50 := got[river].p50; p50 > 0 && (got[peer].p50 == 0 || p50 < got[peer].p50) {
		peer = river
	}
	b.judge("One connection, median ms", got[redrive].p50, peer, got[peer].p50, atMost(1.25))
	return nil
}

// ingestRepeats has no target. The peers forget a repeat, where Redrive compares it with the original and commits a count.
func (b *bench) ingestRepeats(ctx context.Context) error {
	_, err := b.compare(ctx, "Repeats", []string{redrive, handWritten, river}, func(ctx context.Context, contender string) (result, error) {
		receiver, stop, err := b.startReceiver(ctx, contender)
		if err != nil {
			return result{}, err
		}
		defer stop()
		events, count := load.NewEvents(manyObjects), b.scaled(15_000)
		first := &load.Provider{Address: receiver.hooks, Connections: connections, Requests: events.Signed}
		if _, err := first.SendCount(ctx, count); err != nil {
			return result{}, err
		}
		again := &load.Provider{Address: receiver.hooks, Connections: connections, Requests: events.Signed}
		return b.measureReceiving(ctx, receiver, again, func() ([]time.Duration, error) { return again.SendCount(ctx, count) })
	})
	return err
}

func fasterPeer(got map[string]result) string {
	if got[river].rate > got[handWritten].rate {
		return river
	}
	return handWritten
}

func (b *bench) compareReceivers(ctx context.Context, work string, connections int, length time.Duration, settings ...string) (map[string]result, error) {
	return b.compare(ctx, work, []string{redrive, handWritten, river}, func(ctx context.Context, contender string) (result, error) {
		receiver, stop, err := b.startReceiver(ctx, contender, settings...)
		if err != nil {
			return result{}, err
		}
		defer stop()

		provider := &load.Provider{Address: receiver.hooks, Connections: connections, Requests: load.NewEvents(manyObjects).Signed}
		// The warm-up fills the pools and prepares the statements.
		if _, err := provider.SendCount(ctx, 500+10*connections); err != nil {
			return result{}, err
		}
		return b.measureReceiving(ctx, receiver, provider, func() ([]time.Duration, error) { return provider.SendFor(ctx, b.scaledTime(length)) })
	})
}

// startReceiver runs a contender without a worker, on an empty database with the given settings.
func (b *bench) startReceiver(ctx context.Context, contender string, settings ...string) (receiver *running, stop func(), err error) {
	db, err := b.newDatabase(ctx, "run", empty)
	if err != nil {
		return nil, nil, err
	}
	for _, setting := range settings {
		err = errors.Join(err, db.Run(ctx, "alter database run set "+setting))
	}
	if err == nil {
		receiver, err = b.start(ctx, contender, db, role{receive: true})
	}
	if err != nil {
		db.Close()
		return nil, nil, err
	}
	return receiver, func() { receiver.Stop(); db.Close() }, nil
}

// measureReceiving times send, and checks that the receiver has stored all that it ever acknowledged to provider.
func (b *bench) measureReceiving(ctx context.Context, receiver *running, provider *load.Provider, send func() ([]time.Duration, error)) (result, error) {
	var waits []time.Duration
	got, err := b.measure(ctx, receiver, func() (_ int, err error) {
		waits, err = send()
		return len(waits), err
	})
	if err != nil {
		return got, err
	}
	if provider.Shed() > 0 {
		log.Printf("%s answered 503 %d times, and was sent those again", receiver.name, provider.Shed())
	}
	got.setWaits(waits)
	return got, receiver.expectStored(ctx, provider.Acknowledged())
}
