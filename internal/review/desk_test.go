package review_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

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
	"redrive/internal/testkit/providermock"
	"redrive/internal/testkit/servertest"
	"redrive/internal/vault"
	"redrive/internal/worker"
)

const deskConfig = `
[roles.lead]
permissions = ["events.view", "events.replay", "events.force", "events.triage", "payload.reveal", "payload.erase"]
[roles.privacy]
permissions = ["payload.erase"]

[sources.billing]
provider = "stripe"
owner = "Payments"
secrets = ["whsec_billing_secret"]
api_key = "API_KEY"
api_url = "API_URL"

[sources.shop]
provider = "stripe"
owner = "Shop"
secrets = ["whsec_shop_secret"]

[[routes]]
name = "ship"
source = "billing"
types = ["invoice.paid"]
ordering = "independent"
url = "APP"
effect = "Ships goods"
retry = []

[[routes]]
name = "orders"
source = "billing"
types = ["order.paid"]
ordering = "independent"
url = "APP"
operation_key = "fulfil order:{data.object.id}"
side_effects = "idempotent"
retry = []

[[routes]]
name = "ledger"
source = "billing"
types = ["charge.succeeded"]
ordering = "history"
url = "APP"
side_effects = "none"
retry = []

[[routes]]
name = "plans"
source = "billing"
types = ["customer.subscription.updated"]
ordering = "latest"
url = "APP"
side_effects = "none"
retry = []

[[routes]]
name = "mail"
source = "shop"
types = ["invoice.paid"]
ordering = "independent"
url = "APP"
side_effects = "none"
retry = []
`

// desk is a whole Redrive in front of an application whose answers a test chooses.
type desk struct {
	*review.Service
	t        testing.TB
	ctx      context.Context
	url      string
	pool     *pgxpool.Pool
	toml     string
	cfg      *config.Config
	vault    *vault.Vault
	inbox    *inbox.Inbox
	access   *access.Service
	stripe   *providermock.Stripe
	operator *access.Principal
	auditor  *access.Principal

	mu     sync.Mutex
	answer func(eventID string) int
	calls  []string
}

func newDesk(t testing.TB) *desk {
	t.Helper()
	slog.SetLogLoggerLevel(slog.LevelWarn) // a worker logs every failed attempt
	d := &desk{t: t, ctx: t.Context(), url: pgtest.URL(t), stripe: providermock.NewStripe(t)}
	d.answerWith(http.StatusServiceUnavailable)
	app := httptest.NewServer(http.HandlerFunc(d.handle))
	t.Cleanup(app.Close)
	d.pool = pgtest.Open(t, d.url)
	d.vault = pgtest.Vault(t, d.pool)
	d.toml = strings.NewReplacer("APP", app.URL, "API_KEY", d.stripe.Key, "API_URL", d.stripe.URL).Replace(deskConfig)
	d.restart()
	d.operator, d.auditor = d.as("operator"), d.as("auditor")
	return d
}

// restart builds what a new process would, with some pairs of words replaced in the configuration.
func (d *desk) restart(replacements ...string) {
	d.t.Helper()
	var err error
	d.cfg, err = config.Parse("redrive.toml", []byte(strings.NewReplacer(replacements...).Replace(d.toml)))
	d.ok(err)
	trail := audit.New(d.vault)
	d.inbox, d.access = inbox.New(d.pool, d.cfg, d.vault, trail), access.New(d.pool, d.cfg, d.vault, trail)
	d.ok(d.inbox.Start(d.ctx))
	d.Service = review.New(d.pool, d.cfg, d.vault, trail, d.inbox, d.access)
}

func (d *desk) handle(w http.ResponseWriter, r *http.Request) {
	var event struct{ ID string }
	if err := json.NewDecoder(r.Body).Decode(&event); err != nil {
		d.t.Errorf("the application got an unreadable body: %v", err)
	}
	d.mu.Lock()
	d.calls = append(d.calls, event.ID)
	answer := d.answer
	d.mu.Unlock()
	w.WriteHeader(answer(event.ID))
}

// answerBy sets the application's answers, and forgets its calls so far.
func (d *desk) answerBy(answer func(eventID string) int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.answer, d.calls = answer, nil
}

func (d *desk) answerWith(status int) { d.answerBy(func(string) int { return status }) }

func (d *desk) called() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.calls)
}

func (d *desk) background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(d.ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() { cancel(); running.Wait() }
	d.t.Cleanup(stop)
	return stop
}

