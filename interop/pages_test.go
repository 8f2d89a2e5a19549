//go:build interop

package interop

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/servertest"
	"redrive/web/console"
)

// behindABalancer adds the header that a load balancer in front of nginx would.
type behindABalancer struct{ http.RoundTripper }

const clientAddress = "192.0.2.7"

func (b behindABalancer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("X-Forwarded-For", clientAddress)
	return b.RoundTripper.RoundTrip(request)
}

func TestEveryPageUnderThePrefix(t *testing.T) {
	s := startSite(t, "")
	lead := s.API(s.plainURL+prefix, "lead")
	browser := proctest.NewBrowser(t, behindABalancer{s.transport})
	browser.Open(s.Run("login-link", "--name=the-lead", "--role=lead")).Submit("form", nil).Shows(http.StatusOK)
	open := func(path string) proctest.Page { return browser.Open(s.consoleURL + path).Shows(http.StatusOK) }
	reason := url.Values{"reason": {"The warehouse is open"}}

	s.broken.Store(true)
	s.stripe.SetObject("", []byte(`{"id":"sub_1","object":"subscription","status":"active"}`))
	proctest.Deliver(t, s.plainURL, order(1), order(2), order(3), order(4),
		servertest.StripeEvent("evt_access", "customer.subscription.created", `{"id":"sub_1","object":"subscription"}`))
	pathOf := func(eventID, state string) string { return "/events/" + lead.Reaches(eventID, state).Get("id").Str }
	replayed, dismissed := pathOf("evt_order_1", "failed"), pathOf("evt_order_2", "failed")
	pathOf("evt_order_3", "failed")
	pathOf("evt_order_4", "failed")
	pathOf("evt_access", "done")
	s.broken.Store(false)

	open(replayed+"/replay").Submit(`form[action$="/replay"]`, reason).Shows(http.StatusOK)
	pathOf("evt_order_1", "done")
	open(dismissed+"/dismiss").Submit(`form[action$="/dismiss"]`, reason).Shows(http.StatusOK)
	open("/routes/ledger/pause").Submit(`form[action$="/pause"]`, reason).Shows(http.StatusOK)
	preview := open("/batches/new").Submit(`form[action$="/batches"]`, url.Values{"action": {"replay"}, "list": {"evt_order_3"}}).Shows(http.StatusOK)
	preview.Submit(`form[action$="/start"]`, reason).Shows(http.StatusOK)
	pathOf("evt_order_3", "done")
	found := open("/lookup").Submit(`main form[action$="/lookup"]`, url.Values{"value": {"Buyer-4@example.com"}}).Shows(http.StatusOK, "evt_order_4")
	erasure := open("/erasure").Submit(`form[action$="/erasure"]`, url.Values{"value": {"buyer-1@example.com"}}).Shows(http.StatusOK)
	open("/audit").Submit(`form[action$="/audit/verify"]`, nil).Shows(http.StatusOK)
	if export := open("/audit").Submit(`form[action$="/audit/export"]`, url.Values{"format": {"csv"}}); !strings.Contains(export.Body, clientAddress) {
		t.Errorf("the audit export (%d) does not name the client's address:\n%s", export.Status, export.Body)
	}

	visited := s.crawl(t, browser, open(""), found, erasure)
	for _, route := range console.Routes() {
		pattern := regexp.MustCompile("^" + prefix + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route.Path, `[^/]+`) + "$")
		if route.Method == http.MethodGet && !slices.ContainsFunc(visited, pattern.MatchString) {
			t.Errorf("no link led to %s", route.Path)
		}
	}
	t.Logf("%d pages and assets", len(visited))
	browser.Open(s.consoleURL + "/metrics").Shows(http.StatusNotFound)
	open("/readyz")
}

var styleReference = regexp.MustCompile(`url\(["']?([^"')]+)`)

// crawl opens everything that the pages refer to, and returns the paths. Each has to lie under the prefix.
func (s *site) crawl(t *testing.T, browser *proctest.Browser, queue ...proctest.Page) (paths []string) {
	seen := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		page := queue[0]
		paths = append(paths, page.URL.Path)
		fetched, posted := references(page)
		for _, reference := range slices.Concat(fetched, posted) {
			address := page.Resolve(reference)
			address.Fragment = ""
			// Filters combine without end, so one value of each parameter will do.
			key := address.Path + "?" + regexp.MustCompile(`=[^&]*`).ReplaceAllString(address.RawQuery, "")
			switch {
			case address.Scheme == "data":
			case !strings.HasPrefix(address.String(), s.consoleURL+"/"):
				t.Errorf("%s refers to %s, outside the prefix", page.URL, reference)
			case slices.Contains(fetched, reference) && !seen[key]:
				seen[key] = true
				next := browser.Open(address.String())
				if next.Status != http.StatusOK || strings.Contains(next.URL.Path, "/auth/") {
					t.Errorf("%s refers to %s, which ends with %d at %s", page.URL, reference, next.Status, next.URL)
				}
				queue = append(queue, next)
			}
		}
	}
	return paths
}

func references(page proctest.Page) (fetched, posted []string) {
	if strings.HasPrefix(page.Header.Get("Content-Type"), "text/css") {
		for _, match := range styleReference.FindAllStringSubmatch(page.Body, -1) {
			fetched = append(fetched, match[1])
		}
	}
	if !strings.HasPrefix(page.Header.Get("Content-Type"), "text/html") {
		return fetched, nil
	}
	for _, element := range page.Find("*").Nodes {
		for _, attribute := range element.Attr {
			switch {
			case attribute.Key == "href", attribute.Key == "src", strings.HasPrefix(attribute.Key, "data-") && strings.HasPrefix(attribute.Val, "/"):
				fetched = append(fetched, attribute.Val)
			case attribute.Key == "action", attribute.Key == "formaction":
				posted = append(posted, attribute.Val)
			}
		}
	}
	return fetched, posted
}
