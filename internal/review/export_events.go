package review

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/provider"
)

// exportChunkBytes is about how much payload an export holds at once.
const exportChunkBytes = 4 << 20

// EventExport chooses the stored events to export.
type EventExport struct {
	Filter Filter `json:"filter"`
	Reason string `json:"reason"`
	Reveal bool   `json:"reveal"` // the stored bytes in place of the redacted payload; needs payload.reveal
}

// ExportedEvent is one line of an export of events. It has no payload once that is gone.
type ExportedEvent struct {
	Event
	Payload json.RawMessage `json:"payload,omitempty"` // redacted
	Headers http.Header     `json:"headers,omitempty"` // these three only when revealed
	Query   string          `json:"query,omitempty"`
	Body    []byte          `json:"body_base64,omitempty"`
}

// ExportEvents exports the matching events as JSON Lines, newest first.
func (s *Service) ExportEvents(ctx context.Context, p *access.Principal, req EventExport) (Download, error) {
	reason, badReason := s.reason(req.Reason)
	record := audit.Record{Action: audit.Export, Reason: reason, Detail: map[string]string{"of": "events", "payloads": "redacted"}}
	if err := s.authorise(ctx, p, config.EventsView, record); err != nil {
		return Download{}, err
	}
	if req.Reveal {
		record.Detail["payloads"] = "revealed"
		if err := s.authorise(ctx, p, config.PayloadReveal, record); err != nil {
			return Download{}, err
		}
	}
	filter, err := req.Filter.clean()
	if err := cmp.Or(badReason, err); err != nil {
		return Download{}, err
	}
	sources, err := s.sourcesMatching(ctx, p.Scope(config.EventsView), filter)
	if err != nil {
		return Download{}, err
	}
	for _, source := range sources {
		if attempt := record; req.Reveal {
			attempt.Source = source
			if err := s.authorise(ctx, p, config.PayloadReveal, attempt); err != nil {
				return Download{}, err
			}
		}
	}
	record.Detail["set"] = s.cfg.Scrubber.Text(filter.Sentence("").String())
	download, err := s.export(ctx, p, record, sources, func(w io.Writer) (map[string]string, error) {
		digest := sha256.New()
		out := bufio.NewWriterSize(io.MultiWriter(w, digest), 64<<10)
		e := eventExporter{Service: s, out: json.NewEncoder(out), sources: sources, reveal: req.Reveal}
		err := errors.Join(e.writeAll(ctx, p, filter), out.Flush())
		return map[string]string{"count": strconv.Itoa(e.count), "sha256": hex.EncodeToString(digest.Sum(nil))}, err
	})
	download.Filename += ".jsonl"
	return download, err
}

func (s *Service) sourcesMatching(ctx context.Context, scope access.Scope, filter Filter) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	runs, err := runsIn(ctx, s.pool, scope)
	var sources []string
	for _, matching := range where(runs, filter.matches) {
		sources = append(sources, matching.source)
	}
	return sortedSet(sources), err
}

type eventExporter struct {
	*Service
	out     *json.Encoder
	sources []string // those that the export was allowed and recorded for
	reveal  bool
	count   int
}

// writeAll reads a page at a time, so that a slow reader holds neither a snapshot nor a connection.
func (e *eventExporter) writeAll(ctx context.Context, p *access.Principal, filter Filter) error {
	for page := (Paging{Limit: MaxLimit}); ; {
		list, err := e.Events(ctx, p, filter, page)
		if err != nil {
			return err
		}
		for rest := where(list.Events, func(event Event) bool { return slices.Contains(e.sources, event.Source) }); len(rest) > 0; {
			payloads, err := e.firstPayloads(ctx, rest)
			if err != nil {
				return err
			}
			for i, payload := range payloads {
				if err := e.write(ctx, rest[i], payload); err != nil {
					return err
				}
			}
			rest = rest[len(payloads):]
		}
		if list.NextCursor == nil {
			return nil
		}
		page.Cursor = *list.NextCursor
	}
}

type sealedPayload struct {
	variant int64
	sealed  []byte // nil if it is gone
}

// firstPayloads returns the payloads of as many of the first events as fit a chunk, and at least one.
func (e *eventExporter) firstPayloads(ctx context.Context, events []Event) ([]sealedPayload, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	ids := make([]int64, len(events))
	for i, event := range events {
		ids[i] = event.ID
	}
	rows, _ := e.pool.Query(ctx, `
		SELECT variant, (SELECT sealed FROM redrive.payloads WHERE event = sized.id) FROM (
			SELECT w.id, w.n, coalesce(e.variant, 0) AS variant, sum(e.size) OVER (ORDER BY w.n) AS bytes
			FROM unnest($1::bigint[]) WITH ORDINALITY AS w (id, n)
			LEFT JOIN LATERAL (SELECT variant, size FROM redrive.events WHERE id = w.id LIMIT 1) e ON true) sized
		WHERE n = 1 OR coalesce(bytes, 0) <= $2::bigint ORDER BY n`, ids, exportChunkBytes)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (payload sealedPayload, err error) {
		err = row.Scan(&payload.variant, &payload.sealed)
		return payload, err
	})
}

func (e *eventExporter) write(ctx context.Context, event Event, payload sealedPayload) error {
	line := ExportedEvent{Event: event}
	if payload.sealed != nil {
		identity := inbox.Identity{Source: event.Source, Account: event.Account, EventID: event.EventID, Variant: payload.variant}
		message, err := e.inbox.OpenSealed(ctx, identity, payload.sealed)
		if err != nil {
			return fmt.Errorf("open event %d: %w", event.ID, err)
		}
		if e.reveal {
			line.Headers, line.Query, line.Body = message.Header, message.Query, message.Body
		} else {
			line.Payload = e.redacted(event.Source, message)
		}
	}
	e.count++
	return e.out.Encode(line)
}

// redacted is nil where nothing is known to be safe to show.
func (s *Service) redacted(sourceName string, message provider.Message) json.RawMessage {
	source := s.cfg.Sources[sourceName]
	if source == nil {
		return nil
	}
	document, err := source.Sender.Document(message)
	if err != nil {
		return nil
	}
	return source.Policy.View(document)
}
