package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/fault"
	"redrive/internal/postgres"
)

// Credential names a session, token or sign-in link. It is not secret, and may be stored and shown.
type Credential string

// Kind is what sort of credential something is.
type Kind string

// The kinds of credential.
const (
	Link    Kind = "link"
	Session Kind = "session"
	Token   Kind = "token"
)

// Identity is what an OpenID provider said about a person.
type Identity struct {
	Issuer, Subject, Name string
	Email                 string // only if verified
	Groups                []string
	Notice                string // why Groups may be incomplete
}

// stored is a row of redrive.credentials.
type stored struct {
	Identity
	id                   Credential
	kind                 Kind
	via                  audit.Via
	role                 string
	sources              []string
	createdAt, expiresAt time.Time
	lastUsedAt           *time.Time
	status               status
}

type status string

const (
	live    status = "live"
	revoked status = "revoked"
	ended   status = "ended"
	expired status = "expired"
)

// statusSQL, and so every query that uses storedColumns, takes the session idle limit in seconds as $1.
const statusSQL = `CASE
	WHEN revoked_at IS NOT NULL THEN 'revoked'
	WHEN ended_at IS NOT NULL THEN 'ended'
	WHEN expires_at <= now() THEN 'expired'
	WHEN kind = 'session' AND coalesce(last_used_at, created_at) <= now() - make_interval(secs => $1::float8) THEN 'expired'
	ELSE 'live' END`

const storedColumns = `id, kind, via, issuer, subject, name, email, groups, notice, role, sources,
	created_at, expires_at, last_used_at, ` + statusSQL + ` AS status`

// query runs a statement that returns storedColumns. Its own arguments start at $2.
func (s *Service) query(ctx context.Context, db postgres.Querier, sql string, args ...any) ([]*stored, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	rows, err := db.Query(ctx, sql, append([]any{s.cfg.Console.SessionIdle.Seconds()}, args...)...)
	if err != nil {
		return nil, fmt.Errorf("query credentials: %w", err)
	}
	found, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*stored, error) {
		var c stored
		return &c, row.Scan(&c.id, &c.kind, &c.via, &c.Issuer, &c.Subject, &c.Name, &c.Email, &c.Groups, &c.Notice,
			&c.role, &c.sources, &c.createdAt, &c.expiresAt, &c.lastUsedAt, &c.status)
	})
	if err != nil {
		return nil, fmt.Errorf("read credentials: %w", err)
	}
	return found, nil
}

var errNoCredential = errors.New("no such credential")

func (s *Service) queryOne(ctx context.Context, db postgres.Querier, sql string, args ...any) (*stored, error) {
	found, err := s.query(ctx, db, sql, args...)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, errNoCredential
	}
	return found[0], nil
}

// change runs write and appends the audit records that it returns, in one transaction.
func (s *Service) change(ctx context.Context, write func(context.Context, pgx.Tx) ([]*audit.Record, error)) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return postgres.InTx(ctx, s.pool, func(tx pgx.Tx) error {
		records, err := write(ctx, tx)
		if err != nil || len(records) == 0 {
			return err
		}
		return s.trail.Append(ctx, tx, records...)
	})
}

// insert stores c under a new id and returns its secret, which exists nowhere else.
func (s *Service) insert(ctx context.Context, tx pgx.Tx, c *stored, lifetime time.Duration) (string, error) {
	c.id = Credential(string(c.kind) + "_" + strings.ToLower(rand.Text()[:12]))
	if c.Subject == "" {
		c.Subject = string(c.id)
	}
	secret := "redrive_" + string(c.kind) + "_" + rand.Text()
	err := tx.QueryRow(ctx, `
		INSERT INTO redrive.credentials (id, kind, secret_hash, via, issuer, subject, name, email, groups, notice, role, sources, expires_at)
		VALUES ($1::text, $2::text, $3::bytea, $4::text, $5::text, $6::text, $7::text, $8::text, $9::text[], $10::text, $11::text, $12::text[],
			now() + make_interval(secs => $13::float8))
		RETURNING expires_at`,
		string(c.id), string(c.kind), s.hash(c.kind, secret), string(c.via), c.Issuer, c.Subject, c.Name, c.Email, c.Groups, c.Notice,
		c.role, c.sources, lifetime.Seconds()).Scan(&c.expiresAt)
	if err != nil {
		return "", fmt.Errorf("store %s: %w", c.kind, err)
	}
	return secret, nil
}

