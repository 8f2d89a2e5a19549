package worker_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stripe/stripe-go/v87/webhook"

	"redrive/internal/inbox"
	"redrive/internal/testkit/servertest"
)

func hangUp(w http.ResponseWriter, _ servertest.Call) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	_ = conn.Close()
}

func TestApplicationGetsTheSameBytesSignedAfresh(t *testing.T) {
	r := newRig(t, billingRoute("shop", `secret = "whsec_the_routes_own_secret"`))
	odd := servertest.StripeEvent("evt_odd", "invoice.paid", `{ "z":1.0, "a":"<\u00e9>\u0000`+"\xff"+`", "id":"in_1" }`)
	large := servertest.StripeEvent("evt_large", "invoice.paid", `{"id":"in_2","memo":"`+strings.Repeat("long ", 100_000)+`"}`)
	for i, body := range [][]byte{append(odd, '\n'), large} {
		r.send(body)
		servertest.Until(t, "the call", func() bool { return len(r.App.Calls()) > i })
		call := r.App.Calls()[i]
		same(t, "the bytes are the same", bytes.Equal(call.Body, body), true)
		same(t, "stripe-go's verdict", webhook.ValidatePayload(call.Body, call.Header.Get("Stripe-Signature"), "whsec_the_routes_own_secret"), nil)
		same(t, "headers", []string{call.Header.Get("Content-Type"), call.Header.Get("Redrive-Trigger"), call.Header.Get("Redrive-Attempt")},
			[]string{"application/json", "delivery", "1"})
	}
	says(t, r.attempted("evt_odd", "applied").Get("attempts.0.cause"), "ccepted by the application")
}

func TestAnswersAreClassed(t *testing.T) {
	status := func(code int, header ...string) func(http.ResponseWriter, servertest.Call) {
		return func(w http.ResponseWriter, _ servertest.Call) {
			if header != nil {
				w.Header().Set(header[0], header[1])
			}
			w.WriteHeader(code)
		}
	}
	trickle := func(code int) func(http.ResponseWriter, servertest.Call) {
		return func(w http.ResponseWriter, _ servertest.Call) {
			w.WriteHeader(code)
			for http.NewResponseController(w).Flush() == nil {
				_, _ = w.Write([]byte("."))
				time.Sleep(50 * time.Millisecond)
			}
		}
	}
	for name, c := range map[string]struct {
		answer         func(http.ResponseWriter, servertest.Call)
		outcome, cause string
	}{
		"no content":       {status(204), "applied", "204"},
		"redirect":         {status(302, "Location", "/sign-in"), "failed", "redirects are not followed"},
		"labelled":         {status(422, "Redrive-Error", "OutOfStock"), "failed", "HTTP 422 Unprocessable Entity: OutOfStock"},
		"unavailable":      {status(503), "failed", "HTTP 503"},
		"server error":     {status(500), "unknown", "HTTP 500"},
		"hangs up":         {hangUp, "unknown", "connection was lost"},
		"too slow":         {func(http.ResponseWriter, servertest.Call) { time.Sleep(4 * time.Second) }, "unknown", "No answer within 3s"},
		"trickled success": {trickle(200), "applied", "200"},
		"trickled refusal": {trickle(400), "failed", "HTTP 400"},
		"huge and binary": {func(w http.ResponseWriter, _ servertest.Call) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = w.Write(bytes.Repeat([]byte("\x00\xff\xfe binary "), 2<<20))
		}, "failed", "HTTP 400"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, billingRoute("shop", `timeout = "3s"`))
			r.App.AnswerWith(c.answer)
			r.Accept("evt_1")
			attempt := r.attempted("evt_1", c.outcome).Get("attempts.0")
			says(t, attempt.Get("cause"), c.cause)
			diagnostic := attempt.Get("diagnostic").String()
			same(t, "the diagnostic is bounded text", len(diagnostic) <= 2048 && utf8.ValidString(diagnostic), true)
			same(t, "calls", len(r.App.Calls()), 1)
		})
	}
}

func TestNoConnectionIsASureFailure(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	same(t, "listening", err, nil)
	same(t, "closing", listener.Close(), nil)
	r := newRig(t, billingRoute("shop", fmt.Sprintf(`url = "http://%s/"`, listener.Addr())))
	r.Accept("evt_1")
	says(t, r.attempted("evt_1", "failed").Get("attempts.0.cause"), "No connection")
}

