package review

import (
	"cmp"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/inbox"
)

// lastAttempt is the latest attempt with an outcome, or the zero Attempt.
func (d *dossier) lastAttempt(outcome inbox.Outcome) (last Attempt) {
	for _, a := range d.Attempts {
		if a.Outcome == outcome {
			last = a
		}
	}
	return last
}

func (a Attempt) endedAt() time.Time {
	return a.StartedAt.Add(time.Duration(a.DurationMS) * time.Millisecond)
}

func (d *dossier) operation() Operation {
	if c := d.claim; c != nil && c.by.ID != d.ID {
		o := Operation{Happened: inbox.EffectUnknown, At: &c.at}
		if c.by.EventID != "" {
			o.By = &c.by
		}
		other := cmp.Or(c.by.EventID, "An event that has since passed retention")
		if c.applied {
			o.Happened, o.Explanation = inbox.EffectYes, say(other, " applied it at ").at(c.at).say(".")
		} else {
			o.Explanation = say(other, " asks for the same operation, and its call has no known outcome.")
		}
		return o
	}
	o := Operation{Happened: d.Effect}
	switch applied := d.lastAttempt(inbox.OutcomeApplied); {
	case applied.Number > 0:
		o.Happened, o.At = inbox.EffectYes, new(applied.endedAt())
		o.Explanation = say("This event was ", d.row.words(inbox.OutcomeApplied), " at ").at(*o.At).say(".")
	case d.lastAttempt(inbox.OutcomeSuperseded).Number > 0 && d.Effect != inbox.EffectUnknown:
		o.Happened, o.By = inbox.EffectNo, d.lastAttempt(inbox.OutcomeSuperseded).Related
		o.Explanation = say("It did not need to: a newer event for this ", d.objectName(), " had been applied.")
	case d.Effect == inbox.EffectYes:
		o.Explanation = say("A person marked this event as done.")
	case d.Effect == inbox.EffectUnknown:
		o.Explanation = say("A call was sent and no clear answer came back, so it may have taken effect.")
	case d.Status == inbox.StatusRunning:
		o.Happened, o.Explanation = inbox.EffectUnknown, say("An attempt is under way.")
	case len(d.Attempts) == 0:
		o.Explanation = say("The handler has not been called for this event.")
	default:
		o.Explanation = say("In every attempt the handler did nothing, or said that it had failed.")
	}
	return o
}

func (d *dossier) objectName() string {
	return cmp.Or(spaced(d.ObjectKind), "object")
}

// after compares by the provider's time, and by receipt where that does not tell.
func (e Event) after(other Event) bool {
	if e.OccurredAt != nil && other.OccurredAt != nil && !e.OccurredAt.Equal(*other.OccurredAt) {
		return e.OccurredAt.After(*other.OccurredAt)
	}
	return e.ID > other.ID
}

// newer is the latest later event of the same object, preferring one that was applied.
func (d *dossier) newer() (best *Event) {
	applied := func(e *Event) bool { return e.State == inbox.Done && e.Effect == inbox.EffectYes }
	for _, e := range d.SameObject {
		if e.State == inbox.Conflict || !e.after(d.Event) {
			continue
		}
		if best == nil || applied(&e) && !applied(best) || applied(&e) == applied(best) && e.after(*best) {
			best = &e
		}
	}
	return best
}

func (d *dossier) advice() Advice {
	var a Advice
	newer := d.newer()
	if newer != nil {
		a.Newer, a.Why = newer.ref(), say("A newer event for this ", d.objectName())
		if newer.State == inbox.Done && newer.Effect == inbox.EffectYes {
			a.Why = a.Why.say(" was applied at ").at(*newer.SettledAt)
		} else {
			a.Why = a.Why.say(" was received at ").at(newer.ReceivedAt)
		}
		a.Why = a.Why.say(" (", newer.EventID, "). ")
	}
	var why string
	a.Action, why = d.recommend(newer != nil)
	a.Why = a.Why.say(why)
	return a
}

// safeToRepeat is false for a route that is no longer configured.
func (r *RouteInfo) safeToRepeat() bool { return r != nil && r.SideEffects != config.External }

func (d *dossier) recommend(outdated bool) (audit.Action, string) {
	var route RouteInfo
	if d.RouteInfo != nil {
		route = *d.RouteInfo
	}
	switch {
	case d.State == inbox.Done:
		return "", "Nothing needs doing: this event is done."
	case d.State == inbox.Dismissed:
		return "", "Nothing needs doing, unless it was dismissed by mistake."
	case d.State == inbox.Conflict:
		return "", "Compare it with the original. Dismiss it, or force it if it must run too."
	case d.State == inbox.Unsupported && d.Actions.Replay.Impossible != "":
		return audit.Dismiss, "Nothing takes this event as Redrive is configured now. Dismiss it, or change the configuration and then replay it."
	case d.State == inbox.Unsupported:
		return audit.Replay, "A replay checks and routes it afresh, under today's configuration."
	case d.Actions.Replay.Impossible != "":
		return "", d.Actions.Replay.Impossible
	case d.State == inbox.Pending && d.RouteInfo == nil:
		return audit.Replay, "Its route is no longer configured. A replay routes it afresh."
	case d.State == inbox.Pending && d.Status != inbox.StatusRetry:
		return "", "A replay would not help: it would wait for the same thing."
	case d.Operation.Happened == inbox.EffectYes:
		return audit.Replay, "Its operation has been applied, so a replay only closes this event, and calls nothing."
	case d.Effect == inbox.EffectUnknown && !d.RouteInfo.safeToRepeat():
		return "", "Find out from the application whether it happened. If it did, mark this event as done; only if it did not, replay it."
	case route.Ordering == config.History:
		return audit.Replay, "Every transition counts on this route, so replay this one; later events of the " + d.objectName() + " wait for it."
	case route.Ordering == config.CurrentState:
		return audit.Replay, "This route always fetches the current state, so a replay cannot apply an old one."
	case outdated && d.Actions.Refetch.Impossible == "":
		return audit.Refetch, "Refetch applies what is true now; a replay would send this older snapshot."
	case outdated && route.Ordering == config.Latest:
		return audit.Replay, "A replay is safe: this route does not apply an event that is older than one applied."
	case outdated:
		return audit.Replay, "A replay sends this older snapshot, and refetch is not possible here. Check that it is still wanted."
	}
	return audit.Replay, "Redrive knows of no newer event for this " + d.objectName() + ", so once the cause is fixed a replay fits."
}

func (d *dossier) nextStep() Sentence {
	switch {
	case !unresolved(d.State):
		return say("Nothing more will happen to this event.")
	case d.State == inbox.Failed && d.Operation.Happened == inbox.EffectUnknown:
		return say("Redrive will not try again by itself. ", d.Owner, " must find out whether it took effect.")
	case d.State != inbox.Pending:
		return say("Redrive will not run it by itself. It waits in Review for ", fullStop(d.Owner))
	case d.Paused:
		return say("It moves on when ", d.Owner, " resumes the route.")
	case d.workless:
		return say("It moves on when a worker that knows its route is running.")
	case d.Status == inbox.StatusRunning:
		return say("Redrive is waiting for the handler's answer.")
	case d.WaitsFor != nil:
		return say("It moves on by itself once ", d.WaitsFor.EventID, " is resolved.")
	case d.NextAttemptAt != nil && d.Status != inbox.StatusReady:
		return say("Redrive tries again at ").at(*d.NextAttemptAt).say(".")
	}
	return say("It runs as soon as a worker is free.")
}
