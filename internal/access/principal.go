// Package access decides who someone is and what they may do.
//
// A credential stores an identity, never permissions: those are worked out from the
// current configuration each time the credential is presented.
package access

import (
	"slices"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
)

// Principal is a person or program that has proved who it is. Without grants it may do nothing.
type Principal struct {
	Actor      audit.Actor
	Email      string // empty unless the OpenID provider verified it
	Groups     []string
	Grants     []Grant
	Credential Credential
	ExpiresAt  time.Time
	Notice     string // why grants may be missing, when that is known
}

// Grant is a role held over some sources.
type Grant struct {
	Role        string              `json:"role"`
	Permissions []config.Permission `json:"permissions"`
	Sources     []string            `json:"sources"` // nil for every source
}

// Scope is the set of sources over which a permission is held.
type Scope struct {
	All     bool
	Sources []string // sorted; unset when All
}

// Empty reports whether the permission is held nowhere.
func (s Scope) Empty() bool { return !s.All && len(s.Sources) == 0 }

// Has reports whether the scope covers source.
func (s Scope) Has(source string) bool { return s.All || slices.Contains(s.Sources, source) }

// Can reports whether one grant gives both the permission and the source.
func (p *Principal) Can(perm config.Permission, source string) bool {
	return p.Scope(perm).Has(source)
}

// CanAny reports whether the permission is held over at least one source.
func (p *Principal) CanAny(perm config.Permission) bool { return !p.Scope(perm).Empty() }

// Scope returns the sources over which the permission is held.
func (p *Principal) Scope(perm config.Permission) Scope {
	var sources []string
	for _, grant := range p.Grants {
		if !slices.Contains(grant.Permissions, perm) {
			continue
		}
		if len(grant.Sources) == 0 {
			return Scope{All: true}
		}
		sources = append(sources, grant.Sources...)
	}
	slices.Sort(sources)
	return Scope{Sources: slices.Compact(sources)}
}
