package drill

import (
	"fmt"
	"strings"
)

// route is one of the shop's four routes.
type route int

const (
	credit route = iota // SQL
	ship                // HTTP, external
	mail                // HTTP, idempotent
	ledger              // SQL, history
	routes
)

var eventTypes = [routes]string{"invoice.paid", "checkout.session.completed", "charge.succeeded", "customer.subscription.updated"}

// A story is consecutive events of one route, each sent once the one before is acknowledged.
const storyLength = 5

// event is a number from which everything about it follows, so that checks need no record of what was sent.
type event int

func (e event) story() int   { return int(e) / storyLength }
func (e event) step() int    { return int(e) % storyLength }
func (e event) route() route { return route(e.story()) % routes }
func (e event) id() string   { return fmt.Sprintf("evt_%d", e) }

// object names the operation too. A story's first two events ask for the same one; a ledger story has one object.
func (e event) object() string {
	if e.route() == ledger {
		return fmt.Sprintf("obj_%d", e.story())
	}
	return fmt.Sprintf("obj_%d_%d", e.story(), max(e.step(), 1))
}

// repeated events are sent twice at the same moment.
func (e event) repeated() bool { return e.step() == e.story()%storyLength }

// late events are sent after the one that follows them.
func (e event) late() bool { return e.route() == ledger && e.story()%3 == 0 && e.step() == 2 }

func storyEvents(story int) []event {
	events := make([]event, storyLength)
	for step := range events {
		events[step] = event(story*storyLength + step)
	}
	if events[2].late() {
		events[2], events[3] = events[3], events[2]
	}
	return events
}

var padding = strings.Repeat("x", 2200)

func (e event) body() []byte {
	return fmt.Appendf(nil, `{"id":%q,"object":"event","created":%d,"livemode":true,"type":%q,"data":{"object":{"id":%q,"object":"thing","number":%d,"story":%d,"description":%q}}}`,
		e.id(), 1_750_000_000+e.step(), eventTypes[e.route()], e.object(), e, e.story(), padding)
}
