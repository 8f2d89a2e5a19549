package handler

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"redrive/internal/config"
	"redrive/internal/provider"
)

const (
	maxResponseBytes = 64 << 10
	maxBodyWait      = 2 * time.Second
	// Shorter than any common server's keep-alive: a request sent just as the
	// server closes its end would be an unknown outcome for no good reason.
	idleConnectionLife = time.Second
)

var resendTriggers = map[string]string{"Idempotency-Key": "idempotency-key", "X-Idempotency-Key": "x-idempotency-key"}

// Endpoint is a route's HTTP handler. It has its own connections, so that a slow route delays no other.
type Endpoint struct {
	route     *config.Route
	url       *url.URL
	transport *http.Transport
}

// Call is one request to an endpoint.
type Call struct {
	Message        provider.Message // unsigned
	IdempotencyKey string
	Trigger        string
	Attempt        int
}

// NewEndpoint prepares the handler of a route that has a URL.
func NewEndpoint(route *config.Route) (*Endpoint, error) {
	target, err := url.Parse(route.URL)
	if err != nil {
		return nil, fmt.Errorf("route %s has no valid url", route.Name)
	}
	// Go's HTTP/2 client resends after some stream errors.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &Endpoint{route: route, url: target, transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: route.Timeout}).DialContext,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(1)},
		TLSHandshakeTimeout:    route.Timeout,
		Protocols:              &protocols,
		MaxIdleConnsPerHost:    route.Concurrency,
		IdleConnTimeout:        idleConnectionLife,
		MaxResponseHeaderBytes: maxResponseBytes,
		WriteBufferSize:        8 << 10,
		DisableCompression:     true,
	}}, nil
}

// Close drops the idle connections.
func (e *Endpoint) Close() { e.transport.CloseIdleConnections() }

// Post signs the message afresh and sends it once. It follows no redirect.
func (e *Endpoint) Post(ctx context.Context, call Call) Outcome {
	ctx, cancel := context.WithTimeout(ctx, e.route.Timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := e.request(call)
	if err != nil {
		return Outcome{Verdict: Failed, Cause: "The request could not be signed", Output: []byte(err.Error())}
	}
	response, err := e.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return e.unanswered(err, connected.Load())
	}
	defer response.Body.Close()

	// The status decides. The body is only read to be shown, or to keep the connection.
	var body []byte
	if response.ContentLength != 0 {
		defer time.AfterFunc(maxBodyWait, cancel).Stop()
		body, _ = io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	}
	return answered(response, body)
}

func (e *Endpoint) request(call Call) (*http.Request, error) {
	m, target := call.Message, *e.url
	if e.route.Secret != "" {
		var err error
		if m, err = e.route.Source.Sender.Sign(m, e.route.Secret, e.route.URL, time.Now()); err != nil {
			return nil, err
		}
		if m.Query != "" {
			target.RawQuery = m.Query
		}
	}
	header := make(http.Header, len(m.Header)+len(e.route.Headers)+4)
	header["User-Agent"] = []string{"Redrive"}
	maps.Copy(header, m.Header)
	maps.Copy(header, e.route.Headers)
	header["Idempotency-Key"] = []string{call.IdempotencyKey}
	// Under their canonical spelling, these make Go's transport resend a POST
	// when a reused connection drops. Names are case-blind on the wire.
	for canonical, harmless := range resendTriggers {
		if values, ok := header[canonical]; ok {
			header[harmless] = values
			delete(header, canonical)
		}
	}
	header["Redrive-Trigger"] = []string{call.Trigger}
	header["Redrive-Attempt"] = []string{strconv.Itoa(call.Attempt)}

	request := &http.Request{
		Method: http.MethodPost, URL: &target, Header: header, Host: header.Get("Host"), ContentLength: int64(len(m.Body)),
		// With this the transport may use another connection, but only if it wrote nothing to the first.
		GetBody: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(m.Body)), nil },
	}
	if len(m.Body) > 0 {
		request.Body, _ = request.GetBody()
	}
	if user := target.User; user != nil && header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request, nil
}

func answered(response *http.Response, body []byte) Outcome {
	status := response.StatusCode
	if status/100 == 2 {
		return Outcome{Verdict: Applied, Cause: "Accepted by the application (HTTP " + strconv.Itoa(status) + ")"}
	}
	o := Outcome{
		Verdict: Unknown, Cause: strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))),
		Label: response.Header.Get("Redrive-Error"), Output: body,
		RetryAfter: provider.RetryAfter(response.Header.Get("Retry-After"), time.Now()),
	}
	if status/100 == 3 || status/100 == 4 || status == http.StatusServiceUnavailable {
		o.Verdict = Failed
	}
	if status/100 == 3 {
		o.Cause += " (redirects are not followed; check the route's url, and that it needs no sign-in)"
	}
	return o
}

func (e *Endpoint) unanswered(err error, connected bool) Outcome {
	o := Outcome{Verdict: Failed, Cause: "No connection to the application", Output: []byte(err.Error())}
	netErr, isNet := errors.AsType[net.Error](err)
	timedOut := isNet && netErr.Timeout()
	_, badName := errors.AsType[*net.DNSError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case connected && timedOut:
		o.Verdict, o.Cause = Unknown, "No answer within "+config.FormatDuration(e.route.Timeout)
	case connected:
		// Whether it reads as a reset or an end of file is chance, and would split one cause in two.
		o.Verdict, o.Cause, o.Output = Unknown, "The connection was lost before a valid answer came", nil
	case badName:
		o.Cause += " (its name does not resolve)"
	case badCertificate:
		o.Cause += " (its certificate is not trusted)"
	case timedOut:
		o.Cause += " (timed out)"
	case errors.Is(err, syscall.ECONNREFUSED):
		o.Cause += " (refused)"
	}
	return o
}