func TestDroppedConnectionIsNotResent(t *testing.T) {
	r := newRig(t, billingRoute("shop", `concurrency = 1`, `retry = ["10ms"]`, `headers = { X-Idempotency-Key = "shop" }`))
	release := make(chan struct{})
	r.App.AnswerWith(func(w http.ResponseWriter, call servertest.Call) {
		if <-release; bytes.Contains(call.Body, []byte("evt_dropped")) {
			hangUp(w, call)
		}
	})
	// The second call reuses the connection of the first.
	r.Accept("evt_first")
	r.waits("evt_first", inbox.StatusRunning)
	r.Accept("evt_dropped")
	close(release)
	r.Reaches("evt_dropped", "failed")
	same(t, "calls", r.called("id"), []string{"evt_first", "evt_dropped"})
}

func TestRetriesFollowTheScheduleUnderOneKey(t *testing.T) {
	r := newRig(t, billingRoute("shop", `retry = ["10ms", "10ms"]`, `headers = { Authorization = "Bearer plain-route-credential" }`))
	r.App.AnswerWith(func(w http.ResponseWriter, call servertest.Call) {
		http.Error(w, "Refused: "+call.Header.Get("Authorization"), http.StatusForbidden)
	})
	r.Accept("evt_1")
	r.Reaches("evt_1", "failed")
	r.do("replay", "evt_1")
	event := r.attempted("evt_1", "failed", "failed", "failed", "failed", "failed", "failed")
	same(t, "triggers", event.Get("attempts.#.trigger").Raw, `["delivery","retry","retry","replay","retry","retry"]`)
	says(t, event.Get("attempts.0.diagnostic"), "Refused")
	same(t, "the credential is stored", strings.Contains(r.value(`select string_agg(a::text, '') from redrive.attempts a`), "plain-route-credential"), false)
	calls := r.App.Calls()
	same(t, "calls", len(calls), 6)
	same(t, "the last key", calls[5].Header.Get("Idempotency-Key"), calls[0].Header.Get("Idempotency-Key"))
	same(t, "the request's outcome", r.value(`select string_agg(outcome, ',') from redrive.audit where action = 'outcome'`), "failed")
	r.countsAreExact()
}

func TestRetryAfterIsHonouredWithinBounds(t *testing.T) {
	r := newRig(t, billingRoute("shop", `retry = ["5m"]`))
	for header, minutes := range map[string]string{
		"1200": "20", "31536000": "60", "nonsense": "5", "-4": "5",
		time.Now().Add(30 * time.Minute).UTC().Format(http.TimeFormat): "30",
	} {
		r.App.AnswerWith(func(w http.ResponseWriter, _ servertest.Call) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		id := fmt.Sprintf("evt_%x", header)
		r.Accept(id)
		r.waits(id, inbox.StatusRetry)
		same(t, "the delay for "+header, r.value(`
			select 5 * round(extract(epoch from due_at - received_at) / 300) from redrive.event_states where event_id = $1`, id), minutes)
	}
}

func TestSlowRouteDelaysNoOtherAndShutdownWaitsForIt(t *testing.T) {
	r := newRig(t, billingRoute("slow", `types = ["invoice.paid"]`, `concurrency = 1`), billingRoute("quick"))
	release := make(chan struct{})
	r.App.AnswerWith(func(_ http.ResponseWriter, call servertest.Call) {
		if call.Path == "/slow" {
			<-release
		}
	})
	r.send(paid("evt_slow", "in_1"), changed("evt_quick", "sub_1", "active", 0))
	r.Reaches("evt_quick", "done")
	r.waits("evt_slow", inbox.StatusRunning)
	same(t, "replaying a running event", r.act("operator", "replay", "evt_slow", false), http.StatusConflict)
	time.AfterFunc(200*time.Millisecond, func() { close(release) })
	r.Stop()
	r.waits("evt_slow", inbox.StatusDone)
}

func TestChangingWordsDoNotMultiplyCauses(t *testing.T) {
	r := newRig(t, billingRoute("shop"))
	r.App.AnswerWith(func(w http.ResponseWriter, _ servertest.Call) {
		word := strings.Repeat("la", len(r.App.Calls())%12+1) + strings.Repeat(" oh", len(r.App.Calls())/12)
		w.Header().Set("Redrive-Error", word)
		http.Error(w, word, http.StatusBadRequest)
	})
	for i := range 60 {
		r.Accept(fmt.Sprint("evt_", i))
		r.waits(fmt.Sprint("evt_", i), inbox.StatusFailed)
	}
	same(t, "causes", r.value(`select count(*) from redrive.causes`), "26")
}
