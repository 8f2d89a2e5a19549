package alerts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/review"
)

// The types of alert events.
const (
	typeNewCause      = "cause.new"
	typeReopenedCause = "cause.reopened"
	typeDelay         = "route.delayed"
	typeEscalation    = "event.escalated"
	typeRejections    = "source.rejecting"
)

const (
	// How long each trouble has to stay away before its return is a new episode.
	causeQuiet      = time.Hour
	delayQuiet      = 10 * time.Minute
	escalationQuiet = 100 * 24 * time.Hour
	rejectionQuiet  = 10 * time.Minute

	// During a rolling restart, a route may be unknown to this process only.
	unknownRouteGrace = 15 * time.Minute

	// A run is this many rejections for one reason within an hour, or a few with nothing accepted since.
	manyRejections = 10
	fewRejections  = 3
)

// viewer holds no more than every role does, so an alert cannot say what support may not see.
var viewer = &access.Principal{Grants: []access.Grant{{Permissions: []config.Permission{config.EventsView}}}}

// trouble is something that is wrong now.
type trouble struct {
	subject              string // the same for as long as it lasts
	alertType            string
	source, route, owner string
	text                 string
	page                 string // in the console
	quiet                time.Duration
	closedAt             *time.Time // when a person last declared it over
}

func (w *Watcher) causes(ctx context.Context) ([]trouble, error) {
	rows, _ := w.pool.Query(ctx, `
		select c.id, c.source, c.route, c.summary, c.status, c.resolved_at, open.events
		from (select cause, sum(n)::bigint as events from redrive.counts
		      where cause <> 0 and status not in ('done', 'dismissed') group by cause) open
		join redrive.cause_states c on c.id = open.cause
		where c.status <> 'resolved'`)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (trouble, error) {
		t := trouble{alertType: typeNewCause, quiet: causeQuiet}
		var id, events int64
		var summary, status string
		err := row.Scan(&id, &t.source, &t.route, &summary, &status, &t.closedAt, &events)
		headline := "New cause"
		if review.CauseStatus(status) == review.CauseReopened {
			t.alertType, headline = typeReopenedCause, "A resolved cause is back"
		}
		t.subject, t.page = "cause-"+strconv.FormatInt(id, 10), "review/"+strconv.FormatInt(id, 10)
		t.owner = w.review.Owner(t.source, t.route)
		t.text = fmt.Sprintf("%s on %s: %s. Events affected so far: %s.", headline, t.place(), strings.TrimSuffix(summary, "."), review.Number(events))
		return t, err
	})
}

func (t trouble) place() string {
	if t.route == "" {
		return "source " + t.source
	}
	return "route " + t.route
}

// delays has one trouble for each late route, told by its longest wait.
func (w *Watcher) delays(ctx context.Context) ([]trouble, error) {
	list, err := w.review.Delays(ctx, viewer)
	var found []trouble
	for _, d := range list.Delays {
		subject := "delay-" + d.Source + "-" + d.Route
		if !d.Late || w.config.Route(d.Route) == nil && list.At.Sub(d.Since) < unknownRouteGrace ||
			slices.ContainsFunc(found, func(t trouble) bool { return t.subject == subject }) {
			continue
		}
		found = append(found, trouble{
			subject: subject, alertType: typeDelay, source: d.Source, route: d.Route, owner: d.Owner, page: "delays", quiet: delayQuiet,
			text: fmt.Sprintf("Route %s has been behind since %s, because %s. Events waiting for that reason: %s.",
				d.Route, d.Since.UTC().Format("2 Jan 15:04 MST"), d.Why, review.Number(d.Count)),
		})
	}
	return found, err
}

// escalations leave the note's text out: it can be erased here, but not where the alert goes.
func (w *Watcher) escalations(ctx context.Context) ([]trouble, error) {
	rows, _ := w.pool.Query(ctx, `select seq, event, event_id, source, route, author, ticket from redrive.open_escalations`)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (trouble, error) {
		t := trouble{alertType: typeEscalation, quiet: escalationQuiet}
		var seq, event int64
		var eventID, author, ticket string
		err := row.Scan(&seq, &event, &eventID, &t.source, &t.route, &author, &ticket)
		t.subject, t.page = "escalation-"+strconv.FormatInt(seq, 10), "events/"+strconv.FormatInt(event, 10)
		t.owner = w.review.Owner(t.source, t.route)
		t.text = fmt.Sprintf("A customer is waiting: %s escalated %s on %s.", author, eventID, t.place())
		if ticket != "" {
			t.text += " Ticket: " + ticket
		}
		return t, err
	})
}

// rejections has one trouble for each source, told by its commonest reason.
func (w *Watcher) rejections(ctx context.Context) ([]trouble, error) {
	list, err := w.review.Rejections(ctx, viewer, review.PeriodHour)
	slices.SortStableFunc(list.Rejections, func(a, b review.Rejection) int { return cmp.Compare(b.Count, a.Count) })
	var found []trouble
	for _, r := range list.Rejections {
		// FirstAt is the start of a minute, in which something may still have been accepted.
		shutOut := r.LastReceivedAt == nil || r.LastReceivedAt.Before(r.FirstAt.Add(time.Minute))
		if r.Count < manyRejections && (r.Count < fewRejections || !shutOut) ||
			slices.ContainsFunc(found, func(t trouble) bool { return t.source == r.Source }) {
			continue
		}
		found = append(found, trouble{
			subject: "rejections-" + r.Source, alertType: typeRejections, source: r.Source, owner: r.Owner, page: "rejections", quiet: rejectionQuiet,
			text: fmt.Sprintf("Source %s has refused %s requests in the last hour (%s). %s", r.Source, review.Number(r.Count), r.Reason, r.Fix),
		})
	}
	return found, err
}
