package load

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// ErrShed is an answer of 503, after which a provider would try again.
var ErrShed = errors.New("answered 503")

// Requests makes the bytes of request n for one connection, and may reuse them for the next.
type Requests func(n int) net.Buffers

// Signed returns Requests for the series, signed as Stripe signs.
func (e *Events) Signed() Requests {
	mac := hmac.New(sha256.New, []byte(Secret))
	var signed, request, sum []byte
	parts := make(net.Buffers, 1)
	return func(n int) net.Buffers {
		signed = append(strconv.AppendInt(signed[:0], time.Now().Unix(), 10), '.')
		stamp := len(signed)
		signed = e.Append(signed, n)
		mac.Reset()
		mac.Write(signed)
		sum = mac.Sum(sum[:0])
		request = append(AppendHead(request[:0], signed[:stamp-1], sum, len(signed)-stamp), signed[stamp:]...)
		parts[0] = request
		return parts
	}
}

// AppendHead adds the request line and headers of a Stripe webhook to dst.
func AppendHead(dst, timestamp, signature []byte, length int) []byte {
	dst = append(dst, "POST "+HookPath+" HTTP/1.1\r\nHost: hooks.example.com\r\nUser-Agent: Stripe/1.0\r\n"+
		"Content-Type: application/json; charset=utf-8\r\nStripe-Signature: t="...)
	dst = hex.AppendEncode(append(append(dst, timestamp...), ",v1="...), signature)
	dst = strconv.AppendInt(append(dst, "\r\nContent-Length: "...), int64(length), 10)
	return append(dst, "\r\n\r\n"...)
}

// Conn is a keep-alive connection to a receiver.
type Conn struct {
	conn    net.Conn
	answers *wire
	unwatch func() bool
}

// Dial connects. The connection closes when ctx ends.
func Dial(ctx context.Context, address string) (*Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &Conn{conn: conn, answers: newWire(conn), unwatch: context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

// Close hangs up.
func (c *Conn) Close() {
	c.unwatch()
	_ = c.conn.Close()
}

// Send fails unless the answer is 200.
func (c *Conn) Send(request net.Buffers) error {
	// A receiver that refuses early hangs up on the rest of the request, and its answer says more.
	_, writeErr := request.WriteTo(c.conn)
	switch err := c.answers.read(); {
	case err != nil:
		return errors.Join(writeErr, err)
	case bytes.HasPrefix(c.answers.first, []byte("HTTP/1.1 200")):
		return nil
	case bytes.HasPrefix(c.answers.first, []byte("HTTP/1.1 503")):
		return ErrShed
	}
	return fmt.Errorf("answered %s: %s", bytes.TrimSpace(c.answers.first), bytes.TrimSpace(c.answers.body))
}

// Provider sends numbered requests over several connections, each waiting for its answer.
// A request that is shed is sent again, and its wait counts from the first try.
type Provider struct {
	Address     string
	Connections int
	Requests    func() Requests // called once for each connection
	Rate        float64         // requests a second; 0 for as many as are taken

	next, acknowledged, shed atomic.Int64
}

// Acknowledged counts the answers of 200 in all runs so far.
func (p *Provider) Acknowledged() int { return int(p.acknowledged.Load()) }

// Shed counts the answers of 503.
func (p *Provider) Shed() int { return int(p.shed.Load()) }

// SendFor sends until the time is up, and returns how long each request waited.
func (p *Provider) SendFor(ctx context.Context, d time.Duration) ([]time.Duration, error) {
	end := time.Now().Add(d)
	return p.run(ctx, func() bool { return time.Now().Before(end) })
}

// SendCount sends count more requests.
func (p *Provider) SendCount(ctx context.Context, count int) ([]time.Duration, error) {
	var taken atomic.Int64
	return p.run(ctx, func() bool { return taken.Add(1) <= int64(count) })
}

func (p *Provider) run(ctx context.Context, more func() bool) ([]time.Duration, error) {
	group, ctx := errgroup.WithContext(ctx)
	waits := make([][]time.Duration, p.Connections)
	began, first := time.Now(), p.next.Load()
	for i := range p.Connections {
		group.Go(func() error {
			conn, err := Dial(ctx, p.Address)
			if err != nil {
				return err
			}
			defer func() { conn.Close() }()
			for requests := p.Requests(); more(); {
				n := p.next.Add(1) - 1
				if p.Rate > 0 {
					time.Sleep(time.Until(began.Add(time.Duration(float64(n-first) / p.Rate * float64(time.Second)))))
				}
				request := requests(int(n))
				started := time.Now()
				for err = conn.Send(request); errors.Is(err, ErrShed); err = conn.Send(requests(int(n))) {
					p.shed.Add(1)
					time.Sleep(100 * time.Millisecond)
					again, err := Dial(ctx, p.Address)
					if err != nil {
						return err
					}
					conn.Close()
					conn = again
				}
				if err != nil {
					return fmt.Errorf("request %d: %w", n, err)
				}
				waits[i] = append(waits[i], time.Since(started))
				p.acknowledged.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(waits...), err
}
