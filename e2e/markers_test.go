package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/tidwall/gjson"

	"redrive/internal/postgres"
	"redrive/internal/provider"
	"redrive/internal/server"
	"redrive/internal/testkit/accesstest"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
	"redrive/web/api"
	"redrive/web/console"
)

// Every planted value holds this word, which no pattern would take for a secret by its shape.
const marker = "quixmark"

const markedCustomer = `"name":"Zoë \"Quixmarkname\" <&>","email":"quixmarkmail@example.com",` +
	`"address":{"line1":"12 Quixmarkstreet Lane"},"metadata":{"order":"quixmarkorder","quixmarkkey@example.com":"quixmarkmeta"}`

const markedConfig = `
[roles.everything]
permissions = ["events.view", "events.lookup", "events.note", "events.diagnose", "events.triage", "events.replay",
  "events.refetch", "events.force", "payload.reveal", "payload.erase", "audit.view"]

[sources.billing]
provider = "stripe"
owner = "Payments on-call"
secrets = ["whsec_quixmarksigningsecret"]

[[routes]]
name = "credentials"
source = "billing"
types = ["http.basic"]
ordering = "independent"
url = "http://quixmarkuser:quixmarkpassword@$HOST/hook?key=quixmarkquery"
retry = []

[[routes]]
name = "http"
source = "billing"
types = ["http.*"]
ordering = "independent"
operation_key = "{type}:{data.object.metadata.order}"
url = "$APP/hook?key=quixmarkquery"
headers = { Authorization = "Bearer quixmarkbearer", X-Api-Key = "quixmarkroutekey" }
retry = []

[[routes]]
name = "sql"
source = "billing"
types = ["sql.*"]
ordering = "independent"
function = "public.handle"
retry = []
`

const markedFunction = `
create function public.handle(event jsonb) returns void language plpgsql as $$
declare
    customer jsonb := event #> '{payload,data,object}';
begin
    case event->>'type'
    when 'sql.raise' then
        raise exception 'no account for %', customer->>'name'
            using detail = customer::text, hint = customer #>> '{address,line1}', constraint = customer #>> '{metadata,order}';
    when 'sql.cast' then
        perform (customer->>'name')::int;
    when 'sql.unique' then
        insert into public.people values (customer->>'name'), (customer->>'name');
    else
        perform redrive.emit('welcome', event->>'event_id', customer);
    end case;
end $$;
create table public.people (name text primary key)`

// echo fails in the way that the event's type names, quoting whatever it was sent.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	customer := gjson.GetBytes(body, "data.object")
	name, street := customer.Get("name").Str, customer.Get("address.line1").Str
	switch gjson.GetBytes(body, "type").Str {
	case "http.body":
		http.Error(w, "cannot ship this: "+string(body), http.StatusUnprocessableEntity)
	case "http.escaped":
		quoted, _ := json.Marshal(name)
		http.Error(w, fmt.Sprintf("no such recipient %s at /find?street=%s %s", quoted, url.QueryEscape(street), strings.ToUpper(street)), http.StatusInternalServerError)
	case "http.label":
		w.Header().Set("Redrive-Error", "bad_recipient "+street+" "+customer.Get("email").Str)
		http.Error(w, "ask quixmarkstranger@example.com", http.StatusBadRequest)
	case "http.redirect":
		http.Redirect(w, r, "/login?next=quixmarkredirect", http.StatusFound)
	case "http.cut":
		panic(http.ErrAbortHandler)
	default:
		user, password, _ := r.BasicAuth()
		_, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		quoted := []string{"denied", r.URL.String(), r.URL.Query().Get("key"), user, password, credential, r.Header.Get("X-Api-Key")}
		http.Error(w, strings.Join(quoted, " / "), http.StatusForbidden)
	}
}

// search collects what Redrive gives out.
type search struct {
	*servertest.Server
	t    *testing.T
	seen strings.Builder
	ids  []string // of events, causes, batches and erasures
}

