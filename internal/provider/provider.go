// Package provider holds each webhook sender's contract: how its requests are signed, read and
// acknowledged, and what its API can fetch and list. It knows nothing of the database.
package provider

import (
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Sender is one source's provider, with that source's settings. It is safe for concurrent use,
// and no method changes the message it is given.
type Sender interface {
	// Verify checks the signature against every configured secret. Its error is a *Rejection.
	Verify(m Message, now time.Time) error
	// Handshake answers a verified request that tests the endpoint and is not an event.
	Handshake(m Message) (Reply, bool)
	// Acknowledge is the answer that tells the provider an event is stored.
	Acknowledge() Reply
	// Keep drops all but the content type and the provider's own headers, and so every
	// signature, cookie and authorization. The methods below work on a kept message.
	Keep(m Message) Message
	// Document returns the body as JSON: a form converted, anything else as it is, uncopied
	// and unchecked.
	Document(m Message) ([]byte, error)
	// Parse reads the event's identities. An error means the message is unreadable; its text
	// holds nothing from the payload.
	Parse(m Message) (Event, error)
	// Sign signs the message afresh for a POST to url. A non-empty Query in the result is the
	// whole query string to send, in place of the URL's own.
	Sign(m Message, secret, url string, now time.Time) (Message, error)
	// CheckSecret says what is wrong with a signing secret's shape, without quoting it.
	CheckSecret(secret string) error
	// WithEventID replaces the event id, in the body or header where the provider keeps it.
	WithEventID(m Message, id string) Message
	// SafePaths lists the values that anyone may see: `*` is one key, `#` any array index.
	SafePaths() []string
	// LookupPaths lists where the customer's id and email address may be. The id comes first: lookup follows it.
	LookupPaths() []string

	sample(eventType string, now time.Time) Message
}

// Event is what Redrive needs to know about a message. Its strings are copies, byte for byte
// (NUL and invalid UTF-8 included); only Document shares memory with the message's body.
type Event struct {
	ID, Account, Type    string
	ObjectKind, ObjectID string
	OccurredAt           time.Time // zero if the provider gives none
	Document             []byte    // valid JSON, nested at most MaxDepth deep
	Lookups              []string  // the distinct values at LookupPaths
	Unsupported          string    // why the source must not process it, such as the wrong mode
}

type registration struct {
	build func(Settings) (Sender, error)
	takes []string // keys of the optional settings that it understands
}

var registry = map[string]registration{
	"stripe":   {newStripe, slices.Concat(apiKeys, []string{"tolerance", "thin_events"})},
	"github":   {newGitHub, slices.Concat(apiKeys, []string{"hook"})},
	"shopify":  {newShopify, apiKeys},
	"paddle":   {newPaddle, slices.Concat(apiKeys, []string{"tolerance"})},
	"slack":    {newSlack, []string{"tolerance"}},
	"twilio":   {newTwilio, []string{"public_url"}},
	"standard": {newStandard, slices.Concat(apiKeys, layoutKeys, []string{"tolerance"})},
	"hmac":     {newHMAC, slices.Concat(apiKeys, layoutKeys, hmacKeys, []string{"tolerance"})},
}

// Names lists the providers that New accepts, sorted.
func Names() []string { return slices.Sorted(maps.Keys(registry)) }

// New returns the named provider's Sender. Its error is a *SettingError.
func New(name string, s Settings) (Sender, error) {
	entry, known := registry[name]
	if !known {
		return nil, &SettingError{"provider", "must be one of " + strings.Join(Names(), ", ")}
	}
	if err := s.check(name, entry.takes); err != nil {
		return nil, err
	}
	return entry.build(s)
}

// Sample returns an unsigned event with fresh ids, as the source would receive it. An empty
// eventType picks a common one.
func Sample(name string, s Settings, eventType string) (Message, error) {
	sender, err := New(name, s)
	if err != nil {
		return Message{}, err
	}
	return sender.sample(eventType, time.Now().UTC()), nil
}

// MatchType reports whether an event type fits a pattern, in which only * is special.
func MatchType(pattern, eventType string) bool {
	head, pattern, wild := strings.Cut(pattern, "*")
	rest, ok := strings.CutPrefix(eventType, head)
	if !ok || !wild {
		return ok && rest == ""
	}
	for {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(rest, part)
		}
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
}

func sampleID(prefix string) string { return prefix + "sample" + rand.Text()[:16] }

// sampleNumber is a fresh numeric id, as JSON.
func sampleNumber(now time.Time) []byte { return strconv.AppendInt(nil, now.UnixMicro(), 10) }
