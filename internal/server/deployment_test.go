package server_test

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/postgres"
	"redrive/internal/server"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
	"redrive/internal/vault"
)

// expectWhole checks that an event's payload opens, that its redelivery is a duplicate, and that the trail verifies.
func expectWhole(t *testing.T, s *servertest.Server, eventID string) {
	t.Helper()
	s.Accept(eventID)
	event := s.API("operator", http.MethodGet, "/events/"+s.Reaches(eventID, "done").Get("id").String(), "")
	if event.Get("payload.id").String() != eventID || event.Get("deliveries").Int() != 2 {
		t.Errorf("%s is now %s", eventID, event.Body)
	}
	status, err := s.Trail.VerifyFully(t.Context(), s.Pool)
	if err != nil || status.Problem != nil || status.Head.Seq == 0 {
		t.Errorf("the trail: %+v, %v", status, err)
	}
}

func TestTheManualsLeastPrivilegeRole(t *testing.T) {
	manual, err := os.ReadFile("../../docs/deployment.md")
	assert.NoError(t, err)
	grants := regexp.MustCompile("(?s)```sql\n(GRANT USAGE ON SCHEMA.*?)```").FindSubmatch(manual)
	if grants == nil {
		t.Fatal("the manual has no grants")
	}
	database := pgtest.NewServer(t) // roles belong to a whole cluster
	as := func(role string) string { return strings.Replace(database.URL(), "user=redrive", "user="+role, 1) }
	_, err = pgtest.Open(t, database.URL()).Exec(t.Context(), `DROP SCHEMA redrive CASCADE;
		CREATE ROLE redrive_owner LOGIN; CREATE ROLE redrive_server LOGIN; CREATE SCHEMA redrive AUTHORIZATION redrive_owner`)
	assert.NoError(t, err)
	owner := pgtest.Open(t, as("redrive_owner"))
	assert.NoError(t, postgres.Migrate(t.Context(), owner))
	pgtest.Vault(t, owner)
	_, err = owner.Exec(t.Context(), string(grants[1]))
	assert.NoError(t, err)

	s := servertest.Start(t, servertest.Options{DatabaseURL: as("redrive_server")})
	replayAFailure(t, s, "evt_1")
	expectWhole(t, s, "evt_1")
	for _, sql := range []string{
		`ALTER TABLE redrive.audit DISABLE TRIGGER USER`, `DROP TABLE redrive.audit`, `DELETE FROM redrive.audit`,
		`TRUNCATE redrive.audit`, `DELETE FROM redrive.keyring`,
	} {
		if _, err := s.Pool.Exec(t.Context(), sql); err == nil || !strings.Contains(err.Error(), "42501") {
			t.Errorf("%s: %v, want insufficient privilege", sql, err)
		}
	}
}

func TestADumpRestoresWhole(t *testing.T) {
	database := pgtest.NewServer(t) // of the same version as the installed pg_dump
	original := servertest.Start(t, servertest.Options{DatabaseURL: database.URL()})
	replayAFailure(t, original, "evt_1")
	original.Stop()

	programs, err := postgres.FindPrograms(t.Context(), 0)
	assert.NoError(t, err)
	_, err = original.Pool.Exec(t.Context(), `CREATE DATABASE restored`)
	assert.NoError(t, err)
	dump, restoredURL := filepath.Join(t.TempDir(), "redrive.dump"), strings.Replace(database.URL(), "/postgres?", "/restored?", 1)
	for _, command := range [][]string{
		{"pg_dump", "--format=custom", "--schema=redrive", "--file=" + dump, database.URL()},
		{"pg_restore", "--no-owner", "--dbname=" + restoredURL, dump},
	} {
		if output, err := exec.Command(filepath.Join(programs, command[0]), command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command[0], err, output)
		}
	}
	restored := servertest.Start(t, servertest.Options{DatabaseURL: restoredURL, App: original.App})
	expectWhole(t, restored, "evt_1")
	replayAFailure(t, restored, "evt_2")
}

func TestKeyRotationUnderARunningServer(t *testing.T) {
	ctx, newKey := t.Context(), vault.GenerateKey()
	parsed, err := vault.ParseKey(newKey)
	assert.NoError(t, err)
	old := servertest.Start(t, servertest.Options{})
	replayAFailure(t, old, "evt_before")
	assert.NoError(t, old.AddKey(ctx, audit.System, parsed))
	rolled := servertest.Start(t, servertest.Options{DatabaseURL: old.DatabaseURL, App: old.App, Key: newKey})
	old.Stop()

	command, err := server.OpenStore(ctx, rolled.Config, server.Environment{DatabaseURL: old.DatabaseURL, Key: newKey})
	assert.NoError(t, err)
	defer command.Close()
	_, err = command.RetireKeys(ctx, audit.System, false)
	assert.NoError(t, err)

	replayAFailure(t, rolled, "evt_after")
	expectWhole(t, rolled, "evt_before")
	expectWhole(t, rolled, "evt_after")
	if generation := rolled.Vault.Generation(); generation != 2 {
		t.Errorf("the running server is at generation %d", generation)
	}
	for _, action := range []string{"add_key", "retire_key"} {
		if reply := rolled.API("auditor", http.MethodGet, "/audit?action="+action, ""); reply.Get("records.#").Int() != 1 {
			t.Errorf("%s: %s", action, reply.Body)
		}
	}
	if err := old.Trail.Log(ctx, old.Pool, &audit.Record{Actor: audit.System}); !errors.Is(err, vault.ErrWrongKey) {
		t.Errorf("appending with the retired key: %v", err)
	}
	if _, err := server.OpenStore(ctx, old.Config, server.Environment{DatabaseURL: old.DatabaseURL, Key: pgtest.Key}); !errors.Is(err, vault.ErrWrongKey) {
		t.Errorf("starting with the retired key: %v", err)
	}
}
