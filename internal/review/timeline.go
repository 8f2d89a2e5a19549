package review

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/inbox"
)

var originTitles = map[inbox.Origin]string{
	inbox.FromWebhook:        "Received and stored",
	inbox.FromReconciliation: "Recovered by reconciliation: its webhook had not arrived",
	inbox.FromOutbox:         "Emitted to the outbox",
	inbox.FromAlert:          "Raised as an alert",
}

var outcomeWords = map[inbox.Outcome]string{
	"":                          "running",
	inbox.OutcomeAlreadyApplied: "already applied, so nothing was called",
	inbox.OutcomeSuperseded:     "superseded by a newer event, so nothing was called",
	inbox.OutcomeFailed:         "failed",
	inbox.OutcomeUnknown:        "no clear answer, so it may have taken effect",
	inbox.OutcomeWithdrawn:      "withdrawn before it ran",
	inbox.OutcomeRouteChanged:   "not run, because the route had changed",
}

// successOn words a success on a route, which is nil once it has left the configuration.
// Over HTTP, Redrive knows only that the application accepted the event.
func successOn(route *config.Route) string {
	switch {
	case route == nil:
		return "its handler reported success"
	case route.Function != "":
		return "applied and committed by its SQL function"
	}
	return "accepted by the application"
}

func (e row) words(outcome inbox.Outcome) string {
	if outcome == inbox.OutcomeApplied {
		return e.success
	}
	return cmp.Or(outcomeWords[outcome], spaced(string(outcome)))
}

// deed words an action for "NAME did ..." and "NAME was refused permission to ...".
type deed struct{ did, do string }

var deeds = map[audit.Action]deed{
	audit.Replay:   {"asked for a replay", "replay it"},
	audit.Refetch:  {"asked for a refetch", "refetch it"},
	audit.Dismiss:  {"dismissed it", "dismiss it"},
	audit.Restore:  {"restored it", "restore it"},
	audit.MarkDone: {"marked it as done", "mark it as done"},
	audit.Reveal:   {"revealed its payload", "reveal its payload"},
	audit.Erase:    {"erased its payload", "erase its payload"},
	AuditNote:      {"wrote a note", "write a note"},
	AuditEscalate:  {"escalated it: a customer is waiting", "escalate it"},
}

func (d *dossier) timeline() []Moment {
	moments := []Moment{{At: d.ReceivedAt, Kind: MomentReceived, Title: originTitles[d.Origin]}}
	moments = append(moments, d.repeats()...)
	moments = append(moments, d.skips...)
	for _, entry := range slices.Backward(d.trail) {
		moments = append(moments, d.fromTrail(entry)...)
	}
	for i, a := range d.Attempts {
		title := "Attempt " + strconv.Itoa(a.Number) + " (" + a.manner() + "): " + d.row.words(a.Outcome)
		if a.Late {
			title += ", after a newer event"
		}
		moments = append(moments, Moment{At: a.StartedAt, Kind: MomentAttempt, Title: title, Text: beyond(d.row.words(a.Outcome), a.Cause), Attempt: &d.Attempts[i]})
	}
	for _, n := range slices.Backward(d.notes) {
		action := AuditNote
		if n.Escalation {
			action = AuditEscalate
		}
		moments = append(moments, Moment{At: n.At, Kind: MomentNote, Title: n.Author + " " + deeds[action].did, Text: n.Text, Actor: n.Author, Link: n.Ticket})
	}
	slices.SortStableFunc(moments[1:], func(a, b Moment) int { return a.At.Compare(b.At) })
	return moments
}

// beyond returns what an attempt's cause adds to the words for its outcome.
func beyond(outcome, cause string) string {
	if rest, repeats := strings.CutPrefix(cause, Capitalised(outcome)+" ("); repeats {
		return strings.TrimSuffix(rest, ")")
	}
	return cause
}

func (a Attempt) manner() string {
	manner := string(a.Trigger)
	if a.Forced {
		manner = "forced " + manner
	}
	if a.Fetched && a.Trigger != inbox.TriggerRefetch {
		manner += ", on the current state"
	}
	return manner
}

// repeats lists the latest repeat deliveries, and counts any before them.
func (d *dossier) repeats() []Moment {
	moments := make([]Moment, len(d.row.repeatedAt))
	for i, at := range d.row.repeatedAt {
		moments[i] = Moment{At: at, Kind: MomentRepeat, Title: "Delivered again; the repeat started no work"}
	}
	if untimed := d.Deliveries - 1 - len(moments); untimed > 0 && len(moments) > 0 {
		moments[0].Text = "Nor did " + counted(int64(untimed), "earlier repeat", "earlier repeats") + "."
	}
	return moments
}

func (d *dossier) fromTrail(entry audit.Entry) []Moment {
	name := entry.Actor.Name
	plain := spaced(string(entry.Action)) + " it"
	words := cmp.Or(deeds[entry.Action], deed{"asked to " + plain, plain})
	m := Moment{At: entry.At, Kind: MomentRequest, Title: name + " " + words.did, Text: entry.Reason, Actor: name, Batch: entry.Batch}
	switch {
	case entry.Outcome == OutcomeRefused:
		m.Kind, m.Title, m.Text = MomentDenial, name+" tried to "+words.do+", and nothing was done", entry.Detail[refusalWords]
		return []Moment{m}
	case !entry.Allowed:
		m.Kind, m.Title = MomentDenial, name+" was not allowed to "+words.do
		if missing := entry.Detail[missingPermission]; missing != "" {
			m.Title += ", which needs " + missing
		}
		return []Moment{m}
	case entry.Action == AuditNote || entry.Action == AuditEscalate:
		return nil // the note itself is shown
	case entry.Batch != 0:
		m.Title += ", in a batch"
	}
	if entry.EndedAt.IsZero() {
		return []Moment{m}
	}
	outcome := d.row.words(inbox.Outcome(entry.Outcome))
	return []Moment{m, {At: entry.EndedAt, Kind: MomentOutcome, Title: "The " + string(entry.Action) + " by " + name + " ended: " + outcome, Batch: entry.Batch}}
}
