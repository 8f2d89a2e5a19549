package access

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/vault"
)

// The actions that this package adds to the audit trail, besides audit.SignIn.
const (
	ActionSignOut    audit.Action = "sign_out"
	ActionIssueToken audit.Action = "issue_token"
	ActionIssueLink  audit.Action = "issue_link"
	ActionRevoke     audit.Action = "revoke"
	ActionConfigure  audit.Action = "configure"
)

const (
	queryTimeout = 5 * time.Second
	// keepExpired outlasts any batch that an expired session may still stand behind.
	keepExpired = 90 * 24 * time.Hour
	purgeBatch  = 1000
)

// Service issues, checks and revokes credentials.
type Service struct {
	pool     *pgxpool.Pool
	cfg      *config.Config
	vault    *vault.Vault
	trail    *audit.Trail
	failures *failureBudget
}

// New returns a Service that grants what cfg says.
func New(pool *pgxpool.Pool, cfg *config.Config, v *vault.Vault, trail *audit.Trail) *Service {
	return &Service{pool: pool, cfg: cfg, vault: v, trail: trail, failures: newFailureBudget()}
}

// Purge removes credentials that expired long ago. Their audit records stay.
func (s *Service) Purge(ctx context.Context) error {
	for {
		removed, err := s.purgeSome(ctx)
		if err != nil || removed < purgeBatch {
			return err
		}
	}
}

func (s *Service) purgeSome(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	tag, err := s.pool.Exec(ctx, `
		DELETE FROM redrive.credentials WHERE id IN (
			SELECT id FROM redrive.credentials WHERE expires_at < now() - make_interval(secs => $1::float8)
			LIMIT $2::int FOR UPDATE SKIP LOCKED)`, keepExpired.Seconds(), purgeBatch)
	if err != nil {
		return 0, fmt.Errorf("purge credentials: %w", err)
	}
	return tag.RowsAffected(), nil
}
