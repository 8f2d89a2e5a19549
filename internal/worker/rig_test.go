package worker_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"redrive/internal/inbox"
	"redrive/internal/testkit/servertest"
)

// rig is a real server, driven as its users drive it.
type rig struct {
	*servertest.Server
	t *testing.T
}

const lead = `
[roles.lead]
permissions = ["events.view", "events.replay", "events.refetch", "events.force"]
`

// billingRoute is a route on the source billing. The given lines replace its defaults.
func billingRoute(name string, lines ...string) string {
	text := strings.Join(lines, "\n")
	for key, value := range map[string]string{"types": `["*"]`, "ordering": `"independent"`, "retry": `[]`, "source": `"billing"`} {
		if !strings.Contains(text, key+" =") {
			text += "\n" + key + " = " + value
		}
	}
	if !strings.Contains(text, "function =") && !strings.Contains(text, "url =") {
		text += "\nurl = \"$APP/" + name + `"`
	}
	return fmt.Sprintf("\n[[routes]]\nname = %q\n%s\n", name, text)
}

// newRig takes what follows the source billing: more of its keys, then routes.
func newRig(t *testing.T, config ...string) *rig {
	t.Parallel()
	return &rig{t: t, Server: servertest.Start(t, servertest.Options{Config: servertest.Billing + strings.Join(config, "\n") + lead})}
}

// beside starts another process on the same database and application.
func (r *rig) beside(config ...string) *rig {
	options := servertest.Options{Config: servertest.Billing + strings.Join(config, "\n") + lead, DatabaseURL: r.DatabaseURL, App: r.App}
	return &rig{t: r.t, Server: servertest.Start(r.t, options)}
}

func (r *rig) restart(config ...string) *rig {
	r.Stop()
	return r.beside(config...)
}

func (r *rig) inbox() *inbox.Inbox { return inbox.New(r.Pool, r.Config, r.Vault, r.Trail) }

func paid(eventID, invoice string) []byte {
	return servertest.StripeEvent(eventID, "invoice.paid", fmt.Sprintf(`{"id":%q,"object":"invoice"}`, invoice))
}

// changed is an update of a subscription, made some seconds after an hour ago.
func changed(eventID, subscription, status string, second int) []byte {
	return fmt.Appendf(nil, `{"id":%q,"object":"event","api_version":"2025-03-31.basil","created":%d,"livemode":true,`+
		`"type":"customer.subscription.updated","data":{"object":{"id":%q,"object":"subscription","status":%q}}}`,
		eventID, anHourAgo+int64(second), subscription, status)
}

var anHourAgo = time.Now().Add(-time.Hour).Unix()

func (r *rig) send(bodies ...[]byte) {
	r.t.Helper()
	for _, body := range bodies {
		same(r.t, "the acknowledgement", r.Deliver("billing", body).Status, http.StatusOK)
	}
}

func (r *rig) event(eventID string) gjson.Result {
	id := r.API("operator", http.MethodGet, "/events?q="+url.QueryEscape(eventID), "").Get("events.0.id").String()
	return gjson.Parse(r.API("operator", http.MethodGet, "/events/"+id, "").Body)
}

// attempted waits for an event's attempts to be exactly these outcomes.
func (r *rig) attempted(eventID string, outcomes ...string) gjson.Result {
	r.t.Helper()
	want, _ := json.Marshal(outcomes)
	servertest.Until(r.t, fmt.Sprintf("%s has the outcomes %s", eventID, want), func() bool {
		return r.event(eventID).Get("attempts.#.outcome").Raw == string(want)
	})
	return r.event(eventID)
}

// waits waits for an event to have a status.
func (r *rig) waits(eventID string, status inbox.Status) {
	r.t.Helper()
	servertest.Until(r.t, fmt.Sprintf("%s is %s", eventID, status), func() bool {
		return r.value(`select coalesce(max(status::text), '') from redrive.event_states where event_id = $1`, eventID) == string(status)
	})
}

func (r *rig) act(role, action, eventID string, force bool) int {
	path := "/events/" + r.event(eventID).Get("id").String() + "/" + action
	body := `{"reason":"under test"}`
	if force {
		body = `{"reason":"under test","force":true}`
	}
	return r.API(role, http.MethodPost, path, body).Status
}

func (r *rig) do(action, eventID string) {
	r.t.Helper()
	if status := r.act("operator", action, eventID, false); status/100 != 2 {
		r.t.Fatalf("%s of %s was answered with %d", action, eventID, status)
	}
}

func (r *rig) exec(statement string) {
	r.t.Helper()
	if _, err := r.Pool.Exec(r.t.Context(), `set local search_path = public; `+statement); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) value(query string, args ...any) (text string) {
	r.t.Helper()
	if err := r.Pool.QueryRow(r.t.Context(), `select coalesce((`+query+`)::text, '')`, args...).Scan(&text); err != nil {
		r.t.Fatal(err)
	}
	return text
}

// called lists a field of every body that the application received.
func (r *rig) called(path string) (values []string) {
	for _, call := range r.App.Calls() {
		values = append(values, gjson.GetBytes(call.Body, path).String())
	}
	return values
}

// countsAreExact compares the rollups with the rows.
func (r *rig) countsAreExact() {
	r.t.Helper()
	same(r.t, "counts that differ from the rows", r.value(`
		select string_agg(d::text, ' ') from (
			select * from redrive.counts full join (
				select kind, status, cause, count(*) as actual from redrive.event_states group by 1, 2, 3
			) r using (kind, status, cause) where n is distinct from actual) d`), "")
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func says(t *testing.T, text gjson.Result, words string) {
	t.Helper()
	if !strings.Contains(text.String(), words) {
		t.Fatalf("%q does not say %q", text.String(), words)
	}
}
