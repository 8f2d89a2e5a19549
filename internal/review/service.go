// Package review is what people see of the inbox and do to it: authorised reads,
// redacted views, audited actions and batches. Pages, API and CLI all call these
// functions, and the permission check is inside them.
package review

import (
	"context"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/vault"
)

// Service reads and acts on behalf of a principal.
type Service struct {
	pool   *pgxpool.Pool
	cfg    *config.Config
	vault  *vault.Vault
	trail  *audit.Trail
	inbox  *inbox.Inbox
	access *access.Service

	batchWake chan struct{}
}

// New returns a Service.
func New(pool *pgxpool.Pool, cfg *config.Config, v *vault.Vault, trail *audit.Trail, in *inbox.Inbox, acc *access.Service) *Service {
	return &Service{pool: pool, cfg: cfg, vault: v, trail: trail, inbox: in, access: acc, batchWake: make(chan struct{}, 1)}
}

// errNoEvent also answers for an event outside the caller's scope, which must look the same.
var errNoEvent = fault.New(fault.NotFound, "There is no such event. It may have passed its retention period.")

var errNoCause = fault.New(fault.NotFound, "There is no such cause.")

func forbidden(perm config.Permission) error {
	return fault.New(fault.Forbidden, "This needs the %s permission.", perm)
}

// scopeOf returns the sources that p may read with perm. A refused read is not recorded.
func scopeOf(p *access.Principal, perm config.Permission) (access.Scope, error) {
	scope := p.Scope(perm)
	if scope.Empty() {
		return scope, forbidden(perm)
	}
	return scope, nil
}

// missingPermission is the key under which a denial says what was lacking.
const missingPermission = "missing_permission"

// authorise checks an action against attempt.Source, or against any source if that
// is empty. If p lacks the permission, attempt goes into the trail as a denial.
func (s *Service) authorise(ctx context.Context, p *access.Principal, perm config.Permission, attempt audit.Record) error {
	if p.Can(perm, attempt.Source) || attempt.Source == "" && p.CanAny(perm) {
		return nil
	}
	attempt.Actor, attempt.Allowed = p.Actor, false
	detail := map[string]string{missingPermission: string(perm)}
	maps.Copy(detail, attempt.Detail)
	attempt.Detail = detail
	// Hanging up must not keep a denial out of the trail.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	if err := s.trail.Log(ctx, s.pool, &attempt); err != nil {
		return fmt.Errorf("record a denial: %w", err)
	}
	return forbidden(perm)
}

// noOwner stands in for the owner of a source that has left the configuration.
const noOwner = "Whoever runs Redrive"

// owner names who answers for a route's events, or for a source's if no such route is configured.
func (s *Service) owner(source, route string) string {
	if r := s.route(source, route); r != nil && r.Owner != "" {
		return r.Owner
	}
	if src := s.cfg.Sources[source]; src != nil && src.Owner != "" {
		return src.Owner
	}
	return noOwner
}

// Owner is owner for callers outside the package.
func (s *Service) Owner(source, route string) string { return s.owner(source, route) }

// route is nil if the name is not configured, or now belongs to another source.
func (s *Service) route(source, name string) *config.Route {
	if r := s.cfg.Route(name); r != nil && r.Source.Name == source {
		return r
	}
	return nil
}
