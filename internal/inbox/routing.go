package inbox

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/config"
	"redrive/internal/provider"
)

// routing is what today's configuration makes of an event.
type routing struct {
	status Status
	reason string
	class  CauseClass // empty unless somebody has to look at it
	route  *config.Route

	operation    pgtype.UUID
	operationKey string // masked
}

func unsupported(reason string) routing {
	return routing{status: StatusUnsupported, class: CauseUnsupported, reason: reason}
}

func unreadable(err error) routing { return unsupported("Unreadable: " + err.Error()) }

func (in *Inbox) route(source *config.Source, e provider.Event) routing {
	switch {
	case source.Ignores(e.Type):
		return routing{status: StatusDismissed, reason: "Its type is on the source's ignore list"}
	case e.Unsupported != "":
		return unsupported(e.Unsupported)
	case e.Account != "" && len(source.Accounts) > 0 && !slices.Contains(source.Accounts, e.Account):
		return unsupported("Its account is not among the source's accounts")
	}
	declinedBy := ""
	for _, route := range source.Routes {
		if !route.TakesType(e.Type) {
			continue
		}
		if !route.When(e.Document) {
			declinedBy = route.Name
			continue
		}
		r := routing{status: StatusReady, route: route}
		var err error
		if r.operation, r.operationKey, err = in.operation(route.Key, source, e); err != nil {
			r.status, r.class, r.reason = StatusFailed, CauseRoute, "No operation key: "+err.Error()
		}
		return r
	}
	if declinedBy != "" {
		return routing{status: StatusDismissed, reason: fmt.Sprintf("It does not meet the when condition of route %s", declinedBy)}
	}
	return unsupported("No route takes the type " + Storable(e.Type))
}

// operation renders a key; without a template the event is its own operation and has none.
func (in *Inbox) operation(template *config.KeyTemplate, source *config.Source, e provider.Event) (hash pgtype.UUID, masked string, err error) {
	if template == nil {
		return hash, "", nil
	}
	key, masked, err := template.Render(e, source.Policy)
	if err != nil {
		return hash, "", err
	}
	return pgtype.UUID{Bytes: in.vault.OperationHash(key), Valid: true}, Storable(masked), nil
}

func (r routing) kind(source, eventType string) kind {
	k := kind{source: source, eventType: eventType}
	if r.route != nil {
		k.route, k.template = r.route.Name, r.route.Key.String()
	}
	return k
}

// frozenTemplate parses the template that an event's key was rendered under.
func frozenTemplate(text string, current *config.Route) (*config.KeyTemplate, error) {
	if current != nil && current.Key.String() == text {
		return current.Key, nil
	}
	if text == "" {
		return nil, nil // nil is the default template
	}
	return config.ParseKeyTemplate(text)
}
