package access

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/postgres"
)

// SignIn starts a session for a person whom the OpenID provider vouched for, and returns its secret.
// Someone without a grant gets a session too, so that the console can tell them what is missing.
func (s *Service) SignIn(ctx context.Context, who Identity, address string) (secret string, err error) {
	session := &stored{Identity: who.storable(), kind: Session, via: audit.ViaOIDC}
	err = s.change(ctx, func(ctx context.Context, tx pgx.Tx) (_ []*audit.Record, err error) {
		secret, err = s.insert(ctx, tx, session, s.cfg.Console.SessionMax)
		return []*audit.Record{s.signInRecord(session, address)}, err
	})
	return secret, err
}

func (i Identity) storable() Identity {
	groups := make([]string, len(i.Groups))
	for n, group := range i.Groups {
		groups[n] = postgres.Text(group)
	}
	name := []rune(postgres.Text(i.Name))
	i.Name = string(name[:min(len(name), maxNameRunes)])
	i.Subject, i.Email, i.Groups = postgres.Text(i.Subject), postgres.Text(i.Email), groups
	return i
}

// PeekLink says whom a sign-in link is for, without using it up.
func (s *Service) PeekLink(ctx context.Context, secret string) (Recipient, error) {
	link, err := s.queryOne(ctx, s.pool, `SELECT `+storedColumns+` FROM redrive.credentials WHERE secret_hash = $2::bytea`, s.hash(Link, secret))
	if err := refusal(Link, link, err); err != nil {
		return Recipient{}, err
	}
	return Recipient{Name: link.Name, Role: link.role, Sources: link.sources}, nil
}

// RedeemLink uses a sign-in link up and returns the secret of a new session.
func (s *Service) RedeemLink(ctx context.Context, linkSecret, address string) (secret string, err error) {
	err = s.change(ctx, func(ctx context.Context, tx pgx.Tx) ([]*audit.Record, error) {
		link, err := s.queryOne(ctx, tx, `SELECT `+storedColumns+` FROM redrive.credentials WHERE secret_hash = $2::bytea FOR UPDATE`,
			s.hash(Link, linkSecret))
		if err := refusal(Link, link, err); err != nil {
			return nil, err
		}
		if _, err := tx.Exec(ctx, `UPDATE redrive.credentials SET ended_at = now() WHERE id = $1::text`, string(link.id)); err != nil {
			return nil, err
		}
		session := *link
		session.kind = Session
		secret, err = s.insert(ctx, tx, &session, s.cfg.Console.SessionMax)
		record := s.signInRecord(&session, address)
		record.Detail["link"] = string(link.id)
		return []*audit.Record{record}, err
	})
	return secret, err
}

func (s *Service) signInRecord(session *stored, address string) *audit.Record {
	record := s.record(session.actor(address), audit.SignIn, session)
	record.Reason = session.Notice
	if session.Email != "" {
		record.Detail["email"] = session.Email
	}
	return record
}

// SignOut ends the session with this secret, if it is live.
func (s *Service) SignOut(ctx context.Context, secret, address string) error {
	return s.change(ctx, func(ctx context.Context, tx pgx.Tx) ([]*audit.Record, error) {
		session, err := s.queryOne(ctx, tx, `
			UPDATE redrive.credentials SET ended_at = now() WHERE secret_hash = $2::bytea AND `+statusSQL+` = 'live'
			RETURNING `+storedColumns, s.hash(Session, secret))
		if errors.Is(err, errNoCredential) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		return []*audit.Record{s.record(session.actor(address), ActionSignOut, session)}, nil
	})
}
