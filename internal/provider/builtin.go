package provider

import (
	"net/url"
	"strings"
	"time"
)

// builtin is a source whose events Redrive makes itself. It has no secrets, so nothing verifies.
type builtin struct {
	*standard
	safePaths []string
}

// Builtin returns the Sender of "outbox" or "alerts". Both sign as Standard Webhooks.
func Builtin(source string) Sender {
	s, err := buildStandard(Settings{})
	if err != nil {
		panic(err) // the defaults are valid
	}
	b := &builtin{standard: s, safePaths: s.SafePaths()}
	if source == "alerts" {
		b.safePaths = append(b.safePaths, "text", "owner", "source", "route", "url")
	}
	return b
}

// BuiltinMessage wraps data, which is JSON, as an outbox event. Its object is data's id, if any.
func BuiltinMessage(id, eventType string, at time.Time, data []byte) Message {
	if len(data) == 0 {
		data = []byte("null")
	}
	body := jsonf(`{"type":%s,"timestamp":%s,"data":`, eventType, at.UTC().Format(time.RFC3339Nano))
	return newBuiltinMessage(id, append(append(body, data...), '}'))
}

// slackMarkup escapes what Slack would read as a link or a mention.
var slackMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Alert is what an alerts event says. Every viewer sees all of it.
type Alert struct {
	ID, Type string
	At       time.Time
	Text     string // plain
	// What it is about, for a route's conditions and for receivers other than Slack.
	Owner, Source, Route, URL string
}

// AlertMessage is an alerts event, in a form that Slack's incoming webhooks accept.
func AlertMessage(a Alert) Message {
	text := slackMarkup.Replace(strings.ToValidUTF8(a.Text, "\uFFFD"))
	return newBuiltinMessage(a.ID, jsonf(`{"type":%s,"timestamp":%s,"text":%s,"owner":%s,"source":%s,"route":%s,"url":%s}`,
		a.Type, a.At.UTC().Format(time.RFC3339Nano), text, a.Owner, a.Source, a.Route, a.URL))
}

// newBuiltinMessage percent-encodes the id, which is any text, to fit in a header.
func newBuiltinMessage(id string, body []byte) Message {
	return newMessage(jsonType, body).withHeader(webhookHeaders.id, url.PathEscape(id))
}

func (b *builtin) Parse(m Message) (Event, error) {
	id, _ := url.PathUnescape(m.Header.Get(webhookHeaders.id)) // a damaged id is reported as missing
	return b.parse(m, id)
}

func (b *builtin) WithEventID(m Message, id string) Message {
	return b.standard.WithEventID(m, url.PathEscape(id))
}

func (b *builtin) SafePaths() []string { return b.safePaths }