func (d *desk) work() (stop func()) {
	assert.NoError(d.t, worker.EnrolSources(d.t.Context(), d.pool, d.cfg))
	w := worker.New(d.inbox, d.pool, d.cfg, d.url)
	return d.background(func(ctx context.Context) {
		if err := w.Run(ctx); err != nil && ctx.Err() == nil {
			d.t.Errorf("the worker stopped: %v", err)
		}
	})
}

func (d *desk) feed() (stop func()) { return d.background(d.RunBatches) }

func (d *desk) as(role string, sources ...string) *access.Principal {
	return accesstest.Principal(d.t, d.access, role, sources...)
}

const firstSecond = 1_700_000_000

// delivery describes a Stripe event. Only the id is needed.
type delivery struct {
	id, source, eventType, object, customer, email string
	second                                         int
}

func (e delivery) body() []byte {
	return fmt.Appendf(nil, `{"id":%q,"object":"event","type":%q,"created":%d,"livemode":true,`+
		`"data":{"object":{"id":%q,"object":"invoice","customer":%q,"customer_email":%q,"amount":2000}}}`,
		e.id, cmp.Or(e.eventType, "invoice.paid"), firstSecond+e.second, cmp.Or(e.object, "in_"+e.id), e.customer, cmp.Or(e.email, "buyer@example.com"))
}

// numbered makes n events like the given one, a second apart, with its id as their prefix.
func numbered(n int, like delivery) []delivery {
	events := make([]delivery, n)
	for i := range events {
		events[i] = like
		events[i].id, events[i].second = fmt.Sprintf("%s_%d", like.id, i), like.second+i
	}
	return events
}

func (d *desk) receive(events ...delivery) []int64 {
	d.t.Helper()
	ids := make([]int64, len(events))
	var group errgroup.Group
	group.SetLimit(64)
	for i, e := range events {
		group.Go(func() error {
			receipt, err := d.inbox.Accept(d.ctx, inbox.Arrival{
				Source: d.cfg.Sources[cmp.Or(e.source, "billing")], Origin: inbox.FromWebhook,
				Message: provider.Message{Header: http.Header{"Content-Type": {"application/json"}}, Body: e.body()},
			})
			ids[i] = receipt.Event
			return err
		})
	}
	d.ok(group.Wait())
	return ids
}

// process receives the events and runs a worker only until nothing more can move.
func (d *desk) process(events ...delivery) []int64 {
	d.t.Helper()
	ids := d.receive(events...)
	defer d.work()()
	d.until("the queue drains", func() bool { return d.count(`redrive.queue WHERE status IN ('ready', 'running')`) == 0 })
	return ids
}

func (d *desk) ok(err error) {
	d.t.Helper()
	assert.NoError(d.t, err)
}

func (d *desk) refused(err error, want fault.Code) {
	d.t.Helper()
	if fault.CodeOf(err) != want {
		d.t.Fatalf("got error %v (%q), want %q", err, fault.CodeOf(err), want)
	}
}

// same compares by printed form, so that numbers and strings of any named type can be given as literals.
func (d *desk) same(what string, got, want any) {
	d.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		d.t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (d *desk) until(what string, reached func() bool) {
	d.t.Helper()
	servertest.Until(d.t, what, reached)
}

func (d *desk) exec(sql string, args ...any) {
	d.t.Helper()
	_, err := d.pool.Exec(d.ctx, sql, args...)
	d.ok(err)
}

func (d *desk) count(from string, args ...any) (n int) {
	d.t.Helper()
	d.ok(d.pool.QueryRow(d.ctx, `SELECT count(*) FROM `+from, args...).Scan(&n))
	return n
}

func (d *desk) inState(state inbox.State) int {
	return d.count(`redrive.event_states WHERE state = $1`, string(state))
}

func (d *desk) event(id int64) review.EventDetail {
	d.t.Helper()
	event, err := d.Event(d.ctx, d.operator, id)
	d.ok(err)
	return event
}

func (d *desk) trail(q review.AuditQuery) []review.AuditRecord {
	d.t.Helper()
	q.Limit = review.MaxLimit
	page, err := d.Audit(d.ctx, d.auditor, q)
	d.ok(err)
	return page.Records
}

// breakTrail makes every later append fail.
func (d *desk) breakTrail() {
	d.exec(`ALTER TABLE redrive.audit ADD CONSTRAINT broken CHECK (false) NOT VALID`)
}

func (d *desk) act(id int64, action audit.Action) {
	d.t.Helper()
	_, err := d.Act(d.ctx, d.operator, id, action, review.ActionRequest{Reason: "checked"})
	d.ok(err)
}
