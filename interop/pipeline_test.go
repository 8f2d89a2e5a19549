//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
	"redrive/internal/testkit/servertest"
)

func TestNamedStatementsAreRefusedWithTheFix(t *testing.T) {
	pgbouncerURL := startPgBouncer(t, pgtest.NewServer(t), withoutPreparedStatements(t))
	node := proctest.Install(t, pgbouncerURL, "", servertest.Billing).Serve(proctest.All)
	fix := strings.TrimPrefix(pooledURL(t, ""), "?")
	if status := node.Wait(); status == 0 || !strings.Contains(node.Log(), fix) {
		t.Errorf("exit status %d, want a failure that names %s:\n%s", status, fix, node.Log())
	}
}

func TestEverythingBehindNginxAndPgBouncer(t *testing.T) {
	for name, settings := range map[string]string{"as in the manual": "", "with the smallest pool": "default_pool_size = 2"} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, settings)
			lead := s.API(s.plainURL+prefix, "lead")
			s.receivesAndDelivers(t, lead)
			s.keepsOrderAndEmits(t, lead)
			s.fetchesAndReconciles(t, lead)
			s.replaysAndExports(t, lead)
			s.Run("audit", "verify")
			for _, node := range s.nodes {
				node.Terminate()
				for line := range strings.Lines(node.Log()) {
					if gjson.Get(line, "level").Str != "INFO" {
						t.Errorf("a process logged trouble: %s", line)
					}
				}
			}
		})
	}
}

// cli runs a command that goes through the API.
func (s *site) cli(t *testing.T, api proctest.API, args ...string) string {
	t.Helper()
	command := s.Command(args...)
	command.Env = append(command.Env, "REDRIVE_URL="+api.URL, "REDRIVE_TOKEN="+api.Token)
	return proctest.Run(t, command)
}

func (s *site) receivesAndDelivers(t *testing.T, lead proctest.API) {
	// Over nginx's default limit of 1 MB.
	large := servertest.StripeEvent("evt_large", "checkout.session.completed",
		fmt.Sprintf(`{ "id":"cs_large", "object":"checkout.session", "note":"<\u00e9>%s" }`, strings.Repeat("x", 5<<20)))
	proctest.Deliver(t, s.plainURL, large, large)
	assert.Equal(t, "deliveries", lead.Reaches("evt_large", "done").Get("deliveries").Int(), 2)
	if calls := s.callsTo("/ship"); len(calls) != 1 || !bytes.Equal(calls[0].Body, large) {
		t.Errorf("%d calls, want one with the bytes that were sent", len(calls))
	}

	reply, err := proctest.Post(t.Context(), s.plainURL, "whsec_not_the_right_one", order(0))
	assert.NoError(t, err)
	assert.Equal(t, "the answer to a wrong signature", reply.Status, http.StatusUnauthorized)
	servertest.Until(t, "the rejection is counted", func() bool { return strings.Contains(lead.Get("/rejections").Body, "signature") })
}

func (s *site) keepsOrderAndEmits(t *testing.T, lead proctest.API) {
	const invoices, steps = 20, 10
	s.cli(t, lead, "pause", "ledger", "--reason=Let the events gather")
	var senders sync.WaitGroup
	for invoice := range invoices {
		senders.Go(func() {
			for step := steps; step > 0; step-- {
				event := fmt.Appendf(nil, `{"id":"evt_%d_%d","object":"event","created":%d,"livemode":true,"type":"invoice.updated","data":{"object":{"id":"in_%[1]d","object":"invoice","step":%[2]d}}}`,
					invoice, step, 1_750_000_000+step)
				if reply, err := proctest.Post(t.Context(), s.plainURL, servertest.Secret, event); reply.Status != http.StatusOK {
					t.Errorf("an event was answered with %d, %v", reply.Status, err)
				}
			}
		})
	}
	senders.Wait()
	s.cli(t, lead, "resume", "ledger", "--reason=All have arrived")
	servertest.Until(t, "every receipt is sent", func() bool { return len(s.callsTo("/receipt")) >= invoices*steps })
	s.cli(t, lead, "drain", "--timeout=1m")
	assert.Equal(t, "receipts", len(s.callsTo("/receipt")), invoices*steps)
	assert.Equal(t, "invoices booked once and in order", proctest.Select[int](t, s.direct, `
		select count(*) from (select array_agg(step order by position) steps from shop.ledger group by invoice) booked
		where steps = array(select generate_series(1, $1::int))`, steps), invoices)
}

func (s *site) fetchesAndReconciles(t *testing.T, lead proctest.API) {
	s.stripe.SetObject("", []byte(`{"id":"sub_1","object":"subscription","status":"active"}`))
	s.stripe.AddEvent(servertest.StripeEvent("evt_lost", "customer.subscription.created", `{"id":"sub_1","object":"subscription","status":"incomplete"}`))
	s.cli(t, lead, "reconcile", "billing", "--reason=A webhook went missing")
	lead.Reaches("evt_lost", "done")
	assert.Equal(t, "the status that the application got", gjson.GetBytes(s.callsTo("/access")[0].Body, "data.object.status").Str, "active")
}

func (s *site) replaysAndExports(t *testing.T, lead proctest.API) {
	const orders = 30
	s.broken.Store(true)
	for n := range orders {
		proctest.Deliver(t, s.plainURL, order(n))
	}
	servertest.Until(t, "every order has failed", func() bool { return lead.Get("/summary").Get("states.failed").Int() == orders })
	assert.Equal(t, "events exported", strings.Count(s.cli(t, lead, "export", "--state=failed", "--reveal", "--reason=For the warehouse"), "body_base64"), orders)
	for _, path := range []string{"/overview", "/delays", "/causes", "/filters", "/batches", "/audit/holders", "/audit/status"} {
		lead.Get(path)
	}

	s.broken.Store(false)
	s.cli(t, lead, "replay", "evt_order_0", "--reason=The warehouse is open", "--wait")
	batch := gjson.Get(s.cli(t, lead, "batch", "preview", "replay", "--state=failed", "--json"), "id").Str
	s.cli(t, lead, "batch", "start", batch, "--reason=The warehouse is open")
	assert.Equal(t, "events that the batch replayed", lead.Get("/batches/"+batch).Get("succeeded").Int(), orders-1)
	assert.Equal(t, "failed events", lead.Get("/summary").Get("states.failed").Int(), 0)

	records := strings.Count(s.cli(t, lead, "audit", "export", "--format=jsonl"), "\n") + 1
	if least := 2 * orders; records < least {
		t.Errorf("the audit export has %d records, want a request and an outcome for each of %d replays", records, orders)
	}
	lead.Post("/audit/verify", struct{}{})
}
