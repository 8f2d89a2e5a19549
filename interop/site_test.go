//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/providermock"
	"redrive/internal/testkit/servertest"
)

const prefix = "/redrive"

const siteConfig = `trusted_proxies = ["127.0.0.1/32"]

[oidc]
issuer = "$ISSUER"
client_id = "redrive"
client_secret = "a-client-secret/with+reserved=characters"
scopes = ["openid", "profile", "email", "groups"]

[roles.lead]
permissions = ["events.view", "events.lookup", "events.note", "events.diagnose", "events.triage", "events.replay",
               "events.refetch", "events.force", "audit.view", "payload.reveal", "payload.erase"]

[[grants]]
role = "lead"
subjects = ["lead"]

[[grants]]
role = "operator"
groups = ["on-call"]

[[grants]]
role = "support"
emails = ["agent@example.com", "unverified@example.com"]
` + servertest.Billing + `api_key = "$API_KEY"
api_url = "$API_URL"

[[routes]]
name = "fulfilment"
source = "billing"
types = ["checkout.session.completed"]
ordering = "independent"
operation_key = "fulfil:{object_id}"
url = "$APP/ship"
retry = []

[[routes]]
name = "ledger"
source = "billing"
types = ["invoice.*"]
ordering = "history"
side_effects = "idempotent"
function = "shop.book"

[[routes]]
name = "access"
source = "billing"
types = ["customer.subscription.*"]
ordering = "current_state"
side_effects = "none"
url = "$APP/access"

[[routes]]
name = "receipts"
source = "outbox"
owner = "Payments on-call"
types = ["receipt.requested"]
ordering = "independent"
side_effects = "idempotent"
url = "$APP/receipt"
secret = "whsec_YSBzZWNyZXQgZm9yIHRoZSBvdXRib3ggaW4gdGVzdHM="
`

const shopSchema = `
create schema shop;
create table shop.ledger (position int generated always as identity, invoice text not null, step int not null);
create function shop.book(event jsonb) returns void language plpgsql as $$ begin
    insert into shop.ledger (invoice, step) values (event->>'object_id', (event #>> '{payload,data,object,step}')::int);
    perform redrive.emit('receipt.requested', 'receipt:' || (event->>'event_id'), jsonb_build_object('id', event->>'object_id'));
end $$`

// site is two Redrive processes, with nginx before them and PgBouncer behind. Tests reach them only through nginx.
type site struct {
	*proctest.Installation
	nodes     []*proctest.Node
	app       *servertest.App
	broken    atomic.Bool // the application refuses to ship
	stripe    *providermock.Stripe
	direct    *pgxpool.Pool
	transport http.RoundTripper

	plainURL, consoleURL, issuerURL string // consoleURL is HTTPS, with the prefix
	providerPort                    int
}

func pooledURL(t *testing.T, pgbouncerURL string) string {
	return pgbouncerURL + fromManual(t, `@pgbouncer:6432/shop(\?\S+)`)
}

func startSite(t *testing.T, pgbouncerSettings string) *site {
	t.Helper()
	database := pgtest.NewServer(t)
	s := &site{app: servertest.NewApp(t), stripe: providermock.NewStripe(t), direct: pgtest.Open(t, database.URL())}
	s.app.AnswerWith(func(w http.ResponseWriter, call servertest.Call) {
		if call.Path == "/ship" && s.broken.Load() {
			http.Error(w, "the warehouse is closed", http.StatusServiceUnavailable)
		}
	})
	// The processes migrate through PgBouncer, both at once.
	proctest.Exec(t, s.direct, `drop schema redrive cascade;`+shopSchema)
	databaseURL := pooledURL(t, startPgBouncer(t, database, pgbouncerSettings))

	plainPort, tlsPort := freePort(t), freePort(t)
	s.providerPort = freePort(t)
	s.plainURL, s.consoleURL = fmt.Sprintf("http://127.0.0.1:%d", plainPort), fmt.Sprintf("https://127.0.0.1:%d%s", tlsPort, prefix)
	s.issuerURL = fmt.Sprintf("http://127.0.0.1:%d", s.providerPort)
	config := strings.NewReplacer("$ISSUER", s.issuerURL, "$API_KEY", s.stripe.Key, "$API_URL", s.stripe.URL, "$APP", s.app.URL).Replace(siteConfig)
	s.Installation = proctest.Install(t, databaseURL, s.consoleURL, config)
	s.nodes = []*proctest.Node{s.Serve("hooks,worker"), s.Serve("worker,console")}
	s.transport = startNginx(t, plainPort, tlsPort, s.nodes[0].HooksURL(), s.nodes[1].ConsoleURL())
	return s
}

func (s *site) startProvider(t *testing.T) *proctest.Process {
	return startListener(t, s.providerPort, exec.Command("node", "provider/server.js", strconv.Itoa(s.providerPort), s.consoleURL+"/auth/callback"))
}

func (s *site) callsTo(path string) (calls []servertest.Call) {
	for _, call := range s.app.Calls() {
		if call.Path == path {
			calls = append(calls, call)
		}
	}
	return calls
}

func order(n int) []byte {
	return servertest.StripeEvent(fmt.Sprintf("evt_order_%d", n), "checkout.session.completed",
		fmt.Sprintf(`{"id":"cs_%d","object":"checkout.session","customer_email":"buyer-%[1]d@example.com"}`, n))
}
