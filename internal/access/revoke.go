package access

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/fault"
	"redrive/internal/postgres"
)

// RevokeTokens revokes the token with this id, or every unexpired token with this name.
func (s *Service) RevokeTokens(ctx context.Context, by audit.Actor, idOrName string) ([]Holder, error) {
	return s.revoke(ctx, by, idOrName, "live token has the id or name",
		`kind = 'token' AND expires_at > now() AND (id = $2::text OR lower(name) = lower($2::text))`)
}

// RevokeSessions revokes the session with this id, or all sessions and unused links of the person
// with this name, email or subject. That includes sessions that are over, since a batch may still rest on one.
func (s *Service) RevokeSessions(ctx context.Context, by audit.Actor, idOrPerson string) ([]Holder, error) {
	return s.revoke(ctx, by, idOrPerson, "session has the id, name, email or subject", `
		(kind = 'session' OR kind = 'link' AND `+statusSQL+` = 'live')
		AND (id = $2::text OR (issuer, subject) IN (
			SELECT issuer, subject FROM redrive.credentials
			WHERE subject = $2::text OR lower($2::text) IN (lower(name), lower(nullif(email, '')))))`)
}

func (s *Service) revoke(ctx context.Context, by audit.Actor, target, sought, where string) ([]Holder, error) {
	target = postgres.Text(strings.TrimSpace(target))
	var holders []Holder
	err := s.change(ctx, func(ctx context.Context, tx pgx.Tx) ([]*audit.Record, error) {
		found, err := s.query(ctx, tx, `UPDATE redrive.credentials SET revoked_at = now()
			WHERE revoked_at IS NULL AND `+where+` RETURNING `+storedColumns, target)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fault.New(fault.NotFound, "No %s %q.", sought, target)
		}
		var records []*audit.Record
		for _, c := range found {
			holders = append(holders, s.holder(c))
			records = append(records, s.record(by, ActionRevoke, c))
		}
		return records, nil
	})
	if err != nil {
		return nil, err
	}
	return holders, nil
}
