// Package views draws the console's pages.
//
// Components take what they show as typed arguments. What every page needs
// (who is looking, in which time zone, under which path prefix) travels in the context as a Viewer.
package views

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/a-h/templ"

	"redrive/internal/access"
	"redrive/internal/config"
)

// Theme is a choice of colours.
type Theme string

// The themes.
const (
	ThemeSystem Theme = "system"
	ThemeLight  Theme = "light"
	ThemeDark   Theme = "dark"
)

// Preferences are what a viewer has chosen in this browser.
type Preferences struct {
	Zone      *time.Location
	Theme     Theme
	Shortcuts bool
}

// Viewer is who a page is drawn for.
type Viewer struct {
	Preferences
	Principal *access.Principal // nil before sign-in
	Prefix    string
	Page      string // the path and query that draw this page afresh, with the prefix
	Live      bool   // false for the answer to a form, which must keep what was typed
	Now       time.Time
	Done      Done // what the request before this one did
	Attention int  // how many causes need a person
}

type viewerKey struct{}

// WithViewer returns the context in which to render pages for v.
func WithViewer(ctx context.Context, v Viewer) context.Context {
	return context.WithValue(ctx, viewerKey{}, v)
}

func viewer(ctx context.Context) Viewer {
	v, _ := ctx.Value(viewerKey{}).(Viewer)
	return v
}

func can(ctx context.Context, permission config.Permission) bool {
	p := viewer(ctx).Principal
	return p != nil && p.CanAny(permission)
}

func canOn(ctx context.Context, permission config.Permission, source string) bool {
	return viewer(ctx).Principal.Can(permission, source)
}

func needs(permission config.Permission) string {
	return "Needs the " + string(permission) + " permission."
}

// here is the current page without the prefix, for a form to come back to.
func here(ctx context.Context) string {
	return strings.TrimPrefix(viewer(ctx).Page, viewer(ctx).Prefix)
}

// href puts the prefix before a path, and adds the pairs of name and value whose value is not empty.
func href(ctx context.Context, path string, pairs ...string) templ.SafeURL {
	return hrefWith(ctx, path, nil, pairs...)
}

// hrefWith is href starting from a query. An empty value removes its name.
func hrefWith(ctx context.Context, path string, base url.Values, pairs ...string) templ.SafeURL {
	query := url.Values{}
	for name := range base {
		if value := base.Get(name); value != "" {
			query.Set(name, value)
		}
	}
	for i := 0; i < len(pairs); i += 2 {
		query.Del(pairs[i])
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	target := viewer(ctx).Prefix + path
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	return templ.SafeURL(target)
}
