package access

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/fault"
)

// How long issued credentials last.
const (
	LinkLifetime     = 10 * time.Minute
	MaxTokenLifetime = 366 * 24 * time.Hour
)

const (
	localIssuer  = "redrive"
	maxNameRunes = 100
)

// Recipient is who a token or sign-in link is for, and what it allows.
type Recipient struct {
	Name    string
	Role    string
	Sources []string // empty for every source
}

// Issued is a new token or link. The secret cannot be read again.
type Issued struct {
	Credential Credential
	Secret     string
	ExpiresAt  time.Time
}

// IssueToken creates an API token.
func (s *Service) IssueToken(ctx context.Context, by audit.Actor, to Recipient, lifetime time.Duration) (Issued, error) {
	if lifetime <= 0 || lifetime > MaxTokenLifetime {
		return Issued{}, fault.New(fault.Invalid, "A token must last for some time, and at most 366 days.")
	}
	return s.issue(ctx, by, ActionIssueToken, &stored{kind: Token, via: audit.ViaToken}, to, lifetime)
}

// IssueLink creates the secret of a single-use sign-in link.
func (s *Service) IssueLink(ctx context.Context, by audit.Actor, to Recipient) (Issued, error) {
	return s.issue(ctx, by, ActionIssueLink, &stored{kind: Link, via: audit.ViaLink}, to, LinkLifetime)
}

func (s *Service) issue(ctx context.Context, by audit.Actor, action audit.Action, c *stored, to Recipient, lifetime time.Duration) (Issued, error) {
	to, err := s.checked(to)
	if err != nil {
		return Issued{}, err
	}
	c.Issuer, c.Name, c.role, c.sources = localIssuer, to.Name, to.Role, to.Sources
	if c.kind == Link {
		// A person keeps one identity over many links, whereas each token is its own subject.
		c.Subject = to.Name
	}
	var secret string
	err = s.change(ctx, func(ctx context.Context, tx pgx.Tx) (_ []*audit.Record, err error) {
		secret, err = s.insert(ctx, tx, c, lifetime)
		return []*audit.Record{s.record(by, action, c)}, err
	})
	if err != nil {
		return Issued{}, err
	}
	return Issued{Credential: c.id, Secret: secret, ExpiresAt: c.expiresAt}, nil
}

func (s *Service) checked(to Recipient) (Recipient, error) {
	name := strings.TrimSpace(to.Name)
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	if name == "" || utf8.RuneCountInString(name) > maxNameRunes || strings.ContainsFunc(name, unprintable) {
		return to, fault.New(fault.Invalid, "The name goes in the audit trail: give 1 to %d printable characters.", maxNameRunes)
	}
	role, err := knownName("role", to.Role, s.cfg.Roles)
	if err != nil {
		return to, err
	}
	var sources []string
	for _, typed := range to.Sources {
		source, err := knownName("source", typed, s.cfg.Sources)
		if err != nil {
			return to, err
		}
		sources = append(sources, source)
	}
	slices.Sort(sources)
	return Recipient{Name: name, Role: role, Sources: slices.Compact(sources)}, nil
}
