package access_test

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/vault"
)

const issuer = "https://login.example.com"

const settings = `
[console]
url = "https://ops.example.com"

[oidc]
issuer = "` + issuer + `"
client_id = "redrive"
client_secret = "client-secret-marker"

[roles.lead]
permissions = ["events.view", "payload.reveal"]

[[grants]]
role = "operator"
groups = ["oncall"]
sources = ["billing"]

[[grants]]
role = "support"
groups = ["helpdesk"]

[[grants]]
role = "auditor"
emails = ["books@example.com"]
subjects = ["sub-auditor"]

[sources.billing]
provider = "stripe"
owner = "Payments"
secrets = ["whsec_0000000000000000000000marker"]

[sources.code]
provider = "stripe"
owner = "Platform"
secrets = ["whsec_0000000000000000000000marker"]

[[routes]]
name = "fulfilment"
source = "billing"
types = ["invoice.paid"]
ordering = "independent"
url = "http://127.0.0.1:9/path-marker?key=query-marker"
headers = { Authorization = "Bearer header-marker" }
`

type fixture struct {
	*access.Service
	t     *testing.T
	pool  *pgxpool.Pool
	vault *vault.Vault
	cfg   *config.Config
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	pool := pgtest.New(t)
	return fixture{t: t, pool: pool, vault: pgtest.Vault(t, pool)}.restart()
}

// restart is another process on the same database, with each old text in the configuration replaced by the new.
func (f fixture) restart(oldNew ...string) *fixture {
	cfg, err := config.Parse("redrive.toml", []byte(strings.NewReplacer(oldNew...).Replace(settings)))
	f.must(err)
	f.cfg, f.Service = cfg, access.New(f.pool, cfg, f.vault, audit.New(f.vault))
	return &f
}

func person(subject string, groups ...string) access.Identity {
	return access.Identity{Issuer: issuer, Subject: subject, Name: subject, Groups: groups}
}

func (f fixture) must(err error) {
	f.t.Helper()
	assert.NoError(f.t, err)
}

func (f fixture) wantFault(err error, code fault.Code, words string) {
	f.t.Helper()
	if fault.CodeOf(err) != code || !strings.Contains(err.Error(), words) {
		f.t.Errorf("error = %v, want %s with %q", err, code, words)
	}
}

func (f fixture) present(kind access.Kind, secret string) (*access.Principal, error) {
	return f.Authenticate(f.t.Context(), access.Presented{Kind: kind, Secret: secret})
}

func (f fixture) signIn(who access.Identity) (string, *access.Principal) {
	f.t.Helper()
	secret, err := f.SignIn(f.t.Context(), who, "192.0.2.1")
	f.must(err)
	p, err := f.present(access.Session, secret)
	f.must(err)
	return secret, p
}

func (f fixture) backdate(id access.Credential, column string, ago time.Duration) {
	f.t.Helper()
	_, err := f.pool.Exec(f.t.Context(), `UPDATE redrive.credentials SET `+column+` = now() - make_interval(secs => $2) WHERE id = $1`,
		string(id), ago.Seconds())
	f.must(err)
}

func (f fixture) count(from string) (n int) {
	f.t.Helper()
	f.must(f.pool.QueryRow(f.t.Context(), `SELECT count(*) FROM redrive.`+from).Scan(&n))
	return n
}

// records returns the trail's records of one action, newest first.
func (f fixture) records(action audit.Action) []audit.Entry {
	f.t.Helper()
	page, err := audit.New(f.vault).List(f.t.Context(), f.pool, audit.Filter{Action: action}, 0, 500)
	f.must(err)
	return page.Entries
}
