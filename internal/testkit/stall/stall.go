// Package stall is a loopback proxy whose connections fall silent without closing, as they do
// behind a hung proxy or a partition.
package stall

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"redrive/internal/testkit/assert"
)

// Proxy forwards to one server until it is told to stall. A stalled connection never recovers,
// and neither end learns that the other has closed it.
type Proxy struct {
	listener net.Listener
	marker   atomic.Pointer[[]byte]
	marked   chan struct{}

	mu    sync.Mutex
	links []*link
}

type link struct {
	client, server net.Conn
	stalled        atomic.Bool
}

// New returns a proxy that is closed after the test.
func New(t testing.TB, network, address string) *Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	p := &Proxy{listener: listener, marked: make(chan struct{})}
	t.Cleanup(p.Close)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := new(net.Dialer).DialContext(t.Context(), network, address); err == nil {
				p.join(&link{client: client, server: server})
			} else {
				_ = client.Close()
			}
		}
	}()
	return p
}

// Database returns a proxy for a PostgreSQL server, and the URL that leads through it.
func Database(t testing.TB, databaseURL string) (*Proxy, string) {
	t.Helper()
	config, err := pgconn.ParseConfig(databaseURL)
	assert.NoError(t, err)
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	p := New(t, network, address)
	through := url.URL{
		Scheme: "postgres", User: url.UserPassword(config.User, config.Password), Host: p.Address(), Path: config.Database,
		RawQuery: "sslmode=disable", // markers are looked for in plain text
	}
	return p, through.String()
}

// Address is where the proxy listens.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Stall silences the connections that are open. Later ones work.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.stalled.Store(true)
	}
}

// StallAt silences the first connection whose client writes marker, once the server has been sent
// everything up to the marker's end. The channel closes then. It can be used once.
func (p *Proxy) StallAt(marker string) <-chan struct{} {
	p.marker.Store(new([]byte(marker)))
	return p.marked
}

// Close ends every connection, which spares a pool its wait for the stalled ones.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.close()
	}
}

func (p *Proxy) join(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = append(p.links, l)
	go p.forward(l, l.client, l.server)
	go p.forward(l, l.server, l.client)
}

func (p *Proxy) forward(l *link, from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if l.stalled.Load() {
			return
		}
		if marker := p.marker.Load(); marker != nil && from == l.client {
			if at := bytes.Index(buffer[:n], *marker); at >= 0 && p.marker.CompareAndSwap(marker, nil) {
				l.stalled.Store(true)
				_, _ = to.Write(buffer[:at+len(*marker)])
				close(p.marked)
				return
			}
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			l.close()
			return
		}
	}
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}