// hash is keyed, so that someone who can write to the database but lacks the master key cannot mint a secret.
// The kind is part of it, so that one kind of secret never passes for another.
func (s *Service) hash(kind Kind, secret string) []byte {
	sum := s.vault.OperationHash("credential: "+string(kind), secret)
	return sum[:]
}

// Presented is a secret as it arrived with a request.
type Presented struct {
	Kind    Kind
	Secret  string
	Address string
	// Background marks a request that no person made, such as a live refresh. It does not keep a session awake.
	Background bool
}

// Authenticate returns the holder of a live session or token, in one query.
func (s *Service) Authenticate(ctx context.Context, p Presented) (*Principal, error) {
	// Use is noted only now and then, so that most requests write nothing.
	noteEvery := min(time.Minute, s.cfg.Console.SessionIdle/10)
	c, err := s.queryOne(ctx, s.pool, `
		WITH found AS (SELECT `+storedColumns+` FROM redrive.credentials WHERE secret_hash = $2::bytea),
		noted AS (
			UPDATE redrive.credentials SET last_used_at = now() WHERE id = (
				SELECT id FROM redrive.credentials
				WHERE id = (SELECT id FROM found WHERE status = 'live') AND NOT $3::boolean
					AND (last_used_at IS NULL OR last_used_at < now() - make_interval(secs => $4::float8))
				FOR UPDATE SKIP LOCKED))
		SELECT * FROM found`, s.hash(p.Kind, p.Secret), p.Background, noteEvery.Seconds())
	if err := refusal(p.Kind, c, err); err != nil {
		return nil, err
	}
	return s.principal(c, p.Address), nil
}

// Resolve returns today's rights of whoever started some long-running work. A session that
// timed out or signed out still stands behind its work; a revoked one, or an expired token, does not.
func (s *Service) Resolve(ctx context.Context, id Credential) (*Principal, error) {
	c, err := s.queryOne(ctx, s.pool, `SELECT `+storedColumns+` FROM redrive.credentials WHERE id = $2::text`, string(id))
	if errors.Is(err, errNoCredential) {
		return nil, fault.New(fault.Unauthenticated, "The session or token no longer exists.")
	}
	if err != nil {
		return nil, err
	}
	if c.kind != Session || c.status == revoked {
		if err := refusal(c.kind, c, nil); err != nil {
			return nil, err
		}
	}
	return s.principal(c, ""), nil
}

// refusal turns the result of looking a credential up into the reason it cannot be used, or nil.
func refusal(kind Kind, c *stored, err error) error {
	noun := map[Kind]string{Link: "sign-in link", Session: "session", Token: "API token"}[kind]
	switch {
	case errors.Is(err, errNoCredential):
		return fault.New(fault.Unauthenticated, "This %s is not known. It may be incomplete, or meant for another installation.", noun)
	case err != nil:
		return err
	case c.status == revoked:
		return fault.New(fault.Unauthenticated, "This %s has been revoked.", noun)
	case c.status == ended && kind == Link:
		return fault.New(fault.Unauthenticated, "This %s has already been used.", noun)
	case c.status != live:
		return fault.New(fault.Unauthenticated, "This %s has expired.", noun)
	}
	return nil
}

func (s *Service) principal(c *stored, address string) *Principal {
	return &Principal{
		Actor: c.actor(address), Email: c.Email, Groups: c.Groups, Grants: s.grantsOf(c),
		Credential: c.id, ExpiresAt: c.expiresAt, Notice: c.Notice,
	}
}

func (c *stored) actor(address string) audit.Actor {
	return audit.Actor{Issuer: c.Issuer, Subject: c.Subject, Name: c.Name, Via: c.via, Address: address}
}

// record describes something that happened to c, with the roles that it gives at this moment.
func (s *Service) record(by audit.Actor, action audit.Action, c *stored) *audit.Record {
	return &audit.Record{Actor: by, Action: action, Allowed: true, Detail: map[string]string{
		"credential": string(c.id),
		"holder":     c.Name,
		"roles":      DescribeGrants(s.grantsOf(c)),
		"expires_at": c.expiresAt.UTC().Format(time.RFC3339),
	}}
}
