package provider

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // Twilio signs with HMAC-SHA1
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	twilioSignatureHeader = "X-Twilio-Signature"
	twilioTokenHeader     = "I-Twilio-Idempotency-Token" //nolint:gosec // a header's name
	twilioBodyHash        = "bodySHA256"
)

var twilioSID = regexp.MustCompile(`^[A-Z]{2}[0-9a-fA-F]{32}$`)

func twilioKey(secret string) ([]byte, error) {
	if twilioSID.MatchString(secret) {
		return nil, errors.New("is a SID; it must be the account's auth token")
	}
	return textKey("the account's auth token", "whsec_")(secret)
}

// twilio signs the URL as well as the body, so it has to be told the URL that Twilio calls.
type twilio struct {
	*signer
	publicURLs []string // without a query; with and without the port, as Twilio signs either
}

func newTwilio(s Settings) (Sender, error) {
	sg, err := newSigner(scheme{sha1.New, base64Encoding, twilioKey}, s)
	if err != nil {
		return nil, err
	}
	public, err := url.Parse(strings.TrimSpace(s.PublicURL))
	if err != nil || public.Hostname() == "" || public.Scheme != "https" && public.Scheme != "http" {
		return nil, &SettingError{"public_url", `must be the URL that Twilio calls, such as "https://example.com/hooks/sms": Twilio signs it`}
	}
	host := strings.TrimSuffix(public.Host, ":"+public.Port())
	port := cmp.Or(public.Port(), map[string]string{"https": "443", "http": "80"}[public.Scheme])
	return &twilio{sg, []string{
		public.Scheme + "://" + host + public.EscapedPath(),
		public.Scheme + "://" + host + ":" + port + public.EscapedPath(),
	}}, nil
}

func withQuery(address, query string) string {
	if query == "" {
		return address
	}
	return address + "?" + query
}

func bodyHash(m Message) string {
	sum := sha256.Sum256(m.Body)
	return hex.EncodeToString(sum[:])
}

// twilioParameters is what follows the URL in a form's signed text: each name and value, sorted.
func twilioParameters(m Message) ([]byte, error) {
	form, err := m.form()
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(form)) {
		for _, value := range slices.Compact(slices.Sorted(slices.Values(form[name]))) {
			text = append(append(text, name...), value...)
		}
	}
	return text, err
}

func (t *twilio) Verify(m Message, _ time.Time) (err error) {
	signature := m.Header.Get(twilioSignatureHeader)
	if signature == "" {
		return errMissingSignature
	}
	var parameters []byte
	if hash := tagged(m.Query, "&", twilioBodyHash+"="); hash != "" {
		if hash != bodyHash(m) {
			return errWrongSignature
		}
	} else if parameters, err = twilioParameters(m); err != nil {
		return errWrongSignature
	}
	for _, public := range t.publicURLs {
		if err = t.verify(content{before: withQuery(public, m.Query), body: parameters}, signature); err == nil {
			break
		}
	}
	return err
}

// Sign passes on the original query, which applications use for context, after the URL's own.
func (t *twilio) Sign(m Message, secret, address string, _ time.Time) (Message, error) {
	to, err := url.Parse(address)
	if err != nil {
		return m, errors.New("the URL to sign is not valid")
	}
	var pairs []string
	for pair := range strings.SplitSeq(to.RawQuery+"&"+m.Query, "&") {
		if pair != "" && !strings.HasPrefix(pair, twilioBodyHash+"=") && !slices.Contains(pairs, pair) {
			pairs = append(pairs, pair)
		}
	}
	var parameters []byte
	if !m.isForm() {
		pairs = append(pairs, twilioBodyHash+"="+bodyHash(m))
	} else if parameters, err = twilioParameters(m); err != nil {
		return m, err
	}
	m.Query = strings.Join(pairs, "&")
	signed := withQuery(to.Scheme+"://"+to.Host+cmp.Or(to.EscapedPath(), "/"), m.Query)
	signature, err := t.sign(secret, content{before: signed, body: parameters})
	return m.withHeader(twilioSignatureHeader, signature), err
}

