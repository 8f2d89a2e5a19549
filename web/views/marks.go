package views

import (
	"cmp"
	"context"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/review"
)

// markOf falls back on a plain mark, so that a value without one still reads well.
func markOf[K ~string](marks map[K]mark, key K) mark {
	return cmp.Or(marks[key], mark{neutral, iconCircle, words(key)})
}

func (m mark) saying(label string) mark { return mark{m.tone, m.glyph, label} }

var stateMarks = map[inbox.State]mark{
	inbox.Pending:     {warn, iconClock, "Pending"},
	inbox.Done:        {good, iconDone, "Done"},
	inbox.Failed:      {bad, iconFailed, "Failed"},
	inbox.Unsupported: {warn, iconBlocked, "Unsupported"},
	inbox.Conflict:    {warn, iconCopies, "Conflict"},
	inbox.Dismissed:   {neutral, iconMinus, "Dismissed"},
}

var pendingWords = map[inbox.Status]string{
	inbox.StatusReady:         "queued",
	inbox.StatusRunning:       "running",
	inbox.StatusRetry:         "will retry",
	inbox.StatusProvider:      "waiting for the provider",
	inbox.StatusHeldOrder:     "held in order",
	inbox.StatusHeldOperation: "held by its operation",
}

func eventMark(e review.Event) mark {
	if !e.Paused && (e.Status == inbox.StatusReady || e.Status == inbox.StatusRunning) {
		return mark{info, iconRunning, "Pending"}
	}
	return markOf(stateMarks, e.State)
}

// standing gives the state with what a pending event waits for.
func standing(e review.Event) mark {
	m := eventMark(e)
	return m.saying(joined(": ", m.label, choose(e.Paused, "route paused", pendingWords[e.Status])))
}

var outcomeMarks = map[inbox.Outcome]mark{
	inbox.OutcomeApplied:        {good, iconDone, "Applied"},
	inbox.OutcomeAlreadyApplied: {good, iconDone, "Already applied"},
	inbox.OutcomeSuperseded:     {neutral, iconMinus, "Superseded"},
	inbox.OutcomeFailed:         {bad, iconFailed, "Failed"},
	inbox.OutcomeUnknown:        {warn, iconUnknown, "Unknown"},
}

var effectMarks = map[inbox.Effect]mark{
	inbox.EffectYes:     {good, iconDone, "Yes"},
	inbox.EffectNo:      {neutral, iconMinus, "No"},
	inbox.EffectUnknown: {warn, iconUnknown, "Unknown"},
}

var toneMarks = map[review.Tone]mark{
	review.ToneNeutral: {neutral, iconInfo, ""},
	review.ToneGood:    {good, iconDone, ""},
	review.ToneWarning: {warn, iconClock, ""},
	review.ToneBad:     {bad, iconWarning, ""},
}

func verdictMark(ctx context.Context, v review.Verdict) mark {
	return markOf(toneMarks, v.Tone).saying(told(ctx, v.Headline))
}

var causeStatusMarks = map[review.CauseStatus]mark{
	review.CauseInvestigating: {info, iconEye, "Investigating"},
	review.CauseResolved:      {good, iconDone, "Resolved"},
	review.CauseReopened:      {bad, iconReplay, "Reopened"},
}

var batchMarks = map[review.BatchState]mark{
	review.BatchPreview:   {neutral, iconEye, "Preview"},
	review.BatchRunning:   {info, iconRunning, "Running"},
	review.BatchHalted:    {warn, iconPause, "Halted"},
	review.BatchCancelled: {neutral, iconBlocked, "Cancelled"},
	review.BatchFinished:  {good, iconDone, "Finished"},
}

var itemMarks = map[review.ItemState]mark{
	review.ItemWaiting:   {neutral, iconClock, "Not started"},
	review.ItemRequested: {info, iconRunning, "Requested"},
	review.ItemHeld:      {warn, iconPause, "Held"},
	review.ItemSucceeded: {good, iconDone, "Succeeded"},
	review.ItemFailed:    {bad, iconFailed, "Failed"},
	review.ItemSkipped:   {warn, iconMinus, "Skipped"},
	review.ItemLeftOut:   {neutral, iconBlocked, "Left out"},
}

var pausedMark = mark{warn, iconPause, "Paused"}

// sideEffectMark names what a route can do, in its own words where it has them.
func sideEffectMark(sideEffects config.SideEffects, effect string) mark {
	switch sideEffects {
	case config.None:
		return mark{neutral, iconShield, joined(": ", "Local", effect)}
	case config.Idempotent:
		return mark{info, iconReplay, joined(": ", "Safe to repeat", effect)}
	default:
		return mark{warn, iconOutside, joined(": ", "External", effect)}
	}
}

func viaWords(via audit.Via) string {
	switch via {
	case audit.ViaOIDC:
		return "by single sign-on"
	case audit.ViaLink:
		return "by sign-in link"
	case audit.ViaToken:
		return "by API token"
	case audit.ViaCLI:
		return "from the command line"
	default:
		return "automatically"
	}
}
