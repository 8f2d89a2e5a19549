package worker_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"redrive/internal/testkit/servertest"
)

const (
	modelObjects  = 8
	modelVersions = 5
	quickRetry    = `retry = ["5ms", "20ms"]`
)

var modelRoutes = []string{
	billingRoute("ship", byInvoice, quickRetry),
	billingRoute("books", bookLocal, quickRetry, `types = ["charge.updated"]`, `ordering = "history"`),
	billingRoute("view", quickRetry, `ordering = "latest"`, `side_effects = "idempotent"`),
}

// shop is the model: what the application has really done, whatever it answered.
type shop struct {
	mu        sync.Mutex
	dice      *rand.Rand
	faulty    bool
	shipped   map[string]int
	version   map[string]int64
	confirmed map[string]int64 // the newest version that Redrive was told about
	regressed []string
}

func (s *shop) answer(w http.ResponseWriter, call servertest.Call) {
	s.mu.Lock()
	fault, pause := s.dice.IntN(8), time.Duration(s.dice.IntN(15))*time.Millisecond
	if !s.faulty {
		fault = -1
	}
	object := gjson.GetBytes(call.Body, "data.object")
	switch id := object.Get("id").Str; {
	case fault == 0 || fault == 1 || fault == 2: // does nothing
	case call.Path == "/ship":
		s.shipped[id]++
	default:
		if object.Get("status").Int() < s.confirmed[id] {
			s.regressed = append(s.regressed, id)
		}
		if s.version[id] = object.Get("status").Int(); fault != 3 && fault != 4 {
			s.confirmed[id] = s.version[id]
		}
	}
	s.mu.Unlock()
	time.Sleep(pause)
	switch fault {
	case 0, 1:
		w.WriteHeader(http.StatusServiceUnavailable)
	case 2, 3:
		w.WriteHeader(http.StatusInternalServerError)
	case 4:
		hangUp(w, call)
	}
}

// modelDeliveries are every object's events, some repeated, in any order.
func modelDeliveries(dice *rand.Rand) (bodies [][]byte) {
	for object := range modelObjects {
		for version := range modelVersions {
			name := fmt.Sprintf("%d_%d", object, version)
			charge := strings.NewReplacer("customer.subscription", "charge", `"subscription"`, `"charge"`).
				Replace(string(changed("evt_books_"+name, fmt.Sprint("ch_", object), "", version)))
			for _, body := range [][]byte{
				paid("evt_ship_"+name, fmt.Sprint("in_", object, "_", version/3)), []byte(charge),
				changed("evt_view_"+name, fmt.Sprint("sub_", object), strconv.Itoa(version), version),
			} {
				for range 1 + dice.IntN(3)/2 {
					bodies = append(bodies, body)
				}
			}
		}
	}
	dice.Shuffle(len(bodies), func(i, j int) { bodies[i], bodies[j] = bodies[j], bodies[i] })
	return bodies
}

// The seed fixes the deliveries and the faults; the scheduler adds its own disorder.
func TestPromisesHoldUnderDisorder(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			dice := rand.New(rand.NewPCG(seed, 1))
			model := &shop{
				dice: rand.New(rand.NewPCG(seed, 2)), faulty: true,
				shipped: map[string]int{}, version: map[string]int64{}, confirmed: map[string]int64{},
			}
			a := newRig(t, modelRoutes...)
			b := a.beside(modelRoutes...)
			a.App.AnswerWith(model.answer)
			a.exec(ledger + fmt.Sprintf(`; insert into faults values ('evt_books_1_%d', 'raise'), ('evt_books_2_%d', 'deferred')`,
				dice.IntN(modelVersions), dice.IntN(modelVersions)))

			bodies := modelDeliveries(dice)
			var delivered atomic.Int64
			var senders sync.WaitGroup
			for lane, process := range []*rig{a, b, a, b} {
				senders.Go(func() {
					for i := lane; i < len(bodies); i += 4 {
						for process.Deliver("billing", bodies[i]).Status != http.StatusOK {
							time.Sleep(time.Millisecond)
						}
						delivered.Add(1)
						time.Sleep(time.Duration(i%7) * 2 * time.Millisecond)
					}
				})
			}
			replays := 0
			for delivered.Load() < int64(len(bodies)) {
				replays += a.meddle(dice)
			}
			senders.Wait()

			// Stopping lets the calls of lost leases land before a person looks at the shop.
			b.Stop()
			a = a.restart(modelRoutes...)
			model.mu.Lock()
			model.faulty = false
			model.mu.Unlock()
			a.exec(`delete from faults`)
			servertest.Until(t, "everything is done", func() bool {
				replays += a.settle(model)
				return a.value(`select count(*) from redrive.event_states where state <> 'done'`) == "0"
			})
			a.Stop()
			a.checkPromises(model, len(bodies), replays)
		})
	}
}

