package auth

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"golang.org/x/oauth2"

	"redrive/internal/audit"
	"redrive/internal/fault"
)

const flowLifetime = 10 * time.Minute

// flow is one sign-in on its way through the OpenID provider. It lives in a cookie named
// after its state, so that sign-ins in two tabs do not disturb each other.
type flow struct {
	State, Nonce, Verifier string
	ReturnTo               []byte // bytes, whose size in JSON is predictable
	Expires                time.Time
}

func flowCookie(state string) string { return "flow_" + state }

func (b *Browser) startOIDC(w http.ResponseWriter, r *http.Request) {
	f := flow{
		State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(),
		ReturnTo: []byte(LocalPage(b.cfg.Console.Prefix(), r.URL.Query().Get(returnParam))),
		Expires:  time.Now().Add(flowLifetime),
	}
	target, err := b.issuer.authorizationURL(r.Context(), f)
	if err == nil {
		err = b.saveFlow(w, r, f)
	}
	if err != nil {
		b.showProblem(w, r, b.logged(r, err))
		return
	}
	http.Redirect(w, r, target, http.StatusSeeOther)
}

func (b *Browser) saveFlow(w http.ResponseWriter, r *http.Request, f flow) error {
	encoded, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return b.jar.set(w, r, flowCookie(f.State), string(encoded), flowLifetime)
}

func (b *Browser) finishOIDC(w http.ResponseWriter, r *http.Request) {
	var secret string
	f, err := b.takeFlow(w, r)
	if err == nil {
		secret, err = b.redeemCode(r, f)
	}
	b.finishSignIn(w, r, audit.ViaOIDC, secret, string(f.ReturnTo), b.logged(r, err))
}

// takeFlow checks the state: only the browser that began a sign-in has a cookie sealed under that name.
func (b *Browser) takeFlow(w http.ResponseWriter, r *http.Request) (flow, error) {
	var f flow
	name := flowCookie(r.URL.Query().Get("state"))
	if json.Unmarshal([]byte(b.jar.get(r, name)), &f) != nil || time.Now().After(f.Expires) {
		return flow{}, fault.New(fault.Unauthenticated,
			"This sign-in took too long, or did not begin in this browser at %s. Try again.", publicURL(b.cfg.Console, "/"))
	}
	b.jar.clear(w, name)
	return f, nil
}

// errorCodeShape keeps arbitrary text in a callback URL off the page and out of the trail.
var errorCodeShape = regexp.MustCompile(`^[a-z_]{1,40}$`)

func (b *Browser) redeemCode(r *http.Request, f flow) (string, error) {
	query := r.URL.Query()
	if code := query.Get("error"); code != "" {
		if !errorCodeShape.MatchString(code) {
			code = "no reason given"
		}
		return "", &issuerError{
			shown: fault.New(fault.Unauthenticated, "The identity provider refused the sign-in (%s).", code),
			cause: errors.New(query.Get("error_description")),
		}
	}
	who, err := b.issuer.identify(r.Context(), query.Get("code"), f)
	if err != nil {
		return "", err
	}
	return b.access.SignIn(r.Context(), who, b.address(r))
}

// logged writes the provider's own words to the log, and returns the part that is for the visitor.
func (b *Browser) logged(r *http.Request, err error) error {
	failure, ok := errors.AsType[*issuerError](err)
	if !ok {
		return err
	}
	slog.WarnContext(r.Context(), "OIDC sign-in failed", "problem", failure.shown.Message, "cause", b.cfg.Scrubber.Text(failure.cause.Error()))
	return failure.shown
}
