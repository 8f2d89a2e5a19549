// Package auth turns cookies and bearer tokens into principals, and serves the sign-in flows.
package auth

import (
	"context"
	"net/http"
	"strings"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/fault"
)

type principalKey struct{}

// Principal returns who made the request. It is nil outside RequireSession and RequireToken.
func Principal(ctx context.Context) *access.Principal {
	p, _ := ctx.Value(principalKey{}).(*access.Principal)
	return p
}

func withPrincipal(r *http.Request, p *access.Principal) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), principalKey{}, p))
}

// ErrorFunc answers a request with an error.
type ErrorFunc func(http.ResponseWriter, *http.Request, error)

// RequireToken admits only requests with a live API token. Cookies count for nothing here,
// so another site cannot make a browser use the API.
func RequireToken(cfg *config.Config, service *access.Service, fail ErrorFunc) func(http.Handler) http.Handler {
	authenticate := func(r *http.Request) (*access.Principal, error) {
		fields := strings.Fields(r.Header.Get("Authorization"))
		if len(fields) != 2 || !strings.EqualFold(fields[0], "Bearer") {
			return nil, fault.New(fault.Unauthenticated, "Send an API token as \"Authorization: Bearer TOKEN\". \"redrive token create\" makes one.")
		}
		return service.Authenticate(r.Context(), access.Presented{
			Kind: access.Token, Secret: fields[1], Address: clientAddress(r, cfg.Console.TrustedProxies),
		})
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p, err := authenticate(r)
			if err == nil {
				next.ServeHTTP(w, withPrincipal(r, p))
				return
			}
			if fault.CodeOf(err) == fault.Unauthenticated {
				w.Header().Set("WWW-Authenticate", `Bearer realm="redrive"`)
			}
			fail(w, r, err)
		})
	}
}
