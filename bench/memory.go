package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"time"

	"redrive/bench/internal/load"
	"redrive/bench/internal/report"
)

func (b *bench) memory(ctx context.Context) error {
	if !b.includes(redrive) {
		return nil
	}
	// Just under the default limit of 25 MB.
	size := min(b.scaled(24_990_000), 24_990_000)
	noise := make([]byte, size*3/4)
	_, _ = rand.Read(noise)
	table := b.section("Large bodies", "64 senders of one body each, stored and then delivered. A sender that gets 503 tries again.",
		"Body", "Seconds", "Answers of 503", "Peak MB")
	for i, filler := range [][]byte{bytes.Repeat([]byte("a"), size), base64.StdEncoding.AppendEncode(nil, noise)} {
		body := fmt.Sprintf("%s MB %s", report.Number(float64(size)/1e6), []string{"compressible", "random"}[i])
		if err := b.sendLarge(ctx, table, body, filler); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) sendLarge(ctx context.Context, table *report.Table, body string, filler []byte) error {
	ctx, cancel := context.WithTimeoutCause(ctx, runTimeout, errStuck)
	defer cancel()
	inbox, stop, err := b.startWithApp(ctx, "hooks,worker")
	if err != nil {
		return err
	}
	defer stop()
	// The senders share the filler, and sign once however often they try.
	sign := func() load.Requests {
		signed := map[int]net.Buffers{}
		return func(n int) net.Buffers {
			if signed[n] == nil {
				opening, closing := fmt.Appendf(nil, `{"id":"evt_%d","type":"charge.succeeded","livemode":true,"note":"`, n), []byte(`"}`)
				timestamp, mac := fmt.Append(nil, time.Now().Unix()), hmac.New(sha256.New, []byte(load.Secret))
				for _, part := range [][]byte{timestamp, []byte("."), opening, filler, closing} {
					mac.Write(part)
				}
				signed[n] = net.Buffers{load.AppendHead(nil, timestamp, mac.Sum(nil), len(opening)+len(filler)+len(closing)), opening, filler, closing}
			}
			return append(net.Buffers{}, signed[n]...)
		}
	}
	started, provider := time.Now(), &load.Provider{Address: inbox.hooks, Connections: connections, Requests: sign}
	if _, err := provider.SendCount(ctx, connections); err != nil {
		return err
	}
	if err := inbox.Await(ctx, 100*time.Millisecond, func() (bool, error) { return inbox.finished(ctx) }); err != nil {
		return err
	}
	table.Add(body, report.Number(time.Since(started).Seconds()), report.Count(provider.Shed()), report.Number(inbox.PeakMB()))
	b.judgeMemory("Peak memory with 64 senders of "+body, inbox.PeakMB(), 512)
	return inbox.expectDone(ctx, connections)
}

// startWithApp runs Redrive on an empty database, in front of an application of its own.
func (b *bench) startWithApp(ctx context.Context, parts string) (inbox *running, stop func(), err error) {
	app, err := load.StartApp(ctx, func([]byte) {})
	if err != nil {
		return nil, nil, err
	}
	db, err := b.newDatabase(ctx, "run", empty)
	if err == nil {
		inbox, err = b.startRedrive(ctx, db, billingSource+role{url: app.URL()}.route("independent"), parts)
	}
	if err != nil {
		app.Close()
		return nil, nil, err
	}
	return inbox, func() { inbox.Stop(); db.Close(); app.Close() }, nil
}