func (s *search) read(where, text string) {
	s.t.Helper()
	s.seen.WriteString(text)
	lower := strings.ToLower(text)
	// A dump shows binary columns in hex, and Basic credentials are in base64.
	for _, form := range []string{marker, hex.EncodeToString([]byte(marker[1:])), base64.StdEncoding.EncodeToString([]byte(marker[:6]))} {
		if at := strings.Index(lower, strings.ToLower(form)); at >= 0 {
			s.t.Errorf("%s shows a marker: …%s…", where, lower[max(0, at-150):min(len(lower), at+60)])
		}
	}
}

func (s *search) post(path, body string) servertest.Reply {
	s.t.Helper()
	reply := s.API("everything", http.MethodPost, path, body)
	if reply.Status >= http.StatusMultipleChoices {
		s.t.Fatalf("POST %s: %d %s", path, reply.Status, reply.Body)
	}
	s.read("POST "+path, reply.Body)
	return reply
}

func (s *search) deliver(secret string, body []byte, want int) {
	s.t.Helper()
	header := http.Header{
		"Content-Type": {"application/json"}, "Cookie": {"session=quixmarkcookie"}, "Authorization": {"Bearer quixmarkinbound"},
		"X-Customer": {"quixmarkheader"}, "User-Agent": {"quixmarkagent"},
	}
	signed, err := s.Config.Sources["billing"].Sender.Sign(provider.Message{Header: header, Body: body}, secret, "", time.Now())
	assert.NoError(s.t, err)
	reply := s.Do(http.MethodPost, s.HooksURL+"/hooks/billing?token=quixmarkhookquery", signed.Header, signed.Body)
	if reply.Status != want {
		s.t.Fatalf("%.40s was answered with %d", body, reply.Status)
	}
	s.read("the answer to a webhook", reply.Body)
}

// plant sends markers down every path, and has a person act on the results.
func (s *search) plant() {
	secret := s.Config.Sources["billing"].Secrets[0]
	event := func(id, eventType string) []byte {
		return servertest.StripeEvent("evt_"+id, eventType, `{"id":"cus_1","object":"customer",`+markedCustomer+`}`)
	}
	var failed string
	for eventType := range strings.FieldsSeq("http.basic http.headers http.body http.escaped http.label http.redirect http.cut sql.raise sql.cast sql.unique") {
		s.deliver(secret, event(eventType, eventType), http.StatusOK)
		failed = s.Reaches("evt_"+eventType, "failed").Get("id").Str
	}
	s.deliver(secret, event("emit", "sql.emit"), http.StatusOK)
	servertest.Until(s.t, "the outbox event is sealed", func() bool {
		return s.API("operator", http.MethodGet, "/events?source=outbox", "").Get("events.#").Int() == 1
	})
	s.deliver(secret, event("unrouted", "other"), http.StatusOK)
	s.deliver(secret, event("http.body", "http.other"), http.StatusConflict)
	s.deliver(secret, []byte("{"+markedCustomer), http.StatusOK)
	s.deliver("whsec_another", event("forged", "http.body"), http.StatusUnauthorized)

	const typed = "asked by quixmarkmail@example.com"
	s.post("/events/"+failed+"/notes", `{"text":"`+typed+`"}`)
	s.post("/events/"+failed+"/escalate", `{"text":"`+typed+`"}`)
	s.post("/events/"+failed+"/replay", `{"reason":"`+typed+`"}`)
	batch := s.post("/batches", `{"action":"replay","filter":{"q":"http.body:quixmarkorder"}}`).Get("id").Str
	s.post("/batches/"+batch+"/start", `{"reason":"`+typed+`"}`)
	servertest.Until(s.t, "the batch has finished", func() bool {
		return s.API("operator", http.MethodGet, "/batches/"+batch, "").Get("state").Str == "finished"
	})
	if s.post("/lookup", `{"value":"quixmarkmail@example.com"}`).Get("events.#").Int() == 0 {
		s.t.Error("the lookup finds nothing")
	}
	s.ids = []string{batch, s.post("/erasures", `{"value":"quixmarkmail@example.com"}`).Get("id").Str}
	for _, list := range []string{"events", "causes"} {
		for _, id := range s.API("operator", http.MethodGet, "/"+list, "").Get(list + ".#.id").Array() {
			s.ids = append(s.ids, id.String())
		}
	}

	// The one way to see them, which also shows that they were stored.
	revealed := s.API("everything", http.MethodPost, "/events/"+failed+"/reveal", `{"reason":"Checking"}`)
	if !strings.Contains(revealed.Body, "Quixmarkname") {
		s.t.Errorf("reveal answers %d %s", revealed.Status, revealed.Body)
	}
}

