package provider

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	slackSignatureHeader = "X-Slack-Signature"
	slackTimestampHeader = "X-Slack-Request-Timestamp"
)

var slackScheme = scheme{sha256.New, hexEncoding, textKey("the app's signing secret", "xox", "xapp-", "whsec_", "https://")}

// slack reads Events API callbacks, interactions and slash commands. It keeps no X-Slack-Retry
// header: many applications drop a request that has one, and Redrive's may be the first they see.
type slack struct {
	plainJSON
	*signer
}

func newSlack(s Settings) (Sender, error) {
	sg, err := newSigner(slackScheme, s)
	if err != nil {
		return nil, err
	}
	return &slack{signer: sg}, nil
}

func (s *slack) Verify(m Message, now time.Time) error {
	header, timestamp := m.Header.Get(slackSignatureHeader), m.Header.Get(slackTimestampHeader)
	if header == "" {
		return errMissingSignature
	}
	return s.verifyAt(timestamp, now, content{before: "v0:" + timestamp + ":", body: m.Body}, tagged(header, ",", "v0="))
}

func (s *slack) Sign(m Message, secret, _ string, now time.Time) (Message, error) {
	timestamp := unixText(now)
	signature, err := s.sign(secret, content{before: "v0:" + timestamp + ":", body: m.Body})
	m = m.withHeader(slackSignatureHeader, "v0="+signature)
	m.Header.Set(slackTimestampHeader, timestamp)
	return m, err
}

func (s *slack) Handshake(m Message) (Reply, bool) {
	body := view(withoutBOM(m.Body))
	if !body.IsObject() || body.Get("type").Str != "url_verification" {
		return Reply{}, false
	}
	return Reply{http.StatusOK, http.Header{contentType: {jsonType}}, jsonf(`{"challenge":%s}`, Text(body.Get("challenge")))}, true
}

func (*slack) Document(m Message) ([]byte, error) { return m.formOrJSON("payload") }

var (
	slackLookups = strings.Fields("event.user event.user.id event.user.profile.email user.id user_id")
	slackFields  = newFieldSet(slackLookups,
		strings.Fields("type event_id event_time team_id team.id enterprise_id command action_ts actions.0.action_ts"),
		under("event", "type event_ts ts deleted_ts message.ts channel channel.id item.channel item.ts file_id"))
)

func (s *slack) Parse(m Message) (Event, error) {
	doc, err := s.Document(m)
	if err != nil {
		return Event{}, err
	}
	f, err := slackFields.read(doc)
	if err != nil {
		return Event{}, err
	}
	e := Event{
		ID:         f.text("event_id"),
		Account:    f.text("team_id", "team.id", "enterprise_id"),
		Type:       f.text("event.type", "type", "command"),
		OccurredAt: f.time("event.event_ts", "event_time", "action_ts", "actions.0.action_ts"),
	}
	if e.ID == "" { // interactions, commands and rate-limit notices
		e.ID = m.digest()
	}
	e.ObjectKind, e.ObjectID = slackObject(f)
	return f.event(e, slackLookups)
}

// slackObject gives an edit, a deletion or a reaction the identity of the message that it concerns.
func slackObject(f fields) (kind, id string) {
	channel := f.text("event.channel", "event.channel.id", "event.item.channel")
	message := f.text("event.deleted_ts", "event.message.ts", "event.item.ts", "event.ts")
	switch file, user := f.text("event.file_id"), f.text("event.user.id"); {
	case channel != "" && message != "":
		return "message", channel + ":" + message
	case file != "":
		return "file", file
	case user != "":
		return "user", user
	case channel != "":
		return "channel", channel
	}
	return "", ""
}

// WithEventID leaves a form alone: it has no event id for an application to deduplicate by.
func (*slack) WithEventID(m Message, id string) Message { return m.withText("event_id", id) }

func (*slack) LookupPaths() []string { return slackLookups }

func (*slack) SafePaths() []string {
	return slices.Concat(
		strings.Fields(`type event_id event_time team_id enterprise_id api_app_id command channel_id user_id
			callback_id action_ts minute_rate_limited team.id user.id channel.id view.id view.type view.callback_id
			actions.#.type actions.#.action_id actions.#.action_ts`),
		under("event", `type subtype event_ts ts thread_ts deleted_ts channel channel.id channel_type team user
			user.id bot_id file_id reaction item.type item.channel item.ts message.ts`),
	)
}

func (*slack) sample(eventType string, now time.Time) Message {
	ts := unixText(now) + now.Format(".000000")
	return newMessage(jsonType, jsonf(`{"type":"event_callback","team_id":"T0SAMPLE","api_app_id":"A0SAMPLE","event_id":%s,"event_time":`+
		unixText(now)+`,"event":{"type":%s,"user":"U0SAMPLE","channel":"C0SAMPLE","text":"A sample message","ts":%s,"event_ts":%s}}`,
		sampleID("Ev"), cmp.Or(eventType, "app_mention"), ts, ts))
}
