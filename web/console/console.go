// Package console serves the pages. It reads requests and picks views; the rules and the
// permission checks are in package review.
package console

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/review"
	"redrive/internal/vault"
	"redrive/static"
	"redrive/web/auth"
	"redrive/web/views"
)

// Console is the handler of every page. It expects paths with the configured prefix.
type Console struct {
	http.Handler
	cfg    *config.Config
	review *review.Service
}

// Route is a page or a form's target, open to anyone who is signed in and has a grant.
// What they may see or do there is for package review to say.
type Route struct {
	Method, Path string
	handle       func(*visit) error
}

// New returns the console.
func New(cfg *config.Config, accessService *access.Service, v *vault.Vault, reviewService *review.Service) *Console {
	c := &Console{cfg: cfg, review: reviewService}
	browser := auth.NewBrowser(cfg, accessService, v, auth.Pages{SignIn: c.showSignIn, Link: c.showLink, Error: c.showError})
	prefix := cfg.Console.Prefix()

	router := chi.NewRouter()
	router.Get(prefix+static.Dir+"{file}", static.Serve)
	for _, route := range browser.Routes() {
		router.Method(route.Method, prefix+route.Path, route.Handler)
	}
	for _, route := range Routes() {
		router.Method(route.Method, prefix+route.Path, browser.RequireSession(c.serve(route.handle)))
	}
	if prefix != "" {
		router.Handle(prefix, http.RedirectHandler(prefix+"/", http.StatusFound))
	}
	missing := browser.RequireSession(c.serve(func(*visit) error { return errNoPage }))
	router.NotFound(missing.ServeHTTP)
	router.MethodNotAllowed(missing.ServeHTTP)

	c.Handler = browser.Protect(router)
	return c
}

var errNoPage = fault.New(fault.NotFound, "There is no page at this address.")

// Routes is the table from which the router is built.
func Routes() []Route {
	const get, post = http.MethodGet, http.MethodPost
	routes := []Route{
		{get, "/", showOverview},
		{get, "/delays", showDelays},
		{get, "/rejections", showRejections},
		{get, "/lookup", askLookup},
		{post, "/lookup", lookUp},
		{get, "/me", showMe},
		{post, "/me", savePreferences},

		{get, "/events", listEvents},
		{get, "/events/news", countNews},
		{get, "/events/{id}", showEvent},
		{post, "/events/{id}/notes", noteEvent},
		{get, "/events/{id}/escalate", askEscalation},
		{post, "/events/{id}/escalate", escalate},
		{get, "/events/{id}/reveal", confirm(views.Reveal)},
		{post, "/events/{id}/reveal", reveal},

		{get, "/review", listCauses},
		{get, "/review/{id}", showCause},
		{post, "/review/{id}/triage", triageCause},
		{post, "/review/{id}/notes", noteCause},

		{get, "/routes/{name}/pause", askPause},
		{post, "/routes/{name}/pause", pauseRoute},
		{get, "/routes/{name}/resume", askResume},
		{post, "/routes/{name}/resume", resumeRoute},
		{get, "/sources/{name}/reconcile", askReconcile},
		{post, "/sources/{name}/reconcile", reconcile},

		{get, "/batches", listBatches},
		{get, "/batches/new", askBatch},
		{post, "/batches", previewBatch},
		{get, "/batches/{id}", showBatch},
		{post, "/batches/{id}/include-unknown", includeUnknown},
		{post, "/batches/{id}/start", startBatch},
		{post, "/batches/{id}/halt", haltBatch},
		{post, "/batches/{id}/cancel", cancelBatch},

		{get, "/audit", showAudit},
		{get, "/audit/access", showHolders},
		{post, "/audit/verify", verifyAudit},
		{post, "/audit/export", exportAudit},

		{get, "/erasure", askErasure},
		{post, "/erasure", previewErasure},
		{get, "/erasure/{id}", showErasure},
		{post, "/erasure/{id}", erase},
	}
	for _, action := range []views.EventAction{views.Replay, views.Refetch, views.Force, views.MarkDone, views.Dismiss, views.Restore} {
		path := "/events/{id}/" + action.Slug
		routes = append(routes, Route{get, path, confirm(action)}, Route{post, path, act(action)})
	}
	return routes
}

func (c *Console) serve(handle func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r)
		if len(v.who.Grants) == 0 {
			v.status = http.StatusForbidden
			v.finish(v.render(views.NoGrant(v.who)))
			return
		}
		err := v.readForm()
		if err == nil {
			err = handle(v)
		}
		v.finish(err)
	}
}

func (c *Console) showSignIn(w http.ResponseWriter, r *http.Request, page auth.SignInPage) {
	v := c.newVisit(w, r)
	v.status = page.Status
	v.finish(v.render(views.SignIn(page)))
}

func (c *Console) showLink(w http.ResponseWriter, r *http.Request, page auth.LinkPage) {
	v := c.newVisit(w, r)
	v.finish(v.render(views.SignInByLink(page)))
}

func (c *Console) showError(w http.ResponseWriter, r *http.Request, err error) {
	c.newVisit(w, r).finish(err)
}
