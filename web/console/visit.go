package console

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/postgres"
	"redrive/internal/review"
	"redrive/web/auth"
	"redrive/web/views"
)

const (
	maxForm      = 64 << 10
	maxBatchForm = 3*review.MaxBatchList + maxForm // a pasted byte may be sent as three
)

// visit is one request and its answer.
type visit struct {
	w           http.ResponseWriter
	r           *http.Request
	ctx         context.Context
	who         *access.Principal // nil before sign-in
	review      *review.Service
	cfg         *config.Config
	prefix      string
	preferences views.Preferences
	form        views.Form // the query of a GET, or the body of a POST
	status      int
}

func (c *Console) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	return &visit{
		w: w, r: r, ctx: r.Context(), who: auth.Principal(r.Context()), review: c.review, cfg: c.cfg,
		prefix: c.cfg.Console.Prefix(), preferences: storedPreferences(r), form: views.Form{Values: url.Values{}}, status: http.StatusOK,
	}
}

func (v *visit) readForm() error {
	limit := int64(maxForm)
	if v.r.URL.Path == v.prefix+"/batches" {
		limit = maxBatchForm
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit)
	if err := v.r.ParseForm(); err != nil {
		return fault.New(fault.Invalid, "The address or form could not be read (%v). Go back and try again.", err)
	}
	v.form.Values = v.r.Form
	if v.r.Method == http.MethodPost {
		v.form.Values = v.r.PostForm
	}
	if v.form.Has("return_to") {
		page := auth.LocalPage(v.prefix, v.prefix+v.form.Get("return_to"))
		v.form.Set("return_to", strings.TrimPrefix(page, v.prefix))
	}
	return nil
}

// id is the number in the path. Anything else becomes one that nothing has, so that review words the 404.
func (v *visit) id() int64 {
	id, err := strconv.ParseInt(chi.URLParam(v.r, "id"), 10, 64)
	if err != nil {
		return -1
	}
	return id
}

func (v *visit) name() string { return chi.URLParam(v.r, "name") }

// require spares someone a form that review would refuse. An empty source stands for any.
func (v *visit) require(permission config.Permission, source string) error {
	if v.who.Can(permission, source) || source == "" && v.who.CanAny(permission) {
		return nil
	}
	return fault.New(fault.Forbidden, "This needs the %s permission.", permission)
}

// refused reports whether err is a refusal that the person can do something about.
// If it is, the next page drawn carries its message and its status.
func (v *visit) refused(err error) bool {
	code := fault.CodeOf(err)
	if code != fault.Invalid && code != fault.Conflict {
		return false
	}
	refusal, _ := errors.AsType[*fault.Error](err)
	v.status, v.form.Problem = code.Status(), refusal.Message
	return true
}

// conclude ends a form: it goes on to target, or draws the form again with the refusal and what was typed.
func (v *visit) conclude(err error, again func(*visit) error, target string, done views.Done) error {
	if v.refused(err) {
		return again(v)
	}
	if err != nil {
		return err
	}
	next, err := url.Parse(v.prefix + target)
	if err != nil {
		return err
	}
	if done != "" {
		query := next.Query()
		query.Set("done", string(done))
		next.RawQuery = query.Encode()
	}
	http.Redirect(v.w, v.r, next.String(), http.StatusSeeOther)
	return nil
}

func (v *visit) viewer() views.Viewer {
	viewer := views.Viewer{Preferences: v.preferences, Principal: v.who, Prefix: v.prefix, Page: v.prefix + "/", Now: time.Now()}
	if v.r.Method == http.MethodGet {
		page := url.URL{Path: v.r.URL.Path}
		query := v.r.URL.Query()
		viewer.Done = views.Done(query.Get("done"))
		query.Del("done")
		page.RawQuery = query.Encode()
		viewer.Page, viewer.Live = auth.LocalPage(v.prefix, page.String()), v.status == http.StatusOK
	}
	if v.who != nil && v.who.CanAny(config.EventsView) && v.status < http.StatusInternalServerError {
		viewer.Attention, _ = v.review.OpenCauses(v.ctx, v.who) // a page is still of use without its badge
	}
	return viewer
}

// render draws into a buffer, so that a failure cannot send half a page.
func (v *visit) render(page templ.Component) error {
	var buffer bytes.Buffer
	if err := page.Render(views.WithViewer(v.ctx, v.viewer()), &buffer); err != nil {
		return err
	}
	// What was typed is shown again, and may hold bytes that are not text.
	v.send("text/html; charset=utf-8", []byte(postgres.Text(buffer.String())))
	return nil
}

func (v *visit) send(contentType string, body []byte) {
	v.w.Header().Set("Content-Type", contentType)
	v.w.WriteHeader(v.status)
	_, _ = v.w.Write(body) // a client that has gone needs no answer
}

// finish is the one place where an error becomes a page.
func (v *visit) finish(err error) {
	if err == nil || v.ctx.Err() != nil {
		return
	}
	refusal, meantForUsers := errors.AsType[*fault.Error](err)
	if !meantForUsers {
		slog.ErrorContext(v.ctx, "a page failed", "route", chi.RouteContext(v.ctx).RoutePattern(), "error", err)
		refusal = fault.New("", "Redrive could not finish this. The cause is in its log.")
		if postgres.Unavailable(err) {
			refusal = fault.New(fault.Unavailable, "The database is not answering. Nothing stored is lost; try again in a moment.")
		}
	}
	v.status = refusal.Code.Status()
	if err := v.render(views.Error(v.status, refusal.Message)); err != nil {
		v.send(plainText, []byte(refusal.Message))
	}
}

const plainText = "text/plain; charset=utf-8"
