package access

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
)

// grantsOf works out what the holder of a credential may do under today's configuration.
func (s *Service) grantsOf(c *stored) []Grant {
	if c.via != audit.ViaOIDC {
		if _, defined := s.cfg.Roles[c.role]; !defined {
			return nil
		}
		return []Grant{s.grant(c.role, c.sources)}
	}
	// Subjects and group names mean nothing outside the issuer that made them.
	if s.cfg.OIDC == nil || s.cfg.OIDC.Issuer != c.Issuer {
		return nil
	}
	var grants []Grant
	for _, configured := range s.cfg.Grants {
		if c.matches(configured) {
			grants = append(grants, s.grant(configured.Role, configured.Sources))
		}
	}
	return grants
}

func (s *Service) grant(role string, sources []string) Grant {
	if len(sources) == 0 {
		sources = nil
	}
	return Grant{Role: role, Permissions: s.cfg.Roles[role], Sources: sources}
}

func (i Identity) matches(grant config.Grant) bool {
	return slices.Contains(grant.Subjects, i.Subject) ||
		slices.ContainsFunc(grant.Groups, func(group string) bool { return slices.Contains(i.Groups, group) }) ||
		slices.ContainsFunc(grant.Emails, func(email string) bool { return sameEmail(email, i.Email) })
}

// sameEmail ignores case in ASCII letters only: Unicode folding would let an address
// spelt with the Kelvin sign pass for one spelt with k.
func sameEmail(a, b string) bool {
	lower := func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}
	return a != "" && strings.Map(lower, a) == strings.Map(lower, b)
}

// knownName returns the configuration's own spelling of a role or source that someone typed.
func knownName[V any](what, typed string, known map[string]V) (string, error) {
	typed = strings.TrimSpace(typed)
	if _, found := known[typed]; found {
		return typed, nil
	}
	names := slices.Sorted(maps.Keys(known))
	for _, name := range names {
		if strings.EqualFold(name, typed) {
			return name, nil
		}
	}
	return "", fault.New(fault.Invalid, "There is no %s %q. Choose from: %s.", what, typed, strings.Join(names, ", "))
}

// String gives the role with its scope, such as "operator (billing, shop)".
func (g Grant) String() string {
	if len(g.Sources) == 0 {
		return g.Role
	}
	return g.Role + " (" + strings.Join(g.Sources, ", ") + ")"
}

// DescribeGrants lists roles with their scopes, or says "none".
func DescribeGrants(grants []Grant) string {
	described := make([]string, len(grants))
	for i, grant := range grants {
		described[i] = grant.String()
	}
	return cmp.Or(strings.Join(described, "; "), "none")
}
