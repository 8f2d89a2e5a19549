package inbox

import (
	"context"

	"redrive/internal/config"
	"redrive/internal/provider"
)

// rerouting is a new route for an event whose old one is gone, or never took it.
type rerouting struct {
	routing
	subject
	template string
}

// routeAfresh returns a refusal if today's configuration would not run the event either.
func (c *change) routeAfresh(s *step, source *config.Source, event provider.Event) string {
	e, r := s.entry, c.in.route(source, event)
	// Once an event has had a key, that key is what its earlier attempts were made under.
	frozen := e.route != "" && (e.template == "" || e.operation.Valid)
	if r.route == nil || r.status != StatusReady && !frozen {
		return "The configuration still does not take this event. " + r.reason + "."
	}
	s.Route = r.route
	s.rerouted = &rerouting{routing: r, subject: subjectOf(event), template: r.route.Key.String()}
	if frozen {
		s.rerouted.template, s.rerouted.operation, s.rerouted.operationKey = e.template, e.operation, e.operationKey
	} else if r.operation.Valid && Storable(event.Account) != e.Account {
		return "The event was stored without its account, so its operation key would not match. Have the provider send it again."
	}
	return ""
}

func (c *change) reroute(ctx context.Context, steps []*step) error {
	kinds := map[kind]int32{}
	for _, s := range steps {
		e, r := s.entry, s.rerouted
		if r == nil {
			continue
		}
		k := kind{source: e.Source, eventType: r.eventType, route: r.route.Name, template: r.template}
		if kinds[k] == 0 {
			id, err := ensureKind(ctx, c.tx, k)
			if err != nil {
				return err
			}
			kinds[k] = id
		}
		e.kindID, e.route, e.template, e.subject = kinds[k], k.route, k.template, r.subject
		e.operation, e.operationKey = r.operation, r.operationKey
		c.batch.Queue(`
			update redrive.events
			set kind = $2::int, object_kind = $3::text, object_id = $4::text, occurred_at = $5::timestamptz,
			    operation = $6::uuid, operation_key = $7::text
			where id = $1::bigint`, e.id, e.kindID, e.objectKind, e.objectID, e.occurredAt, e.operation, e.operationKey)
	}
	return nil
}
