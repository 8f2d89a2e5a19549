package views

import (
	"cmp"
	"context"
	"slices"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/review"
)

// EventAction is something that can be done to one event, after a confirmation page.
type EventAction struct {
	Slug   string // the last part of its path
	Action audit.Action
	Needs  config.Permission
	Done   Done

	label        string
	glyph        glyph
	meaning      string
	availability func(review.Actions) review.Availability
}

// The actions on an event.
var (
	Replay = EventAction{
		"replay", audit.Replay, config.EventsReplay, DoneRequested, "Replay", iconReplay,
		"Runs the stored event through its route again. An operation that is known to have been applied is not repeated.",
		func(a review.Actions) review.Availability { return a.Replay },
	}
	Refetch = EventAction{
		"refetch", audit.Refetch, config.EventsRefetch, DoneRequested, "Refetch", iconDownload,
		"Asks the provider for the current state, and runs that in place of the old snapshot.",
		func(a review.Actions) review.Availability { return a.Refetch },
	}
	MarkDone = EventAction{
		"mark-done", audit.MarkDone, config.EventsTriage, DoneMarked, "Mark done", iconDone,
		"Records that the operation has happened, and calls nothing. Other events of the same operation then count as already applied.",
		func(a review.Actions) review.Availability { return a.MarkDone },
	}
	Dismiss = EventAction{
		"dismiss", audit.Dismiss, config.EventsTriage, DoneDismissed, "Dismiss", iconMinus,
		"Gives up, and calls nothing. A dismissed event leaves Review, and can be restored while its payload is kept.",
		func(a review.Actions) review.Availability { return a.Dismiss },
	}
	Restore = EventAction{
		"restore", audit.Restore, config.EventsTriage, DoneRestored, "Restore", iconInbox,
		"Undoes the dismissal, so that the event can be dealt with after all.",
		func(a review.Actions) review.Availability { return a.Restore },
	}
	Force = EventAction{
		"force", audit.Replay, config.EventsForce, DoneRequested, "Force", iconWarning,
		"Runs the event even if its operation was applied, under a new id and key, so that the application’s own duplicate check lets it through.",
		func(a review.Actions) review.Availability { return a.Force },
	}
	Reveal = EventAction{
		"reveal", audit.Reveal, config.PayloadReveal, "", "Reveal", iconEye,
		"Shows the payload as it was received, with the customer’s data, as plain text. Your browser is told not to keep it.",
		func(a review.Actions) review.Availability { return a.Reveal },
	}
)

var batchActions = []EventAction{Replay, Refetch, MarkDone, Dismiss}

func batchAction(action audit.Action) EventAction {
	i := slices.IndexFunc(batchActions, func(a EventAction) bool { return a.Action == action })
	return batchActions[max(i, 0)]
}

func canBatch(ctx context.Context) bool {
	return slices.ContainsFunc(batchActions, func(a EventAction) bool { return can(ctx, a.Needs) })
}

// Availability says whether the viewer can take the action on an event.
func (a EventAction) Availability(e review.EventDetail) review.Availability {
	return a.availability(e.Actions)
}

// Is reports whether two actions are the same one.
func (a EventAction) Is(other EventAction) bool { return a.Slug == other.Slug }

func (a EventAction) path(event int64) string { return EventPath(event) + "/" + a.Slug }

func (a EventAction) advised(e review.EventDetail) bool {
	return !a.Is(Force) && a.Action == e.Advice.Action
}

// offeredActions leaves out those that make no sense in the event's state, as opposed to those that are refused.
func offeredActions(e review.EventDetail) []EventAction {
	switch e.State {
	case inbox.Dismissed:
		return []EventAction{Restore, Replay, Refetch}
	case inbox.Done:
		return []EventAction{Replay, Refetch, Force}
	case inbox.Conflict:
		return []EventAction{Dismiss, Force}
	default:
		return []EventAction{Replay, Refetch, MarkDone, Dismiss}
	}
}

func whyNot(a review.Availability) string {
	return joined(" ", choose(a.Missing == "", "", needs(a.Missing)), sentence(a.Impossible))
}

// consequence says what calling a route's handler can set off, and what follows from that.
func consequence(route *review.RouteInfo) (mark, string) {
	switch {
	case route == nil:
		return mark{warn, iconOutside, "This may act on the outside world."},
			"The event has no route. It is checked and routed afresh, and the route that takes it decides what happens."
	case route.SideEffects == config.None:
		return mark{neutral, iconShield, joined(" ", "This has only local effects.", sentence(route.Effect))},
			"The route does not act on the outside world."
	case route.SideEffects == config.Idempotent:
		return mark{info, iconReplay, "This has outside effects, which the route declares repeatable."},
			joined(" ", sentence(route.Effect), "Every attempt carries the same idempotency key.")
	default:
		return mark{warn, iconOutside, "This can act on the outside world."},
			joined(" ", sentence(route.Effect), "Redrive cannot undo that.")
	}
}

func routeName(route string) string { return cmp.Or(route, "No route") }
