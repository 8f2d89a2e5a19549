package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	apiTimeout   = 20 * time.Second
	maxAnswer    = 32 << 20 // above GitHub's 25 MB payloads
	maxRedirects = 3
)

// apiSpec is what differs between providers' APIs before any request is made.
type apiSpec struct {
	url    string // the default; "" if the source must give one
	rate   float64
	header func(key string) http.Header
	// refine, if set, corrects the class that the status alone would give.
	refine func(*APIError, answer)
}

// apiClient reads from one API, and sends its credentials nowhere else.
type apiClient struct {
	base   *url.URL
	header http.Header
	rate   float64
	refine func(*APIError, answer)
	http   *http.Client
}

// newAPIClient returns nil if the source has no API key.
func newAPIClient(spec apiSpec, s Settings) (*apiClient, error) {
	key, address := strings.TrimSpace(s.APIKey), cmp.Or(strings.TrimSpace(s.APIURL), spec.url)
	if address == "" && key == "" {
		return nil, nil
	}
	if address == "" {
		return nil, &SettingError{"api_url", "must be set, because api_key is and this provider has no single API host"}
	}
	base, err := parseAPIURL(address)
	if err != nil || key == "" {
		return nil, err
	}
	if strings.ContainsFunc(key, unicode.IsControl) {
		return nil, &SettingError{"api_key", "holds a line break or another control character"}
	}
	c := &apiClient{base: base, header: spec.header(key), rate: cmp.Or(s.APIRate, spec.rate), refine: spec.refine}
	c.http = &http.Client{Timeout: apiTimeout, CheckRedirect: c.checkRedirect}
	return c, nil
}

func bearer(key string) http.Header { return http.Header{"Authorization": {"Bearer " + key}} }

func parseAPIURL(address string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || base.Hostname() == "" || base.Scheme != "https" && base.Scheme != "http" {
		return nil, &SettingError{"api_url", `must be a URL such as "https://api.example.com"`}
	}
	if base.User != nil || strings.ContainsAny(address, "?#") {
		return nil, &SettingError{"api_url", "must have no credentials, query or fragment"}
	}
	loopback := strings.EqualFold(base.Hostname(), "localhost") || net.ParseIP(base.Hostname()).IsLoopback()
	if base.Scheme == "http" && !loopback {
		return nil, &SettingError{"api_url", "must use https, except on loopback: it carries the API key"}
	}
	return base, nil
}

// checkRedirect follows redirects within the API only, as GitHub sends for a renamed repository.
func (c *apiClient) checkRedirect(next *http.Request, via []*http.Request) error {
	to := next.URL
	within := to.Scheme == c.base.Scheme && to.Host == c.base.Host && strings.HasPrefix(to.Path, c.base.Path+"/") &&
		!slices.Contains(strings.Split(to.Path, "/"), "..")
	if !within || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

func (c *apiClient) Rate() float64 { return c.rate }

// apiRequest is a GET below the API's URL.
type apiRequest struct {
	path   string // escaped, with its leading slash
	query  url.Values
	header http.Header
}

func (r apiRequest) uri() string {
	if len(r.query) == 0 {
		return r.path
	}
	return r.path + "?" + r.query.Encode()
}

type answer struct {
	header http.Header
	body   []byte
}

// json reads the body in place.
func (a answer) json() gjson.Result { return view(a.body) }

// get returns a 200 with valid JSON, or else an error beside whatever was answered.
func (c *apiClient) get(ctx context.Context, r apiRequest) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base.String()+r.uri(), nil)
	if err != nil {
		return answer{}, invalid("the request's path is not valid")
	}
	req.Header = http.Header{"Accept": {jsonType}, "User-Agent": {"Redrive"}}
	maps.Copy(req.Header, c.header)
	maps.Copy(req.Header, r.header)
	resp, err := c.http.Do(req)
	if err != nil {
		return answer{}, unanswered(ctx, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	if err != nil {
		return answer{}, unanswered(ctx, err)
	}
	a := answer{resp.Header, body}
	switch {
	case resp.StatusCode != http.StatusOK:
		return a, c.refusal(resp.StatusCode, a)
	case len(body) > maxAnswer:
		return a, invalid(fmt.Sprintf("its answer is larger than %d MiB", maxAnswer>>20))
	case checkJSON(body) != nil:
		return a, invalid("its answer is not readable JSON; check api_url")
	}
	return a, nil
}

// getPaced is get after the listing's turn in the rate budget.
func (c *apiClient) getPaced(ctx context.Context, list ListRequest, r apiRequest) (answer, error) {
	if list.Wait != nil {
		if err := list.Wait(ctx); err != nil {
			return answer{}, err
		}
	}
	return c.get(ctx, r)
}

func invalid(detail string) *APIError { return &APIError{Class: Invalid, Detail: detail} }

var errNotAList = invalid("its answer is not the expected list; check api_url")

// unanswered leaves out the transport's own words, which quote the URL.
func unanswered(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		return &APIError{Class: Down, Detail: "it did not answer in time"}
	}
	return &APIError{Class: Down, Detail: "the connection failed"}
}

func (c *apiClient) refusal(status int, a answer) *APIError {
	e := &APIError{Class: Invalid, Status: status, RetryAfter: RetryAfter(a.header.Get("Retry-After"), time.Now())}
	switch {
	case status == http.StatusTooManyRequests:
		e.Class = Throttled
	case status >= 500 || status == http.StatusRequestTimeout:
		e.Class = Down
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		e.Class = Forbidden
	case status == http.StatusNotFound || status == http.StatusGone:
		e.Class = NotFound
	case status >= 300 && status < 400:
		e.Detail = "it redirected in a loop or away from api_url, where the key is not sent"
	}
	if c.refine != nil {
		c.refine(e, a)
	}
	return e
}
