package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"time"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
)

// ExportAudit exports the matching records, oldest first, as csv or jsonl. The file's
// count, sequence range and digest become the outcome of the export's own record.
func (s *Service) ExportAudit(ctx context.Context, p *access.Principal, q AuditQuery, formatName string) (Download, error) {
	record := audit.Record{Action: audit.Export, Detail: map[string]string{"of": "audit"}}
	if err := s.authorise(ctx, p, config.AuditView, record); err != nil {
		return Download{}, err
	}
	filter, err := q.filter(p)
	if err != nil {
		return Download{}, err
	}
	format, err := audit.ParseFormat(formatName)
	if err != nil {
		return Download{}, err
	}
	record.Detail["format"] = string(format)
	s.describeQuery(q, record.Detail)
	download, err := s.export(ctx, p, record, filter.Sources, func(w io.Writer) (map[string]string, error) {
		manifest, err := s.trail.Export(ctx, s.pool, w, format, filter)
		return manifest.Detail(), err
	})
	download.Filename += "." + string(format)
	if format == audit.CSV {
		download.ContentType = "text/csv; charset=utf-8"
	}
	return download, err
}

// describeQuery adds the filters that are set to an export's record.
func (s *Service) describeQuery(q AuditQuery, detail map[string]string) {
	scrub := s.cfg.Scrubber.Text
	unset := map[string]bool{"": true, "0": true, "false": true, time.Time{}.Format(time.RFC3339): true}
	for name, value := range map[string]string{
		"from": q.From.UTC().Format(time.RFC3339), "to": q.To.UTC().Format(time.RFC3339),
		"actor": s.colleague(q.Actor), "action": scrub(string(q.Action)), "source": scrub(q.Source), "event_id": scrub(q.EventID),
		"event": strconv.FormatInt(q.Event, 10), "batch": strconv.FormatInt(q.Batch, 10),
		"denied": strconv.FormatBool(q.Denied), "external_only": strconv.FormatBool(q.ExternalOnly),
	} {
		if !unset[value] {
			detail["filter_"+name] = value
		}
	}
}

// export records an export before any of it is written, and its outcome afterwards. It does
// so for each of the sources, if any are named, so that their auditors see it.
func (s *Service) export(ctx context.Context, p *access.Principal, record audit.Record, sources []string,
	write func(io.Writer) (summary map[string]string, err error),
) (Download, error) {
	if len(sources) == 0 {
		sources = []string{""}
	}
	record.Actor, record.Allowed = p.Actor, true
	requests := make([]*audit.Record, len(sources))
	for i, source := range sources {
		record.Source = source
		requests[i] = new(record)
	}
	if err := s.trail.Log(ctx, s.pool, requests...); err != nil {
		return Download{}, err
	}
	return Download{
		Filename:    fmt.Sprintf("redrive-%s-%d", record.Detail["of"], requests[0].Seq),
		ContentType: "application/x-ndjson",
		Stream: func(w io.Writer) error {
			summary, err := write(&guardedWriter{Writer: w, check: func() error {
				_, err := s.access.Resolve(ctx, p.Credential)
				return err
			}})
			outcome := "complete"
			if err != nil {
				outcome = "interrupted"
				maps.DeleteFunc(summary, func(key, _ string) bool { return key != "count" })
			}
			outcomes := make([]*audit.Record, len(requests))
			for i, request := range requests {
				outcomes[i] = &audit.Record{
					Actor: p.Actor, Action: audit.Outcome, Allowed: true, Source: request.Source, Request: request.Seq, Outcome: outcome, Detail: summary,
				}
			}
			return errors.Join(err, s.trail.Log(ctx, s.pool, outcomes...))
		},
	}, nil
}

// recheckBytes is how much of an export may still be sent after its session or token is revoked.
const recheckBytes = 256 << 10

// guardedWriter repeats a check as it goes, since an export lasts as long as its reader likes.
type guardedWriter struct {
	io.Writer
	check     func() error
	unchecked int
}

func (w *guardedWriter) Write(data []byte) (int, error) {
	if w.unchecked += len(data); w.unchecked > recheckBytes {
		if err := w.check(); err != nil {
			return 0, err
		}
		w.unchecked = 0
	}
	return w.Writer.Write(data)
}
