package alerts_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"redrive/internal/alerts"
	"redrive/internal/inbox"
	"redrive/internal/testkit/servertest"
)

func alertRoute(name, more string) string {
	return fmt.Sprintf("\n[[routes]]\nname = %q\nsource = \"alerts\"\nordering = \"independent\"\nowner = \"Platform\"\nurl = \"$APP/%s\"\nretry = []\n%s\n", name, name, more)
}

const everyType = `types = ["*"]`

var usual = servertest.Billing + servertest.Fulfilment + alertRoute("slack", everyType)

type scene struct {
	*servertest.Server
	t *testing.T
}

// newScene starts a server whose application refuses everything but alerts.
func newScene(t *testing.T, config string) scene {
	t.Parallel()
	s := scene{servertest.Start(t, servertest.Options{Config: config, Prefix: "/redrive"}), t}
	s.App.AnswerWith(func(w http.ResponseWriter, call servertest.Call) {
		if call.Path == "/hook" {
			http.Error(w, "no stock in the northern warehouse", http.StatusBadRequest)
		}
	})
	return s
}

func (s scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Error(err)
	}
}

func (s scene) exec(statement string) {
	s.t.Helper()
	_, err := s.Pool.Exec(s.t.Context(), statement)
	s.must(err)
}

func (s scene) value(query string) (text string) {
	s.t.Helper()
	s.must(s.Pool.QueryRow(s.t.Context(), `select coalesce((`+query+`)::text, '')`).Scan(&text))
	return text
}

func (s scene) post(role, path, body string) {
	s.t.Helper()
	if reply := s.API(role, http.MethodPost, path, body); reply.Status/100 != 2 {
		s.t.Fatalf("%s: %d %s", path, reply.Status, reply.Body)
	}
}

func (s scene) fail(eventID string) (id string) {
	s.Accept(eventID)
	return s.Reaches(eventID, "failed").Get("id").String()
}

// raised has three processes look at once, and expects these types of alert so far.
func (s scene) raised(types ...string) {
	s.t.Helper()
	in := inbox.New(s.Pool, s.Config, s.Vault, s.Trail)
	s.must(in.Fold(s.t.Context()))
	var looking sync.WaitGroup
	for range 3 {
		looking.Go(func() { s.must(alerts.New(s.Pool, s.Config, in, s.Review).Look(s.t.Context())) })
	}
	looking.Wait()
	got := s.value(`select string_agg(type, ' ' order by id) from redrive.event_states where source = 'alerts'`)
	if want := strings.Join(types, " "); got != want {
		s.t.Fatalf("alerts: got %q, want %q", got, want)
	}
}

// received returns the first alert of a type that reaches a path, having checked its text for some words.
func (s scene) received(path, alertType string, words ...string) (alert gjson.Result) {
	s.t.Helper()
	servertest.Until(s.t, alertType+" reaches "+path, func() bool {
		for _, call := range s.App.Calls() {
			if alert = gjson.ParseBytes(call.Body); call.Path == path && alert.Get("type").Str == alertType {
				return true
			}
		}
		return false
	})
	for _, word := range words {
		if !strings.Contains(alert.Get("text").Str, word) {
			s.t.Errorf("%q does not say %q", alert.Get("text").Str, word)
		}
	}
	return alert
}

const longAgo = `update redrive.alert_episodes set began_at = began_at - interval '2 hours', left_at = left_at - interval '2 hours'`

func TestCauseAlertsOnceForEachEpisode(t *testing.T) {
	s := newScene(t, usual)
	events := []string{s.fail("evt_1"), s.fail("evt_2")}
	cause := s.value(`select id from redrive.causes`)
	// The server's own loop sends this one.
	alert := s.received("/slack", "cause.new", "route fulfilment", "400", "Owner: Payments on-call", s.ConsoleURL+"/review/"+cause)
	if strings.Contains(alert.Raw, "warehouse") {
		t.Errorf("the alert holds the diagnostic: %s", alert.Raw)
	}

	events = append(events, s.fail("evt_3"))
	s.Stop()
	s.Server = servertest.Start(t, servertest.Options{Config: usual, DatabaseURL: s.DatabaseURL, App: s.App})
	s.exec(longAgo)
	s.raised("cause.new")

	s.post("operator", "/causes/"+cause+"/triage", `{"status":"resolved"}`)
	s.raised("cause.new")
	events = append(events, s.fail("evt_4"))
	s.raised("cause.new", "cause.reopened")
	s.post("operator", "/causes/"+cause+"/triage", `{"status":"investigating"}`)
	s.raised("cause.new", "cause.reopened")

	dismissAll := func() {
		for _, id := range events {
			s.post("operator", "/events/"+id+"/dismiss", `{"reason":"obsolete"}`)
		}
		s.raised("cause.new", "cause.reopened")
	}
	dismissAll()
	events = []string{s.fail("evt_soon_after")}
	s.raised("cause.new", "cause.reopened")
	dismissAll()
	s.exec(longAgo)
	s.fail("evt_long_after")
	s.raised("cause.new", "cause.reopened", "cause.new")
}

