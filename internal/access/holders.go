package access

import (
	"context"
	"slices"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
)

// Holder describes a credential and what it allows today.
type Holder struct {
	Credential Credential `json:"id"`
	Kind       Kind       `json:"kind"`
	Via        audit.Via  `json:"via"`
	Name       string     `json:"name"`
	Subject    string     `json:"subject"`
	Email      string     `json:"email,omitempty"`
	Grants     []Grant    `json:"grants"`
	CreatedAt  time.Time  `json:"created_at"`
	LastUsedAt *time.Time `json:"last_used_at"`
	ExpiresAt  time.Time  `json:"expires_at"`
}

// ConfiguredGrant is a grant together with the people to whom the configuration gives it.
type ConfiguredGrant struct {
	Grant
	Groups   []string `json:"groups,omitempty"`
	Emails   []string `json:"emails,omitempty"`
	Subjects []string `json:"subjects,omitempty"`
}

// Holders is everyone who could use a permission now.
type Holders struct {
	Permission config.Permission `json:"permission"`
	Grants     []ConfiguredGrant `json:"grants"`
	Tokens     []Holder          `json:"tokens"`
	Sessions   []Holder          `json:"sessions"` // and unused sign-in links
}

// Live lists the usable credentials of the given kinds, newest first.
func (s *Service) Live(ctx context.Context, kinds ...Kind) ([]Holder, error) {
	found, err := s.query(ctx, s.pool, `SELECT `+storedColumns+` FROM redrive.credentials
		WHERE expires_at > now() AND `+statusSQL+` = 'live' ORDER BY created_at DESC, id`)
	if err != nil {
		return nil, err
	}
	holders := []Holder{}
	for _, c := range found {
		if slices.Contains(kinds, c.kind) {
			holders = append(holders, s.holder(c))
		}
	}
	return holders, nil
}

// Holders answers "who could replay", or the same for another permission, over the sources in scope.
// Sources outside the scope are not named. The caller checks the right to ask.
func (s *Service) Holders(ctx context.Context, perm config.Permission, scope Scope) (Holders, error) {
	all, err := s.Live(ctx, Token, Session, Link)
	if err != nil {
		return Holders{}, err
	}
	answer := Holders{Permission: perm, Grants: []ConfiguredGrant{}, Tokens: []Holder{}, Sessions: []Holder{}}
	for _, g := range s.cfg.Grants {
		for _, grant := range giving([]Grant{s.grant(g.Role, g.Sources)}, perm, scope) {
			answer.Grants = append(answer.Grants, ConfiguredGrant{Grant: grant, Groups: g.Groups, Emails: g.Emails, Subjects: g.Subjects})
		}
	}
	for _, holder := range all {
		switch holder.Grants = giving(holder.Grants, perm, scope); {
		case len(holder.Grants) == 0:
		case holder.Kind == Token:
			answer.Tokens = append(answer.Tokens, holder)
		default:
			answer.Sessions = append(answer.Sessions, holder)
		}
	}
	return answer, nil
}

// giving keeps the grants that give perm somewhere in scope, cut down to that scope.
func giving(grants []Grant, perm config.Permission, scope Scope) []Grant {
	var kept []Grant
	for _, grant := range grants {
		everywhere := len(grant.Sources) == 0
		grant.Sources = slices.DeleteFunc(slices.Clone(grant.Sources), func(source string) bool { return !scope.Has(source) })
		if slices.Contains(grant.Permissions, perm) && (everywhere || len(grant.Sources) > 0) {
			kept = append(kept, grant)
		}
	}
	return kept
}

func (s *Service) holder(c *stored) Holder {
	return Holder{
		Credential: c.id, Kind: c.kind, Via: c.via, Name: c.Name, Subject: c.Subject, Email: c.Email,
		Grants: s.grantsOf(c), CreatedAt: c.createdAt, LastUsedAt: c.lastUsedAt, ExpiresAt: c.expiresAt,
	}
}
