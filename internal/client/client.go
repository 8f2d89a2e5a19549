// Package client calls a running Redrive's JSON API with a token.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"redrive/internal/fault"
)

const (
	apiRoot = "/api/v1"
	// How long the server may be silent, before an answer or within one. It bounds its own reads
	// well below the first; verifying the trail, or searching it for an export, can need the second.
	readPatience = time.Minute
	workPatience = 10 * time.Minute
	maxErrorBody = 64 << 10
)

// Client is the API of one installation, used with one token.
type Client struct {
	root  string
	token string
	http  *http.Client

	readPatience, workPatience time.Duration
}

// New takes the console's URL, with any path prefix.
func New(consoleURL, token string) (*Client, error) {
	consoleURL = strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(consoleURL), "/"), apiRoot)
	parsed, err := url.Parse(consoleURL)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("set REDRIVE_URL or --url to the console's address, such as https://ops.example.com/redrive")
	}
	if token = strings.TrimSpace(token); token == "" {
		return nil, errors.New(`set REDRIVE_TOKEN or --token to an API token; "redrive token create" makes one`)
	}
	return &Client{root: consoleURL + apiRoot, token: token, readPatience: readPatience, workPatience: workPatience, http: &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(),
		// Following a redirect would turn a POST into a GET of somebody's sign-in page, and call that success.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Request is one call. It is a POST when it has a body.
type Request struct {
	Path  string // below /api/v1, escaped
	Query url.Values
	Body  any
}

// Open makes a call and returns the answer's body. The API's refusals come back as *fault.Error.
func (c *Client) Open(ctx context.Context, call Request) (io.ReadCloser, error) {
	return c.open(ctx, call, c.workPatience)
}

func (c *Client) open(ctx context.Context, call Request, patience time.Duration) (io.ReadCloser, error) {
	method, target, body := http.MethodGet, c.root+call.Path, []byte(nil)
	if len(call.Query) > 0 {
		target += "?" + call.Query.Encode()
	}
	if call.Body != nil {
		var err error
		if body, err = json.Marshal(call.Body); err != nil {
			return nil, err
		}
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	reply, err := c.doWatched(request, patience)
	if failure, ok := errors.AsType[*url.Error](err); ok && ctx.Err() == nil {
		return nil, fault.New(fault.Unavailable, "No answer from %s: %v", request.URL.Host, failure.Err)
	}
	if err != nil {
		return nil, err
	}
	if reply.StatusCode/100 == 2 {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	return nil, refusal(reply)
}

func refusal(reply *http.Response) error {
	var answer struct {
		Error fault.Error `json:"error"`
	}
	if json.NewDecoder(io.LimitReader(reply.Body, maxErrorBody)).Decode(&answer) == nil && answer.Error.Message != "" {
		return &answer.Error
	}
	if reply.StatusCode >= http.StatusInternalServerError {
		return fault.New(fault.Unavailable, "%s answered %s.", reply.Request.URL.Host, reply.Status)
	}
	return fmt.Errorf("%s answered %s, and not as Redrive's API does: check the console's URL and its path prefix", reply.Request.URL.Redacted(), reply.Status)
}

// Answer is a decoded answer together with its JSON, which may hold more than T does.
type Answer[T any] struct {
	Value T
	JSON  json.RawMessage
}

// Call makes a call whose answer is JSON.
func (c *Client) Call[T any](ctx context.Context, call Request) (Answer[T], error) {
	var answer Answer[T]
	patience := c.workPatience
	if call.Body == nil {
		patience = c.readPatience
	}
	body, err := c.open(ctx, call, patience)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("read the answer to %s: %w", call.Path, err)
	}
	return answer, nil
}

// UnmarshalJSON fills in both forms.
func (a *Answer[T]) UnmarshalJSON(text []byte) error {
	a.JSON = bytes.Clone(text)
	return json.Unmarshal(text, &a.Value)
}

// MarshalJSON gives the answer as it came.
func (a Answer[T]) MarshalJSON() ([]byte, error) { return a.JSON, nil }
