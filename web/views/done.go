package views

// Done names what a form has just done. It travels in the URL, so only the name does, never the words.
type Done string

// What forms can report.
const (
	DoneRequested  Done = "requested"
	DoneDismissed  Done = "dismissed"
	DoneRestored   Done = "restored"
	DoneMarked     Done = "marked"
	DoneNoted      Done = "noted"
	DoneEscalated  Done = "escalated"
	DonePaused     Done = "paused"
	DoneResumed    Done = "resumed"
	DoneReconciled Done = "reconciled"
	DoneSaved      Done = "saved"
)

var doneMessages = map[Done]string{
	DoneRequested:  "Your request is in the audit trail. Its result appears below.",
	DoneDismissed:  "Dismissed. Restore undoes this.",
	DoneRestored:   "Restored.",
	DoneMarked:     "Marked done.",
	DoneNoted:      "Note added.",
	DoneEscalated:  "Escalated. The owner now sees that a customer is waiting.",
	DonePaused:     "Route paused. Its events are still received and stored.",
	DoneResumed:    "Route resumed.",
	DoneReconciled: "Asked for. A worker now checks the provider.",
	DoneSaved:      "Saved.",
}