func (*twilio) Handshake(Message) (Reply, bool) { return Reply{}, false }

// Acknowledge is empty TwiML: "no reply" to a message, and harmless to a status callback.
func (*twilio) Acknowledge() Reply {
	return Reply{http.StatusOK, http.Header{contentType: {"text/xml"}}, []byte(`<?xml version="1.0" encoding="UTF-8"?><Response/>`)}
}

func (*twilio) Keep(m Message) Message {
	kept := m.keeping(twilioTokenHeader)
	kept.Query = m.Query
	return kept
}

func (*twilio) Document(m Message) ([]byte, error) { return m.formOrJSON("") }

// twilioResources is most specific first: a recording's callback also names its call.
var twilioResources = []struct {
	kind     string
	sid      []string
	statuses []string
}{
	{"transcription", []string{"TranscriptionSid"}, []string{"TranscriptionStatus"}},
	{"recording", []string{"RecordingSid"}, []string{"RecordingStatus"}},
	{"conference", []string{"ConferenceSid"}, []string{"StatusCallbackEvent"}},
	{"conversation", []string{"ConversationSid"}, []string{"EventType"}},
	{"message", []string{"MessageSid", "SmsSid"}, []string{"MessageStatus", "SmsStatus"}},
	{"call", []string{"CallSid"}, []string{"CallStatus"}},
}

var (
	twilioLookups = []string{"From", "To"}
	twilioPaths   = func() []string {
		paths := strings.Fields("AccountSid EventType Timestamp")
		for _, resource := range twilioResources {
			paths = slices.Concat(paths, resource.sid, resource.statuses)
		}
		return paths
	}()
	twilioFields = newFieldSet(twilioLookups, twilioPaths)
)

// Parse makes up an id, because Twilio signs none. A message reaches each status once. Anything
// else can repeat a status with new content (a call's key presses), so its id takes in the body.
func (t *twilio) Parse(m Message) (Event, error) {
	doc, err := t.Document(m)
	if err != nil {
		return Event{}, err
	}
	f, err := twilioFields.read(doc)
	if err != nil {
		return Event{}, err
	}
	e := Event{ID: m.digest(), Account: f.text("AccountSid"), Type: cmp.Or(f.text("EventType"), untyped), OccurredAt: f.time("Timestamp")}
	for _, resource := range twilioResources {
		sid, status := f.text(resource.sid...), f.text(resource.statuses...)
		if sid == "" {
			continue
		}
		e.ObjectKind, e.ObjectID = resource.kind, sid
		e.Type = strings.TrimSuffix(resource.kind+"."+status, ".")
		if resource.kind == "message" && status != "" {
			e.ID = status
		}
		e.ID = sid + ":" + e.ID
		break
	}
	return f.event(e, twilioLookups)
}

// WithEventID sets the idempotency token. The SIDs name real objects, and stay.
func (*twilio) WithEventID(m Message, id string) Message { return m.withHeader(twilioTokenHeader, id) }

func (*twilio) LookupPaths() []string { return twilioLookups }

func (*twilio) SafePaths() []string {
	return slices.Concat(twilioPaths, strings.Fields(`ApiVersion MessagingServiceSid SmsMessageSid ParentCallSid
		ErrorCode NumMedia NumSegments Direction CallDuration RecordingDuration SequenceNumber CallbackSource SipResponseCode`))
}

func (*twilio) sample(eventType string, _ time.Time) Message {
	kind, status, _ := strings.Cut(cmp.Or(eventType, "message.delivered"), ".")
	form := url.Values{"AccountSid": {"ACsample"}, "From": {"+15005550006"}, "To": {"+15005550009"}, "Sid": {sampleID("")}}
	form.Set("EventType", eventType)
	for _, resource := range twilioResources {
		if resource.kind == kind {
			form.Del("EventType")
			form.Set(resource.sid[0], sampleID(""))
			form.Set(resource.statuses[0], status)
		}
	}
	return newMessage(formType, []byte(form.Encode()))
}