func TestDelayAlertsPastTheThreshold(t *testing.T) {
	s := newScene(t, usual)
	s.post("operator", "/routes/fulfilment/pause", `{"reason":"deploying"}`)
	s.Accept("evt_1")
	s.Accept("evt_2")
	s.exec(`update redrive.queue set since = now() - interval '10 minutes'`)
	s.raised()
	s.exec(`update redrive.queue set since = now() - interval '16 minutes'`)
	s.raised("route.delayed")
	s.Accept("evt_3")
	s.raised("route.delayed")
	s.received("/slack", "route.delayed", "Route fulfilment", "paused", "Owner: Payments on-call", "/redrive/delays")
}

func TestEachEscalationAlertsWithoutItsText(t *testing.T) {
	s := newScene(t, servertest.Billing+servertest.Fulfilment+alertRoute("slack", `types = ["event.escalated"]`))
	event := s.fail("evt_1")
	s.post("support", "/events/"+event+"/escalate", `{"text":"lives by the harbour","ticket":"https://desk.example.com/7"}`)
	s.raised("event.escalated")
	alert := s.received("/slack", "event.escalated", "the-support", "evt_1", "https://desk.example.com/7", "/events/"+event)
	if strings.Contains(alert.Raw, "harbour") {
		t.Errorf("the alert holds the note: %s", alert.Raw)
	}
	s.post("support", "/events/"+s.fail("evt_2")+"/escalate", `{"text":"another customer"}`)
	s.raised("event.escalated", "event.escalated")
}

func TestRunOfRejectionsAlerts(t *testing.T) {
	for name, c := range map[string]struct {
		acceptedSince string
		run           int
	}{"shut out": {"null", 3}, "among accepted events": {"now() + interval '2 minutes'", 10}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, usual)
			s.exec(`insert into redrive.pulses (source, route, last_received_at) values ('billing', 'fulfilment', ` + c.acceptedSince + `)`)
			for n := 1; n <= c.run+1; n++ {
				s.Do(http.MethodPost, s.HooksURL+"/hooks/billing", nil, []byte(`{}`))
				if n < c.run-1 {
					continue
				}
				servertest.Until(t, "the rejections are counted", func() bool { return s.value(`select sum(n) from redrive.rejections`) == fmt.Sprint(n) })
				if n < c.run {
					s.raised()
				} else {
					s.raised("source.rejecting")
				}
			}
			s.received("/slack", "source.rejecting", "Source billing", "Owner: Payments on-call", "/redrive/rejections")
		})
	}
}

func TestAlertsAreRoutedByOwnerAndStayText(t *testing.T) {
	s := newScene(t, servertest.Billing+strings.Replace(servertest.Fulfilment, `"*"`, `"invoice.paid"`, 1)+`owner = "Pick & pack"`+
		alertRoute("warehouse", everyType+"\n"+`when = { owner = "Pick & pack" }`)+alertRoute("rest", everyType))
	s.fail("evt_1")
	s.Deliver("billing", servertest.StripeEvent("evt_2", "<!channel>", `{}`))
	s.raised("cause.new", "cause.new")
	s.received("/warehouse", "cause.new", "Owner: Pick &amp; pack")
	s.received("/rest", "cause.new", "source billing", "&lt;!channel&gt;", "Owner: Payments on-call")
}

func TestAlertsNeverAlertAboutThemselves(t *testing.T) {
	s := newScene(t, usual)
	s.App.Answer(http.StatusNotFound, "no such channel")
	s.fail("evt_1")
	s.raised("cause.new")
	servertest.Until(t, "the alert fails", func() bool { return s.value(`select count(*) from redrive.causes where source = 'alerts'`) == "1" })
	s.post("support", "/events/"+s.value(`select id from redrive.events where source = 'alerts'`)+"/escalate", `{"text":"nobody was told"}`)
	s.raised("cause.new")
}

func TestNothingIsCreatedWithoutARoute(t *testing.T) {
	s := newScene(t, servertest.Billing+servertest.Fulfilment)
	s.fail("evt_1")
	s.raised()
	if episodes := s.value(`select count(*) from redrive.alert_episodes`); episodes != "0" {
		t.Errorf("%s episodes were begun", episodes)
	}
}
