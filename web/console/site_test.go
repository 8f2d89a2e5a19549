package console_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/PuerkitoBio/goquery"

	"redrive/internal/testkit/accesstest"
	"redrive/internal/testkit/providermock"
	"redrive/internal/testkit/servertest"
)

// Every test runs under a prefix, and every page that it opens is checked for keeping to it.
const prefix = "/ops/redrive"

const (
	customerEmail = "buyer@example.com"
	handlerWords  = "WarehouseLocked"
)

const baseConfig = servertest.Billing + `
api_key = %q
api_url = %q

[sources.shop]
provider = "stripe"
owner = "Shop team"
secrets = ["` + servertest.Secret + `"]

[[routes]]
name = "ledger"
source = "billing"
types = ["charge.*"]
ordering = "history"
side_effects = "none"
url = "$APP/ledger"
retry = []
` + servertest.Fulfilment + `
effect = "Ships goods"
`

const adminRole = `
[roles.admin]
permissions = ["events.view", "events.lookup", "events.note", "events.diagnose", "events.triage", "events.replay",
  "events.refetch", "audit.view", "events.force", "payload.reveal", "payload.erase"]
`

// site is a running Redrive whose application refuses every event until it is repaired.
type site struct {
	*servertest.Server
	stripe *providermock.Stripe
	t      *testing.T
}

func newSite(t *testing.T) *site {
	t.Parallel()
	stripe := providermock.NewStripe(t)
	config := fmt.Sprintf(baseConfig, stripe.Key, stripe.URL) + adminRole
	s := &site{servertest.Start(t, servertest.Options{Config: config, Prefix: prefix}), stripe, t}
	s.App.Answer(http.StatusUnprocessableEntity, handlerWords+" for "+customerEmail)
	return s
}

func (s *site) repair() { s.App.Answer(http.StatusOK, "") }

func (s *site) send(source, eventID, eventType, object string) {
	s.t.Helper()
	if reply := s.Deliver(source, servertest.StripeEvent(eventID, eventType, object)); reply.Status != http.StatusOK {
		s.t.Fatalf("%s was answered with %d", eventID, reply.Status)
	}
}

// failed delivers an invoice of the customer, waits until it has failed, and returns its page.
func (s *site) failed(eventID string) string {
	s.t.Helper()
	s.send("billing", eventID, "invoice.paid", fmt.Sprintf(`{"id":"in_%s","object":"invoice","customer_email":%q}`, eventID, customerEmail))
	return s.pageOf(eventID, "failed")
}

func (s *site) pageOf(eventID, state string) string {
	s.t.Helper()
	return "/events/" + s.Reaches(eventID, state).Get("id").String()
}

// person uses the console as a browser without JavaScript does.
type person struct {
	t      *testing.T
	base   string
	client *http.Client
}

func (s *site) as(role string, sources ...string) *person {
	return &person{s.t, s.ConsoleURL, accesstest.SignIn(s.t, s.Access, s.ConsoleURL, role, sources...)}
}

// page is an answer, after any redirects.
type page struct {
	*goquery.Document
	by     *person
	status int
	header http.Header
	url    *url.URL
	body   string
}

func (p *person) request(method, path string, form url.Values) *page {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.base+path, strings.NewReader(form.Encode()))
	if err != nil {
		p.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := p.client.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	document, err := goquery.NewDocumentFromReader(strings.NewReader(string(body)))
	if err != nil {
		p.t.Fatal(err)
	}
	answer := &page{document, p, response.StatusCode, response.Header, response.Request.URL, string(body)}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		answer.checkMarkup()
	}
	return answer
}

func (p *person) get(path string) *page {
	p.t.Helper()
	return p.request(http.MethodGet, path, nil)
}

func (p *person) post(path string, pairs ...string) *page {
	p.t.Helper()
	return p.request(http.MethodPost, path, values(pairs...))
}

// await reloads a page until it shows the text.
func (p *person) await(path, text string) (last *page) {
	p.t.Helper()
	servertest.Until(p.t, path+" shows "+text, func() bool {
		last = p.get(path)
		return strings.Contains(last.words("main"), text)
	})
	return last
}

func values(pairs ...string) url.Values {
	form := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		form.Add(pairs[i], pairs[i+1])
	}
	return form
}

