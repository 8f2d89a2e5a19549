package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"redrive/internal/redact"
	"redrive/web/auth"
)

// writePatience is how long a client may take over each part of a response.
const writePatience = 30 * time.Second

// LogOptions shape the log.
type LogOptions struct {
	Level slog.Level
	JSON  bool
}

// NewLogger returns a logger that adds request ids, and scrubs errors and paths: they can quote anything.
func NewLogger(w io.Writer, scrubber *redact.Scrubber, options LogOptions) *slog.Logger {
	handlerOptions := &slog.HandlerOptions{Level: options.Level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if _, isError := attr.Value.Any().(error); isError || attr.Key == "error" || attr.Key == "path" {
			return slog.String(attr.Key, scrubber.Text(attr.Value.String()))
		}
		return attr
	}}
	if options.JSON {
		return slog.New(withRequestID{slog.NewJSONHandler(w, handlerOptions)})
	}
	return slog.New(withRequestID{slog.NewTextHandler(w, handlerOptions)})
}

type requestIDKey struct{}

type withRequestID struct{ slog.Handler }

func (h withRequestID) Handle(ctx context.Context, record slog.Record) error {
	if id, ok := ctx.Value(requestIDKey{}).(string); ok {
		record.AddAttrs(slog.String("request_id", id))
	}
	return h.Handler.Handle(ctx, record)
}

func (h withRequestID) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withRequestID{h.Handler.WithAttrs(attrs)}
}

func (h withRequestID) WithGroup(name string) slog.Handler {
	return withRequestID{h.Handler.WithGroup(name)}
}

var proxyRequestID = regexp.MustCompile(`^[\w-]{8,64}$`)

// logRequests gives each request an id, a proxy's if it sent one, and logs a line for it.
// The line never has the query, which can hold a sign-in link or a search.
func logRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := cmp.Or(proxyRequestID.FindString(r.Header.Get("X-Request-Id")), rand.Text()[:16])
		w.Header().Set("X-Request-Id", id)
		ctx := context.WithValue(r.Context(), requestIDKey{}, id)
		response, start := &observedResponse{ResponseWriter: w, status: http.StatusOK}, time.Now()
		next.ServeHTTP(response, r.WithContext(ctx))

		level := slog.LevelInfo
		if response.status >= http.StatusInternalServerError {
			level = slog.LevelWarn
		} else if r.Header.Get(auth.PollHeader) != "" {
			level = slog.LevelDebug
		}
		slog.Log(ctx, level, "request", "method", r.Method, "path", r.URL.Path[:min(len(r.URL.Path), 200)],
			"status", response.status, "duration_ms", time.Since(start).Milliseconds())
	})
}

type observedResponse struct {
	http.ResponseWriter
	status int
}

func (o *observedResponse) WriteHeader(status int) {
	o.status = status
	o.ResponseWriter.WriteHeader(status)
}

// Write moves the deadline on, so that an export may take as long as it makes progress.
func (o *observedResponse) Write(data []byte) (int, error) {
	_ = http.NewResponseController(o.ResponseWriter).SetWriteDeadline(time.Now().Add(writePatience))
	return o.ResponseWriter.Write(data)
}

func (o *observedResponse) Unwrap() http.ResponseWriter { return o.ResponseWriter }
