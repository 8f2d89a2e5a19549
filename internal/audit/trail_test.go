package audit_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/internal/audit"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
)

type fixture struct {
	*audit.Trail
	t    testing.TB
	pool *pgxpool.Pool
}

func newFixture(t testing.TB) fixture {
	pool := pgtest.New(t)
	return fixture{Trail: audit.New(pgtest.Vault(t, pool)), t: t, pool: pool}
}

func replays(count int) []*audit.Record {
	records := make([]*audit.Record, count)
	for i := range records {
		records[i] = &audit.Record{
			Actor:  audit.Actor{Issuer: "https://login.example.com", Subject: "u-17", Name: "operator", Via: audit.ViaOIDC, Address: "192.0.2.1"},
			Action: audit.Replay, Allowed: true, Event: int64(i + 1), Source: "billing", EventID: fmt.Sprintf("evt_%024d", i),
			Type: "invoice.paid", ObjectID: fmt.Sprintf("in_%024d", i), Route: "fulfilment", Reason: "The deploy is fixed",
			SideEffects: "external", ExternalSideEffects: true, Batch: 1,
		}
	}
	return records
}

func (f fixture) log(records ...*audit.Record) {
	f.t.Helper()
	assert.NoError(f.t, f.Log(f.t.Context(), f.pool, records...))
}

func (f fixture) list(filter audit.Filter) []audit.Entry {
	f.t.Helper()
	page, err := f.List(f.t.Context(), f.pool, filter, 0, 50)
	assert.NoError(f.t, err)
	return page.Entries
}

func TestRequestStandsBesideItsLatestOutcome(t *testing.T) {
	f := newFixture(t)
	requests := replays(2)
	f.log(requests...)
	for _, outcome := range []string{"failed", "applied"} {
		f.log(&audit.Record{Actor: audit.System, Action: audit.Outcome, Allowed: true, Request: requests[0].Seq, Outcome: outcome})
	}
	for _, filter := range []audit.Filter{{}, {Batch: 1}} {
		got := f.list(filter)
		if len(got) != 2 || got[0].Outcome != "" || !got[0].EndedAt.IsZero() || got[1].Outcome != "applied" || got[1].EndedSeq != 4 {
			t.Errorf("%+v gave %+v", filter, got)
		}
	}
	status, err := f.VerifyFully(t.Context(), f.pool)
	assert.NoError(t, err)
	if status.Problem != nil || status.Head.Seq != 4 {
		t.Errorf("status %+v", status)
	}
}