// checkMarkup holds every page to what the content security policy, the prefix and a screen reader need.
func (p *page) checkMarkup() {
	t := p.by.t
	t.Helper()
	if p.Find("h1").Length() != 1 || p.Find("main").Length() != 1 || p.Find("[style], style, script:not([src])").Length() > 0 {
		t.Errorf("%s needs one h1, one main, and no inline style or script", p.url)
	}
	for _, attribute := range []string{"href", "src", "action", "formaction", "data-news"} {
		for _, element := range p.Find("[" + attribute + "]:not(.skip, [rel=noreferrer])").EachIter() {
			if target := element.AttrOr(attribute, ""); !strings.HasPrefix(target, prefix+"/") {
				t.Errorf("%s points outside the prefix, at %q", p.url, target)
			}
		}
	}
	ids := map[string]bool{}
	for _, element := range p.Find("[id]").EachIter() {
		id := element.AttrOr("id", "")
		if ids[id] {
			t.Errorf("%s uses the id %q twice", p.url, id)
		}
		ids[id] = true
	}
}

func (p *page) path() string { return strings.TrimPrefix(p.url.Path, prefix) }

func (p *page) words(selector string) string {
	return strings.Join(strings.Fields(p.Find(selector).Text()), " ")
}

func (p *page) is(status int) *page {
	p.by.t.Helper()
	if p.status != status {
		p.by.t.Fatalf("%s gave %d, want %d: %s", p.url, p.status, status, p.words("main"))
	}
	return p
}

func (p *page) shows(selector string, texts ...string) *page {
	p.by.t.Helper()
	for _, text := range texts {
		if got := p.words(selector); !strings.Contains(got, text) {
			p.by.t.Errorf("%s: %s lacks %q: %s", p.url, selector, text, cmp.Or(got, p.words("main")))
		}
	}
	return p
}

func (p *page) hides(texts ...string) *page {
	p.by.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.body, text) {
			p.by.t.Errorf("%s gives away %q", p.url, text)
		}
	}
	return p
}

func (p *page) control(selector, label string) *goquery.Selection {
	p.by.t.Helper()
	for _, control := range p.Find(selector).EachIter() {
		if strings.Contains(strings.Join(strings.Fields(control.Text()), " "), label) {
			return control
		}
	}
	p.by.t.Fatalf("%s has no %s %q: %s", p.url, selector, label, p.words("main"))
	return nil
}

func (p *page) follow(label string) *page {
	p.by.t.Helper()
	return p.by.get(strings.TrimPrefix(p.control("main a", label).AttrOr("href", ""), prefix))
}

// press submits a button's form as it stands, with the typed pairs of name and value.
func (p *page) press(label string, typed ...string) *page {
	p.by.t.Helper()
	button := p.control("main button:not([disabled])", label)
	form, fields := button.Closest("form"), url.Values{}
	for _, field := range form.Find("input:not([type=checkbox], [type=radio]), input[checked]").AddSelection(button).Filter("[name]").EachIter() {
		fields.Add(field.AttrOr("name", ""), field.AttrOr("value", ""))
	}
	for _, field := range form.Find("select").EachIter() {
		fields.Add(field.AttrOr("name", ""), field.Find("[selected]").AttrOr("value", ""))
	}
	maps.Copy(fields, values(typed...))
	target := strings.TrimPrefix(button.AttrOr("formaction", form.AttrOr("action", "")), prefix)
	if form.AttrOr("method", "get") == "get" {
		return p.by.get(target + "?" + fields.Encode())
	}
	return p.by.request(http.MethodPost, target, fields)
}

func (p *page) field(name string) string {
	field := p.Find("main [name=" + name + "]")
	return field.AttrOr("value", field.Text())
}

// listed gives the provider's ids of the events in a page's table.
func (p *page) listed() string {
	return strings.Join(p.Find("main td a.id").Map(func(_ int, link *goquery.Selection) string { return link.Text() }), " ")
}

func (p *page) lists(want string) *page {
	p.by.t.Helper()
	if got := p.listed(); got != want {
		p.by.t.Errorf("%s lists %q, want %q", p.url, got, want)
	}
	return p
}
