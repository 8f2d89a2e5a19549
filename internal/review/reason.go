package review

import (
	"cmp"
	"strings"

	"redrive/internal/inbox"
)

// explain gives an event its state, its owner and a reason in plain words.
func (r *reading) explain(e row) row {
	e.State, e.Owner = e.Status.State(), r.owner(e.Source, e.Route)
	e.success = successOn(r.route(e.Source, e.Route))
	if e.State != inbox.Pending {
		e.Reason = AsSentence(cmp.Or(e.stored, settledReasons[e.State], e.words(inbox.OutcomeApplied)))
		if e.State == inbox.Dismissed && e.stored != "" {
			e.Reason = "Dismissed: " + fullStop(e.stored)
		}
		return e
	}
	at := line{e.Source, e.Route}
	e.Reason = e.waitingReason()
	switch kind := r.delayKind(at, e.Status); kind {
	case DelayPaused, DelayNoWorker:
		stopped := AsSentence(r.whyStopped(at, kind))
		if e.Status == inbox.StatusReady {
			e.Reason = stopped
		} else {
			e.Reason = stopped + " " + e.Reason
		}
		e.Paused, e.NextAttemptAt = kind == DelayPaused, nil
	default:
	}
	return e
}

var settledReasons = map[inbox.State]string{
	inbox.Failed:      "It failed and has no retries left",
	inbox.Unsupported: "No route takes it",
	inbox.Conflict:    "Its id already belongs to a different event",
	inbox.Dismissed:   "It was dismissed",
}

var delayKinds = map[inbox.Status]DelayKind{
	inbox.StatusReady:         DelayQueued,
	inbox.StatusRunning:       DelayRunning,
	inbox.StatusRetry:         DelayRetry,
	inbox.StatusProvider:      DelayProvider,
	inbox.StatusHeldOrder:     DelayOrder,
	inbox.StatusHeldOperation: DelayOperation,
}

// delayKind is what must change first for a pending event to move.
func (r *reading) delayKind(at line, status inbox.Status) DelayKind {
	switch {
	case r.pauses[at.route] != nil && status != inbox.StatusRunning:
		return DelayPaused
	case r.workers[at.String()] == 0:
		return DelayNoWorker
	}
	return delayKinds[status]
}

// whyStopped is a clause for a line that is paused or has no worker.
func (r *reading) whyStopped(at line, kind DelayKind) string {
	switch {
	case kind == DelayPaused:
		pause := r.pauses[at.route]
		return "route " + at.route + " is paused by " + cmp.Or(pause.By, "Redrive") + aside(pause.Reason)
	case r.route(at.source, at.route) == nil:
		return "route " + at.route + " is no longer configured, so no running worker knows it; a replay routes an event afresh"
	}
	return "no running worker knows route " + at.route
}

// aside sets a stored reason in brackets within a clause.
func aside(reason string) string {
	if reason == "" {
		return ""
	}
	return " (" + strings.TrimSuffix(reason, ".") + ")"
}

func (e row) waitingReason() string {
	other := "another event"
	if e.WaitsFor != nil {
		other = e.WaitsFor.EventID
	}
	switch e.Status {
	case inbox.StatusRunning:
		return "An attempt has started and has not ended yet."
	case inbox.StatusRetry:
		return fullStop("Waiting for a retry. " + Capitalised(cmp.Or(e.stored, "the last attempt did not succeed")))
	case inbox.StatusProvider:
		return fullStop("Waiting to fetch the current state. " + Capitalised(cmp.Or(e.stored, "the provider's API cannot be read just now")))
	case inbox.StatusHeldOrder:
		return "Waiting for " + other + " of the same object, which must go first."
	case inbox.StatusHeldOperation:
		return "Waiting for " + other + ", which asks for the same operation and may already have carried it out."
	default:
	}
	if e.request != nil {
		return "Queued for a " + string(e.request.Action) + " that " + e.request.Actor.Name + " asked for."
	}
	return "Queued for the next free worker."
}
