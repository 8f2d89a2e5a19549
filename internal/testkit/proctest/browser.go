package proctest

import (
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"github.com/PuerkitoBio/goquery"

	"redrive/internal/testkit/assert"
)

// Browser keeps cookies, follows redirects and submits forms. It runs no scripts.
type Browser struct {
	*http.Client
	t testing.TB
}

// NewBrowser has no cookies yet. A nil transport is the default one.
func NewBrowser(t testing.TB, transport http.RoundTripper) *Browser {
	jar, err := cookiejar.New(nil)
	assert.NoError(t, err)
	return &Browser{Client: &http.Client{Jar: jar, Transport: transport, Timeout: patience}, t: t}
}

// Page is where a request ended.
type Page struct {
	*goquery.Document
	URL    *url.URL
	Status int
	Header http.Header
	Body   string

	browser *Browser
}

// Open goes to an address.
func (b *Browser) Open(address string) Page {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), http.MethodGet, address, nil)
	assert.NoError(b.t, err)
	return b.load(request)
}

func (b *Browser) load(request *http.Request) Page {
	b.t.Helper()
	response, err := b.Do(request)
	assert.NoError(b.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NoError(b.t, err)
	document, err := goquery.NewDocumentFromReader(strings.NewReader(string(body)))
	assert.NoError(b.t, err)
	return Page{Document: document, URL: response.Request.URL, Status: response.StatusCode, Header: response.Header, Body: string(body), browser: b}
}

// Resolve makes a reference on the page absolute.
func (p Page) Resolve(reference string) *url.URL {
	p.browser.t.Helper()
	address, err := p.URL.Parse(reference)
	assert.NoError(p.browser.t, err)
	return address
}

// Follow opens the first link that matches a selector.
func (p Page) Follow(selector string) Page {
	p.browser.t.Helper()
	return p.browser.Open(p.Resolve(p.first(selector).AttrOr("href", "")).String())
}

// Submit posts the first form that matches a selector, with its hidden fields and what is typed.
func (p Page) Submit(selector string, typed url.Values) Page {
	t := p.browser.t
	t.Helper()
	form, fields := p.first(selector), url.Values{}
	for _, input := range form.Find("input[type=hidden]").EachIter() {
		fields.Add(input.AttrOr("name", ""), input.AttrOr("value", ""))
	}
	maps.Copy(fields, typed)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, p.Resolve(form.AttrOr("action", "")).String(), strings.NewReader(fields.Encode()))
	assert.NoError(t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Without Sec-Fetch-Site, the cross-origin check depends on the Host that a proxy passes on.
	request.Header.Set("Origin", p.URL.Scheme+"://"+p.URL.Host)
	return p.browser.load(request)
}

func (p Page) first(selector string) *goquery.Selection {
	p.browser.t.Helper()
	found := p.Find(selector).First()
	if found.Length() == 0 {
		p.browser.t.Fatalf("%s (%d) has no %s. It says: %s", p.URL, p.Status, selector, p.Words())
	}
	return found
}

// Words is the page's text, with single spaces.
func (p Page) Words() string { return strings.Join(strings.Fields(p.Find("body").Text()), " ") }

// Shows expects a status, and each phrase in the page's text.
func (p Page) Shows(status int, phrases ...string) Page {
	t := p.browser.t
	t.Helper()
	if p.Status != status {
		t.Fatalf("%s answered %d, want %d. It says: %s", p.URL, p.Status, status, p.Words())
	}
	for _, phrase := range phrases {
		if !strings.Contains(p.Words(), phrase) {
			t.Errorf("%s does not say %q. It says: %s", p.URL, phrase, p.Words())
		}
	}
	return p
}
