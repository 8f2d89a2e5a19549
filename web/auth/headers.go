package auth

import (
	"net/http"

	"redrive/internal/fault"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// SecurityHeaders keeps answers out of caches, frames and other sites' reach.
func SecurityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-Frame-Options", "DENY")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		// Not no-referrer: browsers would then post "Origin: null", which is all there is to check over plain HTTP.
		h.Set("Referrer-Policy", "same-origin")
		next.ServeHTTP(w, r)
	})
}

// Protect adds SecurityHeaders and refuses forms posted from other sites. It wraps every page.
func (b *Browser) Protect(next http.Handler) http.Handler {
	public := b.cfg.Console.URL
	origin := public.Scheme + "://" + public.Host
	protection := http.NewCrossOriginProtection()
	return SecurityHeaders(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if public.Scheme == "https" {
			w.Header().Set("Strict-Transport-Security", "max-age=31536000")
		}
		// A proxy may have replaced the Host header, so the public origin is trusted by name.
		if protection.Check(r) != nil && r.Header.Get("Origin") != origin {
			b.pages.Error(w, r, fault.New(fault.Forbidden, "This form was sent from another site, so nothing was done."))
			return
		}
		next.ServeHTTP(w, r)
	}))
}
