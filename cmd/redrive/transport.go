package main

import (
	"net/http"
	"time"
)

// pingWhenSilent makes a transport drop an HTTP/2 connection that has stalled. A request's timeout
// ends only its own stream, so every later request would be sent down the same dead connection.
func pingWhenSilent(transport *http.Transport, patience time.Duration) {
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: patience, PingTimeout: patience}
}
