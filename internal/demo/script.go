package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
)

const (
	maxFailures       = 1_000_000
	firstSaleCustomer = 100_000
	saleStep          = 1000 // events between notes of progress
	saleSenders       = 32
	eventsPerOrder    = 4

	// deployPatience ends the bad deploy when failures stop coming, as after a pause or a restart.
	deployPatience = 20 * time.Second
	trickleGap     = 3 * time.Second
)

// script is the row of provider.script.
type script struct {
	beganAt                       time.Time
	storySent, saleSize, saleSent int
}

func loadScript(ctx context.Context, db *pgxpool.Pool) (s script, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = db.QueryRow(ctx, `select began_at, story_sent, sale_size, sale_sent from provider.script`).
		Scan(&s.beganAt, &s.storySent, &s.saleSize, &s.saleSent)
	return s, err
}

func (d *Demo) saveScript(ctx context.Context) error {
	return exec(ctx, d.db, `update provider.script set story_sent = $1, sale_sent = $2`, d.script.storySent, d.script.saleSent)
}

func exec(ctx context.Context, db *pgxpool.Pool, sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	_, err := db.Exec(ctx, sql, args...)
	return err
}

// play returns only with an error, which is ctx's in the end.
func (d *Demo) play(ctx context.Context) error {
	if err := d.tellStory(ctx); err != nil {
		return err
	}
	if d.shop.broken.Load() {
		if err := d.holdSale(ctx); err != nil {
			return err
		}
		if err := d.rollBack(ctx); err != nil {
			return err
		}
	}
	return d.trickle(ctx)
}

func (d *Demo) tellStory(ctx context.Context) error {
	for _, s := range story(time.Now())[d.script.storySent:] {
		if err := d.provider.publish(ctx, s); err != nil {
			return err
		}
		d.script.storySent++
		if err := d.saveScript(ctx); err != nil {
			return err
		}
	}
	return nil
}

// holdSale sends the events that the bad deploy fails.
func (d *Demo) holdSale(ctx context.Context) error {
	for d.script.saleSent < d.script.saleSize {
		end := min(d.script.saleSent+saleStep, d.script.saleSize)
		senders, sending := errgroup.WithContext(ctx)
		senders.SetLimit(saleSenders)
		for i := d.script.saleSent; i < end; i++ {
			c := customer{number: firstSaleCustomer + i, inSale: true}
			e := c.registers(time.Now())
			if i%eventsPerOrder == 0 {
				e = c.buys(time.Now())
			}
			senders.Go(func() error { return d.provider.send(sending, store, step{event: e}) })
		}
		if err := senders.Wait(); err != nil {
			return err
		}
		d.script.saleSent = end
		if err := d.saveScript(ctx); err != nil {
			return err
		}
		d.report(false)
	}
	return nil
}

// rollBack mends the shop once the sale's events have used up their attempts.
func (d *Demo) rollBack(ctx context.Context) error {
	seen, since := int64(0), time.Now()
	for seen < int64(d.script.saleSize) && time.Since(since) < deployPatience {
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		if now := d.shop.lastRefusals.Load(); now != seen {
			seen, since = now, time.Now()
		}
	}
	if err := d.shop.rollBack(ctx); err != nil {
		return fmt.Errorf("roll the deploy back: %w", err)
	}
	d.report(true)
	return nil
}

func (d *Demo) report(rolledBack bool) {
	if d.options.Report != nil {
		d.options.Report(Progress{Sent: d.script.saleSent, Total: d.script.saleSize, RolledBack: rolledBack})
	}
}

// trickle is ordinary business, which succeeds.
func (d *Demo) trickle(ctx context.Context) error {
	for {
		now := time.Now()
		c := customer{number: int(now.Unix())} // new after a restart too
		var events []event
		switch rand.IntN(4) {
		case 0:
			events = c.joins(now, monthlyPrice)
		case 1:
			events = []event{c.buys(now)}
		}
		for _, e := range events {
			if err := d.provider.publish(ctx, step{event: e}); err != nil {
				return err
			}
		}
		if events == nil {
			for _, e := range []event{c.registers(now), c.buys(now)} {
				if err := d.provider.send(ctx, store, step{event: e}); err != nil {
					return err
				}
			}
		}
		if err := sleep(ctx, time.Second+rand.N(trickleGap)); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
