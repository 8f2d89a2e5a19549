package api

import (
	"net/http"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/review"
)

const (
	ok       = http.StatusOK
	created  = http.StatusCreated
	accepted = http.StatusAccepted
)

// endpoints is the router's table.
func endpoints(s *review.Service) []endpoint {
	const (
		view, note, triage = config.EventsView, config.EventsNote, config.EventsTriage
		replay, refetch    = config.EventsReplay, config.EventsRefetch
		erase, trail       = config.PayloadErase, config.AuditView
	)
	// A batch needs the permission of its action.
	batching := []config.Permission{replay, refetch, triage}
	v := v1{s}
	return []endpoint{
		get("/me", "The token's name, grants and expiry", handle(me)),
		get("/summary", "The exact number of events in each state", plain(s.Summary), view),
		get("/overview", "The verdict, and how each route and source stands", withPeriod(s.Overview), view),
		get("/delays", "What is pending, why, and who owns it", plain(s.Delays), view),
		get("/rejections", "Refused requests, with the likely fix", withPeriod(s.Rejections), view),
		get("/filters", "The sources, routes and types that events can be filtered by", plain(s.FilterOptions), view),

		get("/events", "List events, newest first", handle(v.events), view),
		post("/lookup", ok, "Find a customer's events by an email address or any id", handle(v.lookup), config.EventsLookup),
		get("/events/{id}", "One event, with its redacted payload, attempts and timeline", withID(s.Event), view),
		post("/events/{id}/replay", accepted, "Run the stored event again", v.act(audit.Replay), replay),
		post("/events/{id}/refetch", accepted, "Run the event with the provider's current object", v.act(audit.Refetch), refetch),
		post("/events/{id}/dismiss", ok, "Give up on an event", v.act(audit.Dismiss), triage),
		post("/events/{id}/restore", ok, "Undo a dismissal", v.act(audit.Restore), triage),
		post("/events/{id}/mark-done", ok, "Record that the event's operation has happened", v.act(audit.MarkDone), triage),
		post("/events/{id}/notes", created, "Add a note to an event", withoutAnswer(s.NoteEvent), note),
		post("/events/{id}/escalate", created, "Tell the owner that a customer is waiting", withIDAndInput(s.Escalate), note),
		post("/events/{id}/reveal", ok, "The stored bytes of the payload", withIDAndReason(s.Reveal), config.PayloadReveal),
		post("/export", ok, "Export stored events as JSON Lines", withInput(s.ExportEvents), view),

		get("/causes", "The review queue, grouped by cause", withInput(s.Causes), view),
		get("/causes/{id}", "One cause, with sample events and notes", withID(s.Cause), view),
		post("/causes/{id}/triage", ok, "Set a cause's assignee or status", withoutAnswer(s.TriageCause), triage),
		post("/causes/{id}/notes", created, "Add a note to a cause", withoutAnswer(s.NoteCause), note),

		post("/routes/{name}/pause", ok, "Stop a route's calls; it goes on receiving", onRoute(s.PauseRoute), triage),
		post("/routes/{name}/resume", ok, "Resume a paused route", onRoute(s.ResumeRoute), triage),
		post("/sources/{name}/reconcile", accepted, "Ask the provider for events that never arrived", handle(v.reconcile), refetch),
		get("/sources/{name}/reconcile", "How the latest such request went; null if there was none", handle(v.latestReconcile), view),

		get("/batches", "List started batches, newest first", handle(v.batches), view),
		post("/batches", created, "Freeze a set of events and preview an action on it", withInput(s.PreviewBatch), batching...).
			withBodyUpTo(2 * review.MaxBatchList),
		get("/batches/{id}", "A batch's risks and progress", withID(s.Batch), view),
		get("/batches/{id}/items", "A batch's events, in the order in which they run", handle(v.batchItems), view),
		post("/batches/{id}/include-unknown", ok, "Add the events that may have taken effect to a preview", withID(s.IncludeUnknown), batching...),
		post("/batches/{id}/start", accepted, "Start a previewed batch, or resume a halted one", withIDAndInput(s.StartBatch), batching...),
		post("/batches/{id}/halt", accepted, "Halt a batch, so that it can be resumed", withIDAndReason(s.HaltBatch), batching...),
		post("/batches/{id}/cancel", accepted, "Stop a batch for good", withIDAndReason(s.CancelBatch), batching...),

		post("/erasures", created, "Preview the erasure of one customer's payloads", withInput(s.PreviewErasure), erase),
		get("/erasures/{id}", "An erasure's preview or receipt", withID(s.Erasure), erase),
		post("/erasures/{id}/confirm", ok, "Carry out a previewed erasure", withIDAndInput(s.Erase), erase),

		get("/audit", "List audit records, newest first", handle(v.audit), trail),
		get("/audit/filters", "The actors, actions and sources that records can be filtered by", plain(s.AuditChoices), trail),
		get("/audit/export", "Export audit records as CSV or JSON Lines", handle(v.exportAudit), trail),
		get("/audit/status", "What the last verification of the trail found", plain(s.AuditStatus), trail),
		post("/audit/verify", ok, "Verify the whole trail now", handle(v.verifyAudit), trail),
		get("/audit/holders", "Who could replay, or use another permission", handle(v.holders), trail),
	}
}
