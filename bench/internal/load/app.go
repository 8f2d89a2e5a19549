package load

import (
	"context"
	"net"
	"sync/atomic"
)

// App is an application that accepts every request at once.
type App struct {
	listener net.Listener
	calls    atomic.Int64
	observe  func(body []byte)
}

// StartApp listens on loopback. It calls observe, from many goroutines, before each answer.
func StartApp(ctx context.Context, observe func(body []byte)) (*App, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	app := &App{listener: listener, observe: observe}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go app.serve(conn)
		}
	}()
	return app, nil
}

func (a *App) serve(conn net.Conn) {
	defer conn.Close()
	accepted := []byte("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
	for requests := newWire(conn); requests.read() == nil; {
		a.observe(requests.body)
		a.calls.Add(1)
		if _, err := conn.Write(accepted); err != nil {
			return
		}
	}
}

// URL is where to post.
func (a *App) URL() string { return "http://" + a.listener.Addr().String() + "/webhook" }

// Calls counts the requests so far.
func (a *App) Calls() int { return int(a.calls.Load()) }

// Close stops listening. Connections end when their contender does.
func (a *App) Close() { _ = a.listener.Close() }
