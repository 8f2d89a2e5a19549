package provider

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"
)

// standardHeaders is one family of names for the same three values.
type standardHeaders struct{ id, timestamp, signature string }

var (
	webhookHeaders = standardHeaders{"Webhook-Id", "Webhook-Timestamp", "Webhook-Signature"}
	svixHeaders    = standardHeaders{"Svix-Id", "Svix-Timestamp", "Svix-Signature"}
	standardScheme = scheme{sha256.New, base64Encoding, standardKey}
)

func standardKey(secret string) ([]byte, error) {
	if hasAnyPrefix(secret, "whpk_", "whsk_") {
		return nil, errors.New("is an Ed25519 key; Redrive needs a symmetric whsec_ secret, because it signs what it forwards")
	}
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "="))
	if err != nil || len(key) == 0 {
		return nil, errors.New("must be whsec_ followed by base64")
	}
	return key, nil
}

// standard is the Standard Webhooks scheme, under its own header names or Svix's.
type standard struct {
	*layout
	*signer
}

func newStandard(s Settings) (Sender, error) {
	sender, err := buildStandard(s)
	if err != nil {
		return nil, err
	}
	return withTemplateAPI(sender, sender.layout, s)
}

func buildStandard(s Settings) (*standard, error) {
	sg, err := newSigner(standardScheme, s)
	if err != nil {
		return nil, err
	}
	s.KeepHeaders = append([]string{webhookHeaders.id, svixHeaders.id}, s.KeepHeaders...)
	l, err := newLayout(s)
	if err != nil {
		return nil, err
	}
	return &standard{l, sg}, nil
}

// headersOf picks the family by its id header, so that the id that is read is the id that was verified.
func (*standard) headersOf(m Message) standardHeaders {
	if m.Header.Get(webhookHeaders.id) == "" && m.Header.Get(svixHeaders.id) != "" {
		return svixHeaders
	}
	return webhookHeaders
}

func (s *standard) Verify(m Message, now time.Time) error {
	names := s.headersOf(m)
	id, timestamp, header := m.Header.Get(names.id), m.Header.Get(names.timestamp), m.Header.Get(names.signature)
	if header == "" {
		return errMissingSignature
	}
	if id == "" {
		return errMalformedSignature
	}
	claimed := appendTagged(nil, header, " ", "v1,")
	return s.verifyAt(timestamp, now, content{before: id + "." + timestamp + ".", body: m.Body}, claimed...)
}

// Handshake answers the endpoint verification extension, with a key derived from the first secret.
func (s *standard) Handshake(m Message) (Reply, bool) {
	challenge := m.Header.Get("Webhook-Challenge")
	if challenge == "" || len(s.accepted) == 0 {
		return Reply{}, false
	}
	answer := hmac.New(sha256.New, appendMAC(nil, s.accepted[0], content{before: "wev-v1"}))
	answer.Write([]byte(challenge))
	header := http.Header{"Webhook-Challenge-Response": {"v1," + s.encoding.encode(answer.Sum(nil))}}
	return Reply{Status: http.StatusNoContent, Header: header}, true
}

// Sign signs under each family of names that the message came with.
func (s *standard) Sign(m Message, secret, _ string, now time.Time) (Message, error) {
	id, timestamp := m.Header.Get(s.headersOf(m).id), unixText(now)
	signature, err := s.sign(secret, content{before: id + "." + timestamp + ".", body: m.Body})
	m = s.WithEventID(m, id)
	for _, names := range []standardHeaders{webhookHeaders, svixHeaders} {
		if m.Header.Get(names.id) != "" {
			m.Header.Set(names.timestamp, timestamp)
			m.Header.Set(names.signature, "v1,"+signature)
		}
	}
	return m, err
}

func (s *standard) Parse(m Message) (Event, error) {
	return s.parse(m, m.Header.Get(s.headersOf(m).id))
}

func (s *standard) WithEventID(m Message, id string) Message {
	m = m.withHeader(s.headersOf(m).id, id)
	if m.Header.Get(svixHeaders.id) != "" {
		m.Header.Set(svixHeaders.id, id)
	}
	return m
}

func (s *standard) sample(eventType string, now time.Time) Message {
	return s.WithEventID(s.layout.sample(eventType, now), sampleID("msg_"))
}
