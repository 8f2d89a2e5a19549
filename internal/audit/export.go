package audit

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/csv"
	"encoding/hex"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"redrive/internal/fault"
	"redrive/internal/postgres"
)

// chunk is how many records Export and Verify read at a time. No snapshot outlasts a chunk.
const chunk = 2000

// Format is an export's file format, and its usual extension.
type Format string

// The formats.
const (
	CSV       Format = "csv"
	JSONLines Format = "jsonl"
)

// ParseFormat reads a format's name.
func ParseFormat(name string) (Format, error) {
	if format := Format(strings.ToLower(strings.TrimSpace(name))); format == CSV || format == JSONLines {
		return format, nil
	}
	return "", fault.New(fault.Invalid, "The format must be csv or jsonl.")
}

// Manifest describes an export. Digest is the SHA-256 of the whole file, as sha256sum prints it.
type Manifest struct {
	Count    int64  `json:"count"`
	FirstSeq int64  `json:"first_seq"`
	LastSeq  int64  `json:"last_seq"`
	Digest   string `json:"sha256"`
}

// Detail is the manifest as a record's Detail.
func (m Manifest) Detail() map[string]string {
	return map[string]string{"count": decimal(m.Count), "first_seq": decimal(m.FirstSeq), "last_seq": decimal(m.LastSeq), "sha256": m.Digest}
}

// Export streams the matching records that exist when it starts, oldest first. Outcome records
// and batch members are included, so that an unfiltered export has no gaps.
func (t *Trail) Export(ctx context.Context, db postgres.Querier, w io.Writer, format Format, filter Filter) (Manifest, error) {
	filter.FoldBatches = false
	whole, err := filter.span(ctx, db)
	if err != nil {
		return Manifest{}, err
	}
	digest := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, digest), 64<<10)
	write, err := format.open(out)
	if err != nil {
		return Manifest{}, err
	}
	var manifest Manifest
	var entries []Entry
	for first := whole.first; first <= whole.last; first += chunk {
		where, args := filter.where(span{first, min(first+chunk-1, whole.last)})
		// Collected first, so that a slow reader holds no connection.
		entries = entries[:0]
		err := readEntries(ctx, db, where+` AND a.seq BETWEEN @first::bigint AND @last::bigint ORDER BY a.seq`, args,
			func(entry Entry) { entries = append(entries, entry) })
		if err != nil {
			return manifest, err
		}
		for i := range entries {
			if err := write(&entries[i]); err != nil {
				return manifest, err
			}
			manifest.Count++
			manifest.FirstSeq, manifest.LastSeq = cmp.Or(manifest.FirstSeq, entries[i].Seq), entries[i].Seq
		}
	}
	err = out.Flush()
	manifest.Digest = hex.EncodeToString(digest.Sum(nil))
	return manifest, err
}

func (f Format) open(out *bufio.Writer) (write func(*Entry) error, err error) {
	if f == JSONLines {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return func(entry *Entry) error { return encoder.Encode(entry) }, nil
	}
	table := csv.NewWriter(out) // writes straight into out, which is already buffered
	return func(entry *Entry) error {
		cells, err := entry.cells()
		if err != nil {
			return err
		}
		return table.Write(cells)
	}, table.Write(csvHeader)
}

var csvHeader = []string{
	"seq", "at", "actor", "actor_issuer", "actor_subject", "actor_via", "actor_address", "action", "allowed",
	"event", "source", "account", "event_id", "type", "object_id", "operation_key", "route",
	"reason", "side_effects", "external_side_effects", "batch", "request", "outcome", "ended_seq", "ended_at", "detail", "hash",
}

func (e *Entry) cells() ([]string, error) {
	detail, err := encodeDetail(e.Detail)
	cells := []string{
		decimal(e.Seq), timestamp(e.At), e.Actor.Name, e.Actor.Issuer, e.Actor.Subject, string(e.Actor.Via), e.Actor.Address,
		string(e.Action), strconv.FormatBool(e.Allowed),
		reference(e.Event), e.Source, e.Account, e.EventID, e.Type, e.ObjectID, e.OperationKey, e.Route,
		e.Reason, e.SideEffects, strconv.FormatBool(e.ExternalSideEffects), reference(e.Batch), reference(e.Request),
		e.Outcome, reference(e.EndedSeq), timestamp(e.EndedAt), string(detail), e.Hash,
	}
	for i, cell := range cells {
		cells[i] = asText(cell)
	}
	return cells, err
}

// asText puts an apostrophe before what a spreadsheet would run as a formula.
func asText(cell string) string {
	if first, _ := utf8.DecodeRuneInString(strings.TrimSpace(cell)); strings.ContainsRune("=+-@＝＋－＠", first) {
		return "'" + cell
	}
	return cell
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func reference(id int64) string {
	if id == 0 {
		return ""
	}
	return decimal(id)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