// readEvery tries a route with every id and name, at least one of which must fit.
func (s *search) readEvery(pattern string, get func(path string) (int, string)) {
	s.t.Helper()
	values := []string{""}
	if strings.Contains(pattern, "{") {
		values = slices.Concat(s.ids, []string{"billing", "credentials", "http", "sql"})
	}
	found := false
	for _, value := range values {
		path := routeParameter.ReplaceAllString(pattern, value)
		status, body := get(path)
		s.read("GET "+path, body)
		found = found || status == http.StatusOK
	}
	if !found && pattern != "/events/news" { // which needs a mark, and is only a count
		s.t.Errorf("GET %s was never answered with 200", pattern)
	}
}

var routeParameter = regexp.MustCompile(`\{\w+\}`)

func (s *search) readPages() {
	client := accesstest.SignIn(s.t, s.Access, s.ConsoleURL, "everything")
	whole := func(response *http.Response, err error) (int, string) {
		assert.NoError(s.t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		assert.NoError(s.t, err)
		return response.StatusCode, fmt.Sprint(response.Header, string(body))
	}
	for _, route := range console.Routes() {
		if route.Method == http.MethodGet {
			s.readEvery(route.Path, func(path string) (int, string) { return whole(client.Get(s.ConsoleURL + path)) })
		}
	}
	_, answer := whole(client.PostForm(s.ConsoleURL+"/lookup", url.Values{"value": {"quixmarkmail@example.com"}}))
	s.read("the lookup page", answer)
	s.readEvery("/metrics", func(path string) (int, string) { return whole(client.Get(s.ConsoleURL + path)) })
}

func (s *search) readAPI() {
	get := func(path string) (int, string) {
		reply := s.API("everything", http.MethodGet, path, "")
		return reply.Status, reply.Body
	}
	assert.NoError(s.t, chi.Walk(api.New(s.Config, s.Access, s.Review).(chi.Routes),
		func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
			if method == http.MethodGet && pattern != "/audit/export" {
				s.readEvery(pattern, get)
			}
			return nil
		}))
	s.readEvery("/audit/export?format=csv", get)
	s.readEvery("/audit/export?format=jsonl", get)
	s.post("/export", `{"reason":"Leaving"}`)
}

func TestPlantedValuesAppearNowhere(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(echo))
	defer app.Close()
	database := pgtest.NewServer(t) // of the same version as the installed pg_dump
	s := &search{t: t, Server: servertest.Start(t, servertest.Options{
		Config: strings.ReplaceAll(markedConfig, "$HOST", app.Listener.Addr().String()), App: &servertest.App{URL: app.URL}, DatabaseURL: database.URL(),
	})}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	assert.NoError(t, err)
	defer log.Close()
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(server.NewLogger(log, s.Config.Scrubber, server.LogOptions{Level: slog.LevelDebug}))
	_, err = s.Pool.Exec(t.Context(), markedFunction)
	assert.NoError(t, err)

	s.plant()
	s.readPages()
	s.readAPI()
	s.Stop()

	logged, err := os.ReadFile(log.Name())
	assert.NoError(t, err)
	s.read("the log", string(logged))
	programs, err := postgres.FindPrograms(t.Context(), 0)
	assert.NoError(t, err)
	dump, err := exec.CommandContext(t.Context(), filepath.Join(programs, "pg_dump"), database.URL()).Output()
	assert.NoError(t, err)
	s.read("the dump", string(dump))

	// The errors stay useful, and each place was really read.
	for _, words := range []string{
		"cannot ship this", "no such recipient", "bad_recipient", "denied", "no account for", "invalid input syntax", "people_pkey",
		"redrive_events{", "msg=request", "COPY redrive.payloads",
	} {
		if !strings.Contains(s.seen.String(), words) {
			t.Errorf("%q appears nowhere", words)
		}
	}
}
