package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/servertest"
	"redrive/internal/testkit/stall"
)

func TestAStalledHTTP2ConnectionIsReplaced(t *testing.T) {
	provider := httptest.NewUnstartedServer(http.NotFoundHandler())
	provider.EnableHTTP2 = true
	provider.StartTLS()
	t.Cleanup(provider.Close)
	proxy := stall.New(t, "tcp", provider.Listener.Addr().String())

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = provider.Client().Transport.(*http.Transport).TLSClientConfig
	pingWhenSilent(transport, 500*time.Millisecond)
	caller := http.Client{Transport: transport, Timeout: time.Second}
	answered := func() bool {
		response, err := caller.Get("https://" + proxy.Address())
		if err != nil {
			return false
		}
		defer response.Body.Close()
		assert.Equal(t, "protocol", response.Proto, "HTTP/2.0")
		return true
	}
	servertest.Until(t, "the provider answers", answered)
	proxy.Stall()
	servertest.Until(t, "the provider answers again", answered)
}
