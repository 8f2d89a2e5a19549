package inbox

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/config"
	"redrive/internal/provider"
)

// maxIdentityBytes keeps every index entry within what PostgreSQL accepts.
const maxIdentityBytes = 255

// Identity names one stored event.
type Identity struct {
	Source, Account, EventID string
	Variant                  int64
}

// sealingContext ties a ciphertext to its event, so that it cannot be moved to another.
func (id Identity) sealingContext() []byte {
	context := make([]byte, 0, len(id.Source)+len(id.Account)+len(id.EventID)+20)
	context = appendText(appendText(appendText(context, id.Source), id.Account), id.EventID)
	return strconv.AppendInt(context, id.Variant, 10)
}

// Storable returns an id in a form that PostgreSQL and a page can hold.
// Ordinary ids are unchanged, and distinct ids stay distinct.
func Storable(id string) string {
	if len(id) <= maxIdentityBytes && !strings.ContainsFunc(id, needsEscape) {
		return id
	}
	var out strings.Builder
	for rest := id; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if out.Len() > maxIdentityBytes {
			fmt.Fprintf(&out, `\~%x`, sha256.Sum256([]byte(id)))
			break
		}
		if needsEscape(r) {
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		} else {
			out.WriteRune(r)
		}
		rest = rest[size:]
	}
	return out.String()
}

func needsEscape(r rune) bool { return r == '\\' || r == utf8.RuneError || unicode.IsControl(r) }

// subject is what an event is about, as stored.
type subject struct {
	eventType, objectKind, objectID string
	occurredAt                      pgtype.Timestamptz
}

func subjectOf(e provider.Event) subject {
	s := subject{eventType: Storable(e.Type), objectKind: Storable(e.ObjectKind), objectID: Storable(e.ObjectID)}
	if year := e.OccurredAt.Year(); year >= 1970 && year <= 9999 {
		s.occurredAt = moment(e.OccurredAt)
	}
	return s
}

// laneOn names the events that take turns: those of one object on one route.
// Storable leaves no control character that could be mistaken for the separator.
func (s subject) laneOn(route *config.Route, account string) string {
	if s.objectKind == "" && s.objectID == "" {
		return ""
	}
	return route.Source.Name + "\x1f" + route.Name + "\x1f" + account + "\x1f" + s.objectKind + "\x1f" + s.objectID
}

// fingerprint is a non-zero number that stands for its parts.
func fingerprint(parts ...string) int64 {
	var joined []byte
	for _, part := range parts {
		joined = appendText(joined, part)
	}
	sum := sha256.Sum256(joined)
	return int64(binary.BigEndian.Uint64(sum[:])>>1) | 1
}
