package pgtest

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/testkit/assert"
	"redrive/internal/vault"
)

// Key is the master key of test databases, in the form of REDRIVE_KEY.
const Key = "YSBtYXN0ZXIga2V5IGZvciB0ZXN0cyBvbmx5Li4uLi4="

// Vault opens the database's keyring with Key.
func Vault(t testing.TB, pool *pgxpool.Pool) *vault.Vault {
	t.Helper()
	key, err := vault.ParseKey(Key)
	assert.NoError(t, err)
	opened, err := vault.Open(t.Context(), pool, key)
	assert.NoError(t, err)
	return opened
}
