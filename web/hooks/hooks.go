// Package hooks is the public listener: it verifies a webhook, has it
// committed, and only then answers.
package hooks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"golang.org/x/time/rate"

	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/provider"
)

const (
	// Slack waits three seconds, and a 503 in time gets a retry where silence may not.
	storeTimeout = 2200 * time.Millisecond
	// Large bodies get longer, or a slow link to the database would refuse them for ever.
	storeTimePerMB = 200 * time.Millisecond
)

// receiver takes the webhooks of one source.
type receiver struct {
	source   *config.Source
	inbox    *inbox.Inbox
	bodies   *bodies
	counters counters
	warnings rate.Sometimes
}

// New returns the handler for POST /hooks/{source} and GET /healthz.
func New(cfg *config.Config, in *inbox.Inbox, healthy func(context.Context) error) http.Handler {
	router := chi.NewRouter()
	bodies := newBodies(cfg.Hooks.MaxBody)
	for name, source := range cfg.Sources {
		if !source.Builtin {
			r := &receiver{source: source, inbox: in, bodies: bodies, counters: countersFor(name), warnings: rate.Sometimes{Interval: time.Second}}
			router.Post("/hooks/"+name, r.receive)
			router.Post("/hooks/"+name+"/", r.receive)
		}
	}
	router.Get("/healthz", func(w http.ResponseWriter, r *http.Request) {
		if healthy(r.Context()) != nil {
			unavailable(w)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "No such source. Webhooks go to /hooks/{source}.", http.StatusNotFound)
	})
	return router
}

func (h *receiver) receive(w http.ResponseWriter, r *http.Request) {
	if encoding := strings.TrimSpace(r.Header.Get("Content-Encoding")); encoding != "" && !strings.EqualFold(encoding, "identity") {
		w.Header().Set("Accept-Encoding", "identity")
		h.reject(w, http.StatusUnsupportedMediaType, inbox.RejectedEncoding, "Compressed bodies are not accepted. Send it without Content-Encoding.")
		return
	}
	body, release, err := h.bodies.read(w, r)
	defer release()
	switch {
	case errors.Is(err, errTooLarge):
		h.reject(w, http.StatusRequestEntityTooLarge, inbox.RejectedTooLarge, fmt.Sprintf("The body is over the limit of %d bytes.", h.bodies.limit))
		return
	case errors.Is(err, errNoRoom):
		h.shed(w, err)
		return
	case err != nil:
		http.Error(w, "The body could not be read to its end.", http.StatusBadRequest)
		return
	}

	sender, m := h.source.Sender, provider.Message{Header: r.Header, Query: r.URL.RawQuery, Body: body}
	if err := sender.Verify(m, time.Now()); err != nil {
		reason := provider.ReasonWrongSignature
		if rejection, ok := errors.AsType[*provider.Rejection](err); ok {
			reason = rejection.Reason
		}
		h.reject(w, http.StatusUnauthorized, reason, "The signature was refused: "+reason+".")
		return
	}
	if reply, ok := sender.Handshake(m); ok {
		send(w, reply)
		return
	}
	h.accept(r.Context(), w, m)
}

func (h *receiver) accept(ctx context.Context, w http.ResponseWriter, m provider.Message) {
	// A sender that hangs up does not stop its event from being stored.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout+time.Duration(len(m.Body)>>20)*storeTimePerMB)
	defer cancel()
	receipt, err := h.inbox.Accept(ctx, inbox.Arrival{Source: h.source, Message: m, Origin: inbox.FromWebhook})
	if err != nil {
		h.shed(w, err)
		return
	}
	h.counters.receipts[receipt.Disposition].Inc()
	if receipt.Disposition == inbox.Conflicting {
		http.Error(w, "This event id was received before with other content. It is kept for review.", http.StatusConflict)
		return
	}
	send(w, h.source.Sender.Acknowledge())
}

func (h *receiver) reject(w http.ResponseWriter, status int, reason, message string) {
	h.inbox.Reject(h.source.Name, reason)
	rejectionsTotal.WithLabelValues(h.source.Name, reason).Inc()
	http.Error(w, message, status)
}

func (h *receiver) shed(w http.ResponseWriter, err error) {
	h.counters.unavailable.Inc()
	h.warnings.Do(func() {
		slog.Error("answering 503: an event could not be stored", "source", h.source.Name, "error", err)
	})
	unavailable(w)
}

func unavailable(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "5")
	http.Error(w, "Events cannot be stored right now. Try again.", http.StatusServiceUnavailable)
}

func send(w http.ResponseWriter, reply provider.Reply) {
	if len(reply.Header) > 0 {
		maps.Copy(w.Header(), reply.Header)
	}
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body)
}
