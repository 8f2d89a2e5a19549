package review_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/provider"
	"redrive/internal/review"
	"redrive/internal/testkit/accesstest"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/vault"
)

const sceneConfig = `
[sources.billing]
provider = "stripe"
owner = "Payments on-call"
secrets = ["whsec_sceneSceneSceneSceneScene00001"]
api_key = "rk_live_scene"
api_url = "http://127.0.0.1:9"
ignore = ["balance.*"]

[sources.shop]
provider = "stripe"
owner = "Shop team"
secrets = ["whsec_sceneSceneSceneSceneScene00002"]

[[routes]]
name = "fulfilment"
source = "billing"
types = ["checkout.session.completed"]
ordering = "independent"
url = "http://127.0.0.1:9/fulfil"
owner = "Warehouse"
operation_key = "fulfil:{data.object.id}"
effect = "Ships goods"
retry = []

[[routes]]
name = "ledger"
source = "billing"
types = ["invoice.*"]
ordering = "history"
url = "http://127.0.0.1:9/ledger"
side_effects = "none"
retry = []

[[routes]]
name = "entitlements"
source = "billing"
types = ["customer.subscription.*"]
ordering = "latest"
url = "http://127.0.0.1:9/entitle"
side_effects = "idempotent"
retry = []

[[routes]]
name = "receipts"
source = "billing"
types = ["charge.*"]
ordering = "independent"
url = "http://127.0.0.1:9/receipt"
side_effects = "idempotent"
retry = ["1h"]

[[routes]]
name = "orders"
source = "shop"
types = ["*"]
ordering = "independent"
url = "http://127.0.0.1:9/order"
retry = []
`

// scene is a real inbox whose events the test itself works, so that each can be left in a chosen state.
type scene struct {
	*review.Service
	t                 testing.TB
	pool              *pgxpool.Pool
	cfg               *config.Config
	vault             *vault.Vault
	trail             *audit.Trail
	inbox             *inbox.Inbox
	access            *access.Service
	support, operator *access.Principal
	clock             int64 // the provider's, one second an event
}

func newScene(t testing.TB) *scene { return sceneOn(t, pgtest.New(t), sceneConfig) }

func sceneOn(t testing.TB, pool *pgxpool.Pool, toml string) *scene {
	s := &scene{t: t, pool: pool, vault: pgtest.Vault(t, pool), clock: time.Now().Unix() - 10000}
	s.cfg, s.trail = assert.Must(config.Parse("redrive.toml", []byte(toml))), audit.New(s.vault)
	s.inbox, s.access = inbox.New(pool, s.cfg, s.vault, s.trail), access.New(pool, s.cfg, s.vault, s.trail)
	s.ok(s.inbox.Start(t.Context()))
	s.Service = review.New(pool, s.cfg, s.vault, s.trail, s.inbox, s.access)
	s.support, s.operator = s.as("support"), s.as("operator")
	return s
}

func (s *scene) ok(err error) {
	s.t.Helper()
	assert.NoError(s.t, err)
}

func (s *scene) as(role string, sources ...string) *access.Principal {
	return accesstest.Principal(s.t, s.access, role, sources...)
}

func (s *scene) sql(statement string, args ...any) {
	s.t.Helper()
	_, err := s.pool.Exec(s.t.Context(), statement, args...)
	s.ok(err)
}

func (s *scene) workerIsLive() { s.ok(s.inbox.Heartbeat(s.t.Context(), 1, nil)) }

func (s *scene) fold() { s.ok(s.inbox.Fold(s.t.Context())) }

var objectKinds = map[string]string{"cs": "checkout.session", "in": "invoice", "sub": "subscription", "ch": "charge"}

// receive stores an event whose customer's address is made from the object's id.
func (s *scene) receive(source, eventID, eventType, object string) int64 {
	return s.receiveFor(source, eventID, eventType, object, "buyer-of-"+object+"@example.com")
}

func (s *scene) receiveFor(source, eventID, eventType, object, email string) int64 {
	s.clock++
	prefix, _, _ := strings.Cut(object, "_")
	body := fmt.Sprintf(`{"id":%q,"object":"event","api_version":"2024-06-20","type":%q,"created":%d,"livemode":true,`+
		`"data":{"object":{"id":%q,"object":%q,"status":"paid","customer_email":%q,"customer_name":"Hidden Name"}}}`,
		eventID, eventType, s.clock, object, objectKinds[prefix], email)
	return s.accept(inbox.Arrival{Source: s.cfg.Sources[source], Message: jsonMessage(body), Origin: inbox.FromWebhook})
}

func jsonMessage(body string) provider.Message {
	return provider.Message{Header: http.Header{"Content-Type": {"application/json"}}, Body: []byte(body)}
}

func (s *scene) accept(a inbox.Arrival) int64 {
	return assert.Must(s.inbox.Accept(s.t.Context(), a)).Event
}

var (
	accepted    = inbox.Result{Outcome: inbox.OutcomeApplied}
	refused     = inbox.Result{Outcome: inbox.OutcomeFailed, Cause: "The application answered 422", Diagnostic: "BookingError: the period is closed"}
	unreachable = inbox.Result{Outcome: inbox.OutcomeFailed, Cause: "The connection was refused"}
	timedOut    = inbox.Result{Outcome: inbox.OutcomeUnknown, Cause: "No answer within 30s"}
	throttled   = inbox.Result{Cause: "The provider is throttling", Wait: time.Hour}
)

func (s *scene) turn(route string, results []inbox.Result, free int) []*inbox.Claim {
	feed := s.inbox.Feed(s.cfg.Route(route))
	assert.Must(s.inbox.Poll(s.t.Context()))
	return assert.Must(s.inbox.Turn(s.t.Context(), feed, results, free))
}

// work ends every attempt that the route can start with the same result.
func (s *scene) work(route string, result inbox.Result) {
	for claims := s.turn(route, nil, 500); len(claims) > 0; claims = s.turn(route, nil, 500) {
		results := make([]inbox.Result, len(claims))
		for i, claim := range claims {
			results[i] = result
			results[i].Claim = claim
		}
		s.turn(route, results, 0)
	}
}

func (s *scene) command(action audit.Action, source string, id int64) {
	s.t.Helper()
	verdicts := assert.Must(s.inbox.Act(s.t.Context(), inbox.Command{
		Action: action, Source: source, Targets: []inbox.Target{{Event: id}}, Actor: s.operator.Actor, Reason: "handler fixed",
	}))
	assert.Equal(s.t, "refusal", verdicts[0].Refusal, "")
}

func (s *scene) pause(route string) {
	s.ok(s.inbox.SetPaused(s.t.Context(), s.cfg.Route(route), true, s.operator.Actor, "bad deploy"))
}

func (s *scene) detail(p *access.Principal, id int64) review.EventDetail {
	return assert.Must(s.Event(s.t.Context(), p, id))
}

func providerIDs(events []review.Event) string {
	ids := make([]string, len(events))
	for i, e := range events {
		ids[i] = e.EventID
	}
	return strings.Join(ids, " ")
}

func mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not mention %q", text, part)
		}
	}
}

// conceals looks at everything in a view, whether or not the API would encode it.
func conceals(t testing.TB, view any, secrets ...string) {
	t.Helper()
	text := string(assert.Must(json.Marshal(view))) + fmt.Sprintf("%+v", view)
	if at := slices.IndexFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }); at >= 0 {
		t.Errorf("%T shows %q: %s", view, secrets[at], text)
	}
}

func faultOf[T any](_ T, err error) fault.Code { return fault.CodeOf(err) }
