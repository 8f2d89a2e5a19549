package servertest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"redrive/internal/provider"
	"redrive/internal/testkit/accesstest"
	"redrive/internal/testkit/assert"
	"redrive/web/auth"
)

// Reply is a response, read whole.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Get reads a gjson path in the body.
func (r Reply) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// StripeEvent is a live event of the present moment. Object is JSON, such as {"id":"in_1","object":"invoice"}.
func StripeEvent(id, eventType, object string) []byte {
	return fmt.Appendf(nil, `{"id":%q,"object":"event","api_version":"2025-03-31.basil","created":%d,"livemode":true,"type":%q,"data":{"object":%s}}`,
		id, time.Now().Unix(), eventType, object)
}

// Deliver posts a JSON body to a source, signed as its provider would sign it.
func (s *Server) Deliver(source string, body []byte) Reply {
	s.t.Helper()
	from, address := s.Config.Sources[source], s.HooksURL+"/hooks/"+source
	unsigned := provider.Message{Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
	signed, err := from.Sender.Sign(unsigned, from.Secrets[0], address, time.Now())
	assert.NoError(s.t, err)
	return s.Do(http.MethodPost, address, signed.Header, signed.Body)
}

// Accept delivers an invoice.paid event to the source billing, and expects a 200.
func (s *Server) Accept(eventID string) {
	s.t.Helper()
	event := StripeEvent(eventID, "invoice.paid", fmt.Sprintf(`{"id":"in_%s","object":"invoice"}`, eventID))
	if reply := s.Deliver("billing", event); reply.Status != http.StatusOK {
		s.t.Fatalf("%s was answered with %d: %s", eventID, reply.Status, reply.Body)
	}
}

// Reaches waits until the event with the provider's id is in a state, and returns it as the API lists it.
func (s *Server) Reaches(eventID, state string) (event gjson.Result) {
	s.t.Helper()
	Until(s.t, eventID+" is "+state, func() bool {
		event = s.API("operator", http.MethodGet, "/events?q="+url.QueryEscape(eventID), "").Get("events.0")
		return event.Get("state").String() == state
	})
	return event
}

// API calls a path below /api/v1 as the holder of a role.
func (s *Server) API(role, method, path, body string) Reply {
	s.t.Helper()
	header := http.Header{"Authorization": {"Bearer " + s.Token(role)}, "Content-Type": {"application/json"}}
	return s.Do(method, s.ConsoleURL+"/api/v1"+path, header, []byte(body))
}

// Token is the API token of "the-ROLE".
func (s *Server) Token(role string) string {
	s.t.Helper()
	token, found := s.tokens.Load(role)
	if !found {
		token, _ = s.tokens.LoadOrStore(role, accesstest.Token(s.t, s.Access, role))
	}
	return token.(string)
}

// SignInLink is a new single-use URL that signs "the-ROLE" in.
func (s *Server) SignInLink(role string, sources ...string) string {
	s.t.Helper()
	return auth.LinkURL(s.Config.Console, accesstest.Link(s.t, s.Access, role, sources...))
}

// Do makes any request, and follows no redirect.
func (s *Server) Do(method, address string, header http.Header, body []byte) Reply {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, address, bytes.NewReader(body))
	assert.NoError(s.t, err)
	if header != nil {
		request.Header = header
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	assert.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	assert.NoError(s.t, err)
	return Reply{Status: response.StatusCode, Header: response.Header, Body: string(text)}
}
