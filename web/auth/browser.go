package auth

import (
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/vault"
)

// The paths of the sign-in flows, below the console's prefix.
const (
	SignInPath   = "/auth/sign-in"
	SignOutPath  = "/auth/sign-out"
	LinkPath     = "/auth/link"
	OIDCPath     = "/auth/oidc"
	CallbackPath = "/auth/callback"
)

const (
	sessionCookie = "session"
	returnParam   = "return_to"
	maxReturnTo   = 1200 // it travels in a cookie
)

// PollHeader marks a page's background refresh, which neither keeps a session awake nor is sent to sign in.
const PollHeader = "Redrive-Poll"

func isPoll(r *http.Request) bool { return r.Header.Get(PollHeader) != "" }

// Pages draws what the sign-in flows show.
type Pages struct {
	SignIn func(http.ResponseWriter, *http.Request, SignInPage)
	Link   func(http.ResponseWriter, *http.Request, LinkPage)
	Error  ErrorFunc
}

// SignInPage is shown to someone who is not signed in.
type SignInPage struct {
	OIDCURL   string // empty when sign-in links are the only way in
	Problem   string // why the last try failed
	SignedOut bool
	Status    int
}

// Route is a page that needs no session. Its path lacks the console's prefix.
type Route struct {
	Method, Path string
	Handler      http.HandlerFunc
}

// Browser signs people in and out of the console.
type Browser struct {
	cfg    *config.Config
	access *access.Service
	pages  Pages
	jar    *jar
	issuer *issuer // nil without OIDC
}

// NewBrowser does not contact the OpenID provider, whose outage must not stop the inbox from starting.
func NewBrowser(cfg *config.Config, service *access.Service, v *vault.Vault, pages Pages) *Browser {
	b := &Browser{cfg: cfg, access: service, pages: pages, jar: newJar(cfg.Console, v)}
	if cfg.OIDC != nil {
		b.issuer = newIssuer(cfg.OIDC, publicURL(cfg.Console, CallbackPath))
	}
	return b
}

// Routes lists the pages of the sign-in flows.
func (b *Browser) Routes() []Route {
	routes := []Route{
		{http.MethodGet, SignInPath, b.showSignIn},
		{http.MethodPost, SignOutPath, b.signOut},
		{http.MethodGet, LinkPath, b.showLink},
		{http.MethodPost, LinkPath, b.redeemLink},
	}
	if b.issuer != nil {
		routes = append(routes, Route{http.MethodGet, OIDCPath, b.startOIDC}, Route{http.MethodGet, CallbackPath, b.finishOIDC})
	}
	return routes
}

// RequireSession sends anyone without a live session to sign in. It admits people who have no grant.
func (b *Browser) RequireSession(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p, err := b.authenticate(r)
		switch {
		case err == nil:
			next.ServeHTTP(w, withPrincipal(r, p))
		case fault.CodeOf(err) == fault.Unauthenticated && !isPoll(r):
			http.Redirect(w, r, b.pathReturningTo(SignInPath, interruptedPage(r)), http.StatusSeeOther)
		default:
			b.pages.Error(w, r, err)
		}
	})
}

func (b *Browser) authenticate(r *http.Request) (*access.Principal, error) {
	secret := b.jar.get(r, sessionCookie)
	if secret == "" {
		return nil, fault.New(fault.Unauthenticated, "Sign in first.")
	}
	return b.access.Authenticate(r.Context(), access.Presented{
		Kind: access.Session, Secret: secret, Address: b.address(r),
		Background: isPoll(r),
	})
}

// interruptedPage is where to go on after signing in: the page asked for, or the one whose form was posted.
func interruptedPage(r *http.Request) string {
	if r.Method == http.MethodGet {
		return r.RequestURI
	}
	referrer, err := url.Parse(r.Referer())
	if err != nil {
		return ""
	}
	return referrer.RequestURI()
}

// LocalPage returns target if it is a page of this console, and otherwise the overview.
func LocalPage(prefix, target string) string {
	home := prefix + "/"
	parsed, err := url.Parse(target)
	if err != nil || len(parsed.RequestURI()) > maxReturnTo || !strings.HasPrefix(target, home) || strings.HasPrefix(target, "//") {
		return home
	}
	// Browsers read a backslash as a slash, and resolve dot segments even when they are escaped.
	if strings.Contains(parsed.Path, `\`) || parsed.Path != home && path.Clean(parsed.Path) != parsed.Path || strings.HasPrefix(parsed.Path, home+"auth/") {
		return home
	}
	return parsed.RequestURI()
}

func (b *Browser) pathReturningTo(flowPath, target string) string {
	prefix := b.cfg.Console.Prefix()
	if target = LocalPage(prefix, target); target == prefix+"/" {
		return prefix + flowPath
	}
	return prefix + flowPath + "?" + url.Values{returnParam: {target}}.Encode()
}

func publicURL(console config.Console, flowPath string) string {
	return console.URL.Scheme + "://" + console.URL.Host + console.Prefix() + flowPath
}

func (b *Browser) address(r *http.Request) string {
	return clientAddress(r, b.cfg.Console.TrustedProxies)
}

func (b *Browser) signInPage(r *http.Request) SignInPage {
	page := SignInPage{Status: http.StatusOK, SignedOut: r.URL.Query().Has("signed_out")}
	if b.issuer != nil {
		page.OIDCURL = b.pathReturningTo(OIDCPath, r.URL.Query().Get(returnParam))
	}
	return page
}

func (b *Browser) showSignIn(w http.ResponseWriter, r *http.Request) {
	b.pages.SignIn(w, r, b.signInPage(r))
}

// showProblem offers another try, unless the error is not one for users.
func (b *Browser) showProblem(w http.ResponseWriter, r *http.Request, err error) {
	code := fault.CodeOf(err)
	if code == "" {
		b.pages.Error(w, r, err)
		return
	}
	page := b.signInPage(r)
	page.Problem, page.Status = err.Error(), code.Status()
	b.pages.SignIn(w, r, page)
}

// finishSignIn hands the browser its new session, or records and explains why there is none.
func (b *Browser) finishSignIn(w http.ResponseWriter, r *http.Request, via audit.Via, secret, target string, err error) {
	if err == nil {
		err = b.jar.set(w, r, sessionCookie, secret, b.cfg.Console.SessionMax)
	}
	if err == nil {
		http.Redirect(w, r, LocalPage(b.cfg.Console.Prefix(), target), http.StatusSeeOther)
		return
	}
	if fault.CodeOf(err) == fault.Unauthenticated {
		if err := b.access.RecordFailedSignIn(r.Context(), via, b.address(r), err.Error()); err != nil {
			slog.ErrorContext(r.Context(), "cannot record a failed sign-in", "error", err)
		}
	}
	b.showProblem(w, r, err)
}

func (b *Browser) signOut(w http.ResponseWriter, r *http.Request) {
	if secret := b.jar.get(r, sessionCookie); secret != "" {
		if err := b.access.SignOut(r.Context(), secret, b.address(r)); err != nil {
			b.pages.Error(w, r, err)
			return
		}
	}
	b.jar.clear(w, sessionCookie)
	http.Redirect(w, r, b.cfg.Console.Prefix()+SignInPath+"?signed_out", http.StatusSeeOther)
}
