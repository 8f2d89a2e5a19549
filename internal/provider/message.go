package provider

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/sjson"
)

// Message is a webhook request, as received or as it will be sent.
type Message struct {
	Header http.Header
	Query  string // raw query string; only Twilio signs it
	Body   []byte
}

// Reply is an answer to the provider.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

const (
	contentType = "Content-Type"
	jsonType    = "application/json"
	formType    = "application/x-www-form-urlencoded"
)

func newMessage(mediaType string, body []byte) Message {
	return Message{Header: http.Header{contentType: {mediaType}}, Body: body}
}

// keeping returns the body with its content type and the named headers, in canonical form.
func (m Message) keeping(names ...string) Message {
	kept := http.Header{}
	if values, ok := m.Header[contentType]; ok {
		kept[contentType] = values
	}
	for _, name := range names {
		if values, ok := m.Header[name]; ok {
			kept[name] = values
		}
	}
	return Message{Header: kept, Body: m.Body}
}

// withHeader returns a copy with one header set.
func (m Message) withHeader(name, value string) Message {
	header := make(http.Header, len(m.Header)+1)
	maps.Copy(header, m.Header)
	header.Set(name, value)
	m.Header = header
	return m
}

// withJSON returns a copy whose JSON body has value at path. Every other byte stays as it was.
func (m Message) withJSON(path string, value []byte) (Message, error) {
	body := withoutBOM(m.Body)
	if checkJSON(body) != nil || checkJSON(value) != nil {
		return m, errNotJSON
	}
	body, err := sjson.SetRawBytes(body, path, value)
	if err != nil {
		return m, errNotJSON
	}
	m.Body = body
	return m, nil
}

// withText is withJSON for a string. A body that cannot hold it has no id to replace, and stays.
func (m Message) withText(path, text string) Message {
	m, _ = m.withJSON(path, appendQuoted(nil, text))
	return m
}

// keepingPrefixed is keeping, for every header with one of the prefixes that is no credential.
func (m Message) keepingPrefixed(prefixes ...string) Message {
	kept := m.keeping()
	for name, values := range m.Header {
		if hasAnyPrefix(name, prefixes...) && !isCredential(name) {
			kept.Header[name] = values
		}
	}
	return kept
}

// isCredential judges a header by its canonical name.
func isCredential(name string) bool {
	name = strings.TrimSuffix(name, "Idempotency-Token") // an id, despite the word
	return slices.ContainsFunc([]string{"Signature", "Hmac", "Token", "Secret", "Authorization", "Cookie"},
		func(word string) bool { return strings.Contains(name, word) })
}

// digest identifies a message whose sender gives it no id.
func (m Message) digest() string { return digestOf(m.Body) }

func digestOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:16])
}

// opaque stands in for a name that must not be shown, because every viewer sees object ids.
func opaque(name string) string {
	if name == "" {
		return ""
	}
	return digestOf([]byte(name))
}

// plainJSON is the behaviour most senders share: no handshake, an empty 200, a JSON body.
type plainJSON struct{}

func (plainJSON) Handshake(Message) (Reply, bool)    { return Reply{}, false }
func (plainJSON) Acknowledge() Reply                 { return Reply{Status: http.StatusOK} }
func (plainJSON) Keep(m Message) Message             { return m.keeping() }
func (plainJSON) Document(m Message) ([]byte, error) { return withoutBOM(m.Body), nil }
