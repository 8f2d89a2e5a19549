package console_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"redrive/internal/testkit/servertest"
	"redrive/web/auth"
	"redrive/web/console"
)

var (
	everyone  = []string{"support", "operator", "auditor", "admin"}
	helpdesk  = []string{"support", "operator", "admin"}
	operators = []string{"operator", "admin"}
	auditors  = []string{"auditor", "admin"}
	admins    = []string{"admin"}
)

// admitted says who may use each route. A route that is missing here fails the tests.
var admitted = map[string][]string{
	"GET /": everyone, "GET /delays": everyone, "GET /rejections": everyone, "GET /me": everyone, "POST /me": everyone,
	"GET /lookup": helpdesk, "POST /lookup": helpdesk,

	"GET /events": everyone, "GET /events/news": everyone, "GET /events/{id}": everyone,
	"POST /events/{id}/notes": helpdesk, "GET /events/{id}/escalate": helpdesk, "POST /events/{id}/escalate": helpdesk,
	"GET /events/{id}/replay": operators, "POST /events/{id}/replay": operators,
	"GET /events/{id}/refetch": operators, "POST /events/{id}/refetch": operators,
	"GET /events/{id}/dismiss": operators, "POST /events/{id}/dismiss": operators,
	"GET /events/{id}/restore": operators, "POST /events/{id}/restore": operators,
	"GET /events/{id}/mark-done": operators, "POST /events/{id}/mark-done": operators,
	"GET /events/{id}/force": admins, "POST /events/{id}/force": admins,
	"GET /events/{id}/reveal": admins, "POST /events/{id}/reveal": admins,

	"GET /review": everyone, "GET /review/{id}": everyone, "POST /review/{id}/notes": helpdesk, "POST /review/{id}/triage": operators,
	"GET /routes/{name}/pause": operators, "POST /routes/{name}/pause": operators,
	"GET /routes/{name}/resume": operators, "POST /routes/{name}/resume": operators,
	"GET /sources/{name}/reconcile": everyone, "POST /sources/{name}/reconcile": operators,

	"GET /batches": everyone, "GET /batches/{id}": everyone, "GET /batches/new": operators, "POST /batches": operators,
	"POST /batches/{id}/include-unknown": operators, "POST /batches/{id}/start": operators,
	"POST /batches/{id}/halt": operators, "POST /batches/{id}/cancel": operators,

	"GET /audit": auditors, "GET /audit/access": auditors, "POST /audit/verify": auditors, "POST /audit/export": auditors,
	"GET /erasure": admins, "POST /erasure": admins, "GET /erasure/{id}": admins, "POST /erasure/{id}": admins,
}

// fillable returns a function that tries a route on things that exist, with a form that lacks nothing.
func (s *site) fillable() func(*person, console.Route) *page {
	event, admin := s.failed("evt_1"), s.as("admin")
	things := strings.NewReplacer(
		"/events/{id}", event,
		"/events/news", strings.TrimPrefix(admin.get("/events").Find("main").AttrOr("data-news", ""), prefix),
		"/review/{id}", admin.get(event).follow("Others with this cause").path(),
		"/batches/{id}", admin.post("/batches", "action", "replay", "state", "failed").is(http.StatusOK).path(),
		"/erasure/{id}", admin.post("/erasure", "value", customerEmail).is(http.StatusOK).path(),
		"/routes/{name}", "/routes/fulfilment",
		"/sources/{name}", "/sources/billing",
	)
	return func(who *person, route console.Route) *page {
		if route.Method == http.MethodGet {
			return who.get(things.Replace(route.Path))
		}
		form := values("reason", "Testing", "text", "A note", "value", customerEmail, "zone", "UTC", "format", "csv", "action", "replay", "state", "failed")
		if strings.HasSuffix(route.Path, "/triage") {
			form.Set("status", "open")
		}
		return who.request(route.Method, things.Replace(route.Path), form)
	}
}

func TestEveryRouteAgainstEveryRole(t *testing.T) {
	s := newSite(t)
	try := s.fillable()
	if len(admitted) != len(console.Routes()) {
		t.Errorf("%d routes have %d expectations", len(console.Routes()), len(admitted))
	}
	for _, role := range everyone {
		who := s.as(role)
		for _, route := range console.Routes() {
			name := route.Method + " " + route.Path
			roles, known := admitted[name]
			answer := try(who, route)
			// Earlier requests change the event and the batch, so a later one may find that it comes too late.
			letIn := answer.status == http.StatusOK || answer.status == http.StatusConflict
			switch {
			case !known:
				t.Errorf("nobody has said who may use %s", name)
			case slices.Contains(roles, role) && !letIn, !slices.Contains(roles, role) && answer.status != http.StatusForbidden:
				t.Errorf("%s as %s gave %d: %s", name, role, answer.status, answer.words("main"))
			case !letIn:
				answer.shows("[role=alert]", "permission")
			}
			if answer.header.Get("Cache-Control") != "no-store" {
				t.Errorf("%s may be cached", name)
			}
			if name != "POST /events/{id}/reveal" {
				answer.hides(customerEmail)
			}
			if !slices.Contains(operators, role) {
				answer.hides(handlerWords)
			}
		}
	}
}

func TestEveryRouteSendsNoOneToSignIn(t *testing.T) {
	s := newSite(t)
	try, nobody := s.fillable(), &person{t, s.ConsoleURL, &http.Client{}}
	for _, route := range console.Routes() {
		if answer := try(nobody, route).hides("evt_1", "fulfilment\""); answer.path() != auth.SignInPath {
			t.Errorf("%s %s led to %s", route.Method, route.Path, answer.url)
		}
	}
	if calls := len(s.App.Calls()); calls != 1 {
		t.Errorf("the application was called %d times, want only the first delivery", calls)
	}
}

func TestEveryRouteTellsSomeoneWithoutAGrantSo(t *testing.T) {
	s := newSite(t)
	try, former := s.fillable(), s.as("admin")
	former.base = servertest.Start(t, servertest.Options{Prefix: prefix, DatabaseURL: s.DatabaseURL}).ConsoleURL // has no such role
	for _, route := range console.Routes() {
		try(former, route).is(http.StatusForbidden).shows("h1", "no access").hides("evt_1", "fulfilment", "billing")
	}
	former.get("/").press("Sign out").shows("main", "signed out")
}

func TestEveryRouteKeepsToTheGrantsSources(t *testing.T) {
	s := newSite(t)
	try, outsider := s.fillable(), s.as("admin", "shop")
	for _, route := range console.Routes() {
		answer := try(outsider, route).hides("evt_1", "Payments on-call", "Ships goods", "invoice.paid")
		if strings.Contains(route.Path, "{") && answer.status != http.StatusNotFound {
			t.Errorf("%s %s gave %d for another source's, want 404", route.Method, route.Path, answer.status)
		}
	}
}

func TestSignInByLink(t *testing.T) {
	s := newSite(t)
	visitor := s.as("auditor")
	visitor.get("/me").press("Sign out")
	link := strings.TrimPrefix(s.SignInLink("support"), s.ConsoleURL)
	visitor.get(link) // as a chat program's preview does
	visitor.get(link).shows("main", "the-support").press("Sign in").shows("h1", "Overview")
	visitor.get("/me").shows("tr:contains('events.replay')", "Not allowed").shows("tr:contains('events.lookup')", "All sources")
	visitor.get(link).is(http.StatusUnauthorized).shows("[role=alert]", "link")
}
