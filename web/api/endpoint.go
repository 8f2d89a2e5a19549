package api

import (
	"context"
	"log/slog"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-chi/chi/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/review"
	"redrive/web/auth"
)

const defaultMaxBody = 64 << 10

// endpoint is one row of the router's table, from which docs/openapi.json is also made.
type endpoint struct {
	method, path string
	status       int
	summary      string
	// needs lists the permissions of which review demands one. It grants and denies nothing itself.
	needs   []config.Permission
	maxBody int64
	handler
}

type handler struct {
	input, output reflect.Type
	serve         func(endpoint, http.ResponseWriter, *http.Request) error
}

func get(path, summary string, h handler, needs ...config.Permission) endpoint {
	return endpoint{method: http.MethodGet, path: path, status: http.StatusOK, summary: summary, needs: needs, handler: h}
}

func post(path string, status int, summary string, h handler, needs ...config.Permission) endpoint {
	return endpoint{method: http.MethodPost, path: path, status: status, summary: summary, needs: needs, maxBody: defaultMaxBody, handler: h}
}

func (e endpoint) withBodyUpTo(bytes int64) endpoint {
	e.maxBody = bytes
	return e
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := e.serve(e, w, r); err != nil {
		writeError(w, r, err)
	}
}

// call is what a request says besides its input.
type call struct {
	who  *access.Principal
	id   int64 // zero, which nothing has, unless the path's {id} is a number
	name string
}

// none is the input of an endpoint that takes nothing, or the answer of one that has nothing to say.
type none struct{}

func handle[In, Out any](run func(context.Context, call, In) (Out, error)) handler {
	return handler{reflect.TypeFor[In](), reflect.TypeFor[Out](), func(e endpoint, w http.ResponseWriter, r *http.Request) error {
		c := call{who: auth.Principal(r.Context()), name: chi.URLParam(r, "name")}
		if id, err := strconv.ParseInt(chi.URLParam(r, "id"), 10, 64); err == nil {
			c.id = id
		}
		in, err := readInput[In](w, r, e.maxBody)
		// Bad input from someone without the permission still goes on, empty, to be refused and recorded.
		if err != nil && (len(e.needs) == 0 || slices.ContainsFunc(e.needs, c.who.CanAny)) {
			return err
		}
		out, err := run(r.Context(), c, in)
		if err != nil {
			return err
		}
		switch out := any(out).(type) {
		case review.Revealed:
			// Never the sender's own content type, which could be HTML.
			attach(w, "payload", "application/octet-stream")
			_, _ = w.Write(out.Body) // the client has gone
			return nil
		case review.Download:
			stream(w, r, out)
			return nil
		default:
			return writeJSON(w, e.status, out)
		}
	}}
}

// The adapters below fit review's own signatures.

func plain[Out any](run func(context.Context, *access.Principal) (Out, error)) handler {
	return handle(func(ctx context.Context, c call, _ none) (Out, error) { return run(ctx, c.who) })
}

func withInput[In, Out any](run func(context.Context, *access.Principal, In) (Out, error)) handler {
	return handle(func(ctx context.Context, c call, in In) (Out, error) { return run(ctx, c.who, in) })
}

func withID[Out any](run func(context.Context, *access.Principal, int64) (Out, error)) handler {
	return handle(func(ctx context.Context, c call, _ none) (Out, error) { return run(ctx, c.who, c.id) })
}

func withIDAndInput[In, Out any](run func(context.Context, *access.Principal, int64, In) (Out, error)) handler {
	return handle(func(ctx context.Context, c call, in In) (Out, error) { return run(ctx, c.who, c.id, in) })
}

func withIDAndReason[Out any](run func(context.Context, *access.Principal, int64, string) (Out, error)) handler {
	return handle(func(ctx context.Context, c call, in Reasoned) (Out, error) { return run(ctx, c.who, c.id, in.Reason) })
}

func withoutAnswer[In any](run func(context.Context, *access.Principal, int64, In) error) handler {
	return handle(func(ctx context.Context, c call, in In) (none, error) { return none{}, run(ctx, c.who, c.id, in) })
}

func onRoute(run func(ctx context.Context, p *access.Principal, route, reason string) error) handler {
	return handle(func(ctx context.Context, c call, in Reasoned) (none, error) {
		return none{}, run(ctx, c.who, c.name, in.Reason)
	})
}

func withPeriod[Out any](run func(context.Context, *access.Principal, review.Period) (Out, error)) handler {
	return handle(func(ctx context.Context, c call, in periodQuery) (Out, error) { return run(ctx, c.who, in.Period) })
}

func attach(w http.ResponseWriter, filename, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": filename}))
}

func stream(w http.ResponseWriter, r *http.Request, download review.Download) {
	attach(w, download.Filename, download.ContentType)
	if err := download.Stream(w); err != nil {
		slog.WarnContext(r.Context(), "export cut short", "error", err)
		// Breaking the connection keeps the client from taking part of an export for the whole.
		panic(http.ErrAbortHandler)
	}
}