// meddle loses leases and replays at random, and returns how many replays were taken.
func (r *rig) meddle(dice *rand.Rand) (replays int) {
	// A call that outlives its lease can land late, which only an idempotent application can guard against.
	r.stealLeases("%/(ship|books)")
	// Replaying a settled event whose outcome is known must never repeat an operation.
	id := r.value(`select id from redrive.event_states where state = 'done' or state = 'failed' and effect <> 'unknown'
		order by md5(event_id || $1) limit 1`, strconv.Itoa(dice.Int()))
	if id == "" {
		return 0
	}
	path := "/events/" + id + "/replay"
	same(r.t, "a replay by support", r.API("support", http.MethodPost, path, `{"reason":"meddling"}`).Status, http.StatusForbidden)
	same(r.t, "a replay", r.API("operator", http.MethodPost, path, `{"reason":"meddling"}`).Status, http.StatusAccepted)
	return 1
}

// settle does what a careful operator would with each failed event.
func (r *rig) settle(model *shop) (replays int) {
	for _, event := range r.API("operator", http.MethodGet, "/events?limit=500", "").Get("events").Array() {
		state := event.Get("state").Str
		same(r.t, "a reason and an owner for "+event.Raw, state == "done" || event.Get("reason").Str != "" && event.Get("owner").Str != "", true)
		if state != "failed" {
			continue
		}
		model.mu.Lock()
		shipped := model.shipped[event.Get("object_id").Str] > 0
		model.mu.Unlock()
		action := "replay"
		if shipped {
			action = "mark-done"
		}
		if r.API("operator", http.MethodPost, "/events/"+event.Get("id").Str+"/"+action, `{"reason":"checked"}`).Status/100 == 2 && !shipped {
			replays++
		}
	}
	return replays
}

func (r *rig) checkPromises(model *shop, deliveries, replays int) {
	t, events := r.t, modelObjects*modelVersions
	same(t, "events", r.value(`select count(*) from redrive.events`), strconv.Itoa(3*events))
	same(t, "every acknowledgement is counted", r.value(`select sum(deliveries) >= $1 from redrive.events`, deliveries), "true")
	for object := range modelObjects {
		for part := range 2 {
			invoice := fmt.Sprint("in_", object, "_", part)
			same(t, "shipments of "+invoice, model.shipped[invoice], 1)
		}
		same(t, "the version in the projection", model.version[fmt.Sprint("sub_", object)], modelVersions-1)
	}
	same(t, "bookings", r.value(`select count(*) || '/' || count(distinct operation) from ledger`), fmt.Sprint(events, "/", events))
	same(t, "bookings out of order and not marked late", r.value(`
		select string_agg(operation, ',') from ledger l
		where exists (select from ledger earlier where earlier.n < l.n and earlier.event->'object_id' = l.event->'object_id'
		              and earlier.operation > l.operation)
		  and not exists (select from redrive.attempts a join redrive.events e on e.id = a.event where e.event_id = l.operation and a.late)`), "")
	same(t, "replays on record", r.value(`select count(*) from redrive.audit where action = 'replay' and allowed`), strconv.Itoa(replays))
	same(t, "outcomes on record", r.value(`select count(distinct request) from redrive.audit where action = 'outcome'`), strconv.Itoa(replays))
	same(t, "projections set back", model.regressed, nil)
	r.countsAreExact()
}
