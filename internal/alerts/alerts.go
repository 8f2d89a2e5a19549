// Package alerts tells owners about trouble, once for each episode. An alert is
// an event of the built-in source "alerts", and travels through an ordinary route.
package alerts

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/provider"
	"redrive/internal/review"
)

const (
	lookEvery   = 5 * time.Second
	lookTimeout = 30 * time.Second
	// episodeLock is an advisory lock class that no other package uses.
	episodeLock = 0x5244616c
	longestText = 1000 // runes
)

// Watcher may run in any number of processes.
type Watcher struct {
	pool   *pgxpool.Pool
	config *config.Config
	inbox  *inbox.Inbox
	review *review.Service
	source *config.Source
}

// New returns a Watcher.
func New(pool *pgxpool.Pool, cfg *config.Config, in *inbox.Inbox, svc *review.Service) *Watcher {
	return &Watcher{pool: pool, config: cfg, inbox: in, review: svc, source: cfg.Sources[config.Alerts]}
}

// Run looks for trouble until ctx ends. Without a route for alerts it returns at once.
func (w *Watcher) Run(ctx context.Context) {
	if len(w.source.Routes) == 0 {
		return
	}
	ticks := time.NewTicker(lookEvery)
	defer ticks.Stop()
	for {
		if err := w.Look(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("raising alerts failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
	}
}

// Look sends the alert of every episode that has had none.
func (w *Watcher) Look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	present := map[string]trouble{}
	for _, find := range []func(context.Context) ([]trouble, error){w.causes, w.delays, w.escalations, w.rejections} {
		found, err := find(ctx)
		if err != nil {
			return err
		}
		for _, t := range found {
			// A type that no route takes would only pile up as unsupported.
			routed := slices.ContainsFunc(w.source.Routes, func(r *config.Route) bool { return r.TakesType(t.alertType) })
			if routed && t.source != config.Alerts {
				present[t.subject] = t
			}
		}
	}
	unsent, err := w.trackEpisodes(ctx, present)
	if err != nil {
		return fmt.Errorf("tracking episodes: %w", err)
	}
	for _, e := range unsent {
		if err := w.send(ctx, e, present[e.Subject]); err != nil {
			return fmt.Errorf("sending an alert: %w", err)
		}
	}
	return nil
}

// episode is a row of redrive.alert_episodes.
type episode struct {
	Subject, Type string
	BeganAt       time.Time
}

// trackEpisodes ends an episode only on seeing its trouble gone, never because nobody was looking.
func (w *Watcher) trackEpisodes(ctx context.Context, present map[string]trouble) (unsent []episode, err error) {
	subjects := make([]string, 0, len(present))
	var types []string
	var quiet []time.Duration
	var closed []*time.Time
	for subject, t := range present {
		subjects, types, quiet, closed = append(subjects, subject), append(types, t.alertType), append(quiet, t.quiet), append(closed, t.closedAt)
	}
	var batch pgx.Batch
	batch.Queue(`select pg_advisory_xact_lock($1::int, 0)`, episodeLock)
	batch.Queue(`delete from redrive.alert_episodes where left_at + quiet < now()`)
	batch.Queue(`
		delete from redrive.alert_episodes e using unnest($1::text[], $2::timestamptz[]) as t (subject, closed_at)
		where e.subject = t.subject and e.began_at < t.closed_at`, subjects, closed)
	batch.Queue(`
		update redrive.alert_episodes set left_at = case when left_at is null then now() end
		where (left_at is null) <> (subject = any ($1::text[]))`, subjects)
	batch.Queue(`
		insert into redrive.alert_episodes (subject, type, quiet)
		select * from unnest($1::text[], $2::text[], $3::interval[]) on conflict do nothing`, subjects, types, quiet)
	batch.Queue(`select subject, type, began_at from redrive.alert_episodes where not sent and left_at is null order by began_at, subject`).
		Query(func(rows pgx.Rows) (err error) {
			unsent, err = pgx.CollectRows(rows, pgx.RowToStructByPos[episode])
			return err
		})
	err = w.pool.SendBatch(ctx, &batch).Close()
	return unsent, err
}

// send may run twice, in two processes or around a crash. The event's id and type come from the
// episode, so the second is a duplicate.
func (w *Watcher) send(ctx context.Context, e episode, t trouble) error {
	link := w.config.Console.URL.JoinPath(t.page).String()
	m := provider.AlertMessage(provider.Alert{
		ID: fmt.Sprintf("%s-%d", e.Subject, e.BeganAt.UnixMicro()), Type: e.Type, At: e.BeganAt,
		Text:  oneLine(t.text) + "\nOwner: " + oneLine(t.owner) + "\n" + link,
		Owner: t.owner, Source: t.source, Route: t.route, URL: link,
	})
	if _, err := w.inbox.Accept(ctx, inbox.Arrival{Source: w.source, Message: m, Origin: inbox.FromAlert}); err != nil {
		return err
	}
	_, err := w.pool.Exec(ctx, `update redrive.alert_episodes set sent = true where subject = $1::text and began_at = $2::timestamptz`, e.Subject, e.BeganAt)
	return err
}

// oneLine keeps words that came from outside from passing for the owner or the link.
func oneLine(text string) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > longestText {
		return string(runes[:longestText]) + "…"
	}
	return string(runes)
}
