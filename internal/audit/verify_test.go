package audit_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/testkit/assert"
)

const unguard = `ALTER TABLE redrive.audit DISABLE TRIGGER USER; `

// problemAfter verifies the trail as sql leaves it, and undoes the damage.
func (f fixture) problemAfter(sql string, expected ...audit.Head) *audit.Problem {
	f.t.Helper()
	ctx := f.t.Context()
	tx, err := f.pool.Begin(ctx)
	assert.NoError(f.t, err)
	defer tx.Rollback(ctx)
	_, err = tx.Exec(ctx, unguard+sql)
	assert.NoError(f.t, err)
	_, err = f.Verify(ctx, tx, expected...)
	problem, broken := errors.AsType[*audit.Problem](err)
	if !broken {
		assert.NoError(f.t, err)
	}
	return problem
}

func (f fixture) exec(sql string) {
	f.t.Helper()
	_, err := f.pool.Exec(f.t.Context(), sql)
	assert.NoError(f.t, err)
}

func (f fixture) status() audit.Status {
	f.t.Helper()
	status, err := f.Status(f.t.Context(), f.pool)
	assert.NoError(f.t, err)
	return status
}

func TestAnEditToAnyColumnIsFound(t *testing.T) {
	f := newFixture(t)
	f.log(replays(3)...)
	edits := map[string]string{
		"text": `%s || 'x'`, "int8": `%s + 10`, "int4": `%s + 1`, "bool": `NOT %s`, "bytea": `sha256(%s)`,
		"timestamptz": `%s + '1 microsecond'`, "json": `(%s::text || ' ')::json`,
	}
	rows, _ := f.pool.Query(t.Context(), `SELECT column_name::text, udt_name::text FROM information_schema.columns
		WHERE table_schema = 'redrive' AND table_name = 'audit' AND is_generated = 'NEVER'`)
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Name, Type string }])
	if err != nil || len(columns) == 0 {
		t.Fatalf("no columns: %v", err)
	}
	for _, column := range columns {
		edit := fmt.Sprintf(`UPDATE redrive.audit SET %s = %s WHERE seq = 2`, column.Name, fmt.Sprintf(edits[column.Type], column.Name))
		if problem := f.problemAfter(edit); problem == nil || problem.Seq != 2 {
			t.Errorf("%s: %v", edit, problem)
		}
	}
}

func TestDamageIsFoundWhereItIs(t *testing.T) {
	f := newFixture(t)
	f.log(replays(2100)...) // more than verification reads at once
	head, err := f.Verify(t.Context(), f.pool)
	assert.NoError(t, err)
	copyOf := func(from, to int) string {
		return fmt.Sprintf(`ALTER TABLE redrive.audit DROP CONSTRAINT audit_pkey, DROP CONSTRAINT seq_is_positive, ALTER in_batch DROP EXPRESSION;
			CREATE TEMP TABLE forged AS SELECT * FROM redrive.audit WHERE seq = %d;
			UPDATE forged SET seq = %d; INSERT INTO redrive.audit SELECT * FROM forged`, from, to)
	}
	for name, c := range map[string]struct {
		sql string
		seq int64
	}{
		"removed":               {`DELETE FROM redrive.audit WHERE seq = 7`, 7},
		"first removed":         {`DELETE FROM redrive.audit WHERE seq = 1`, 1},
		"removed and closed up": {`DELETE FROM redrive.audit WHERE seq = 2099; UPDATE redrive.audit SET seq = 2099 WHERE seq = 2100`, 2099},
		"swapped": {`UPDATE redrive.audit SET seq = 9000 WHERE seq = 4; UPDATE redrive.audit SET seq = 4 WHERE seq = 5;
			UPDATE redrive.audit SET seq = 5 WHERE seq = 9000`, 4},
		"added at the end":     {copyOf(3, 2101), 2101},
		"added at the start":   {copyOf(3, 0), 0},
		"doubled at a seam":    {copyOf(2000, 2000), 2000},
		"emptied field":        {`ALTER TABLE redrive.audit ALTER reason DROP NOT NULL; UPDATE redrive.audit SET reason = NULL WHERE seq = 9`, 9},
		"moved between fields": {`UPDATE redrive.audit SET route = route || reason, reason = '' WHERE seq = 2050`, 2050},
		"tail cut":             {`DELETE FROM redrive.audit WHERE seq > 2090`, 2091},
		"all cut":              {`TRUNCATE redrive.audit`, 1},
	} {
		if problem := f.problemAfter(c.sql, head); problem == nil || problem.Seq != c.seq {
			t.Errorf("%s: got %v, want record %d", name, problem, c.seq)
		}
	}
}

func TestACutTailThatGrewBackNeedsTheExpectedHead(t *testing.T) {
	f := newFixture(t)
	f.log(replays(5)...)
	head, err := f.Head(t.Context(), f.pool)
	assert.NoError(t, err)
	kept, err := audit.ParseHead(" " + strings.ToUpper(head.String()) + "\r\n")
	assert.NoError(t, err)
	f.log(replays(1)...)
	if problem := f.problemAfter("", kept); problem != nil {
		t.Errorf("a trail that has grown: %v", problem)
	}
	f.exec(unguard + `DELETE FROM redrive.audit WHERE seq > 3`)
	f.log(replays(5)...)
	if unaided, aided := f.problemAfter(""), f.problemAfter("", kept); unaided != nil || aided == nil || aided.Seq != 5 {
		t.Errorf("without the head %v, with it %v", unaided, aided)
	}
}

func TestTheDatabaseRefusesChanges(t *testing.T) {
	f := newFixture(t)
	f.log(replays(1)...)
	for _, sql := range []string{
		`UPDATE redrive.audit SET reason = ''`, `DELETE FROM redrive.audit`, `TRUNCATE redrive.audit`,
		`SET LOCAL session_replication_role = replica; DELETE FROM redrive.audit`,
	} {
		if _, err := f.pool.Exec(t.Context(), sql); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s: %v", sql, err)
		}
	}
}

func TestStatusSaysWhatWasChecked(t *testing.T) {
	f := newFixture(t)
	f.log(replays(2500)...)
	if status := f.status(); status.Unchecked == 0 || status.Head.Seq+status.Unchecked != 2500 || !status.FullAt.IsZero() {
		t.Errorf("one view should check a part: %+v", status)
	}
	if status := f.status(); status.Unchecked != 0 || status.Head.Seq != 2500 || status.Problem != nil {
		t.Errorf("the next should finish: %+v", status)
	}

	f.exec(unguard + `UPDATE redrive.audit SET allowed = false WHERE seq = 10`)
	_, err := f.VerifyFully(t.Context(), f.pool)
	assert.NoError(t, err)
	f.log(replays(1)...)
	if status := f.status(); status.Problem == nil || status.Problem.Seq != 10 {
		t.Errorf("a problem should stay: %+v", status)
	}
	f.exec(`UPDATE redrive.audit_checkpoint SET status = convert_to((convert_from(status, 'UTF8')::jsonb - 'problem')::text, 'UTF8')`)
	if status := f.status(); status.Problem == nil {
		t.Errorf("an edited checkpoint was believed: %+v", status)
	}

	f.exec(`UPDATE redrive.audit SET allowed = true WHERE seq = 10`)
	var logged bytes.Buffer
	assert.NoError(t, f.Attest(t.Context(), f.pool, slog.New(slog.NewTextHandler(&logged, nil))))
	status := f.status()
	if status.Problem != nil || status.FullThrough != 2501 || !strings.Contains(logged.String(), status.Head.String()) {
		t.Errorf("after the repair: %+v, logged %s", status, &logged)
	}

	f.exec(`DELETE FROM redrive.audit WHERE seq > 2499`)
	if f.status().Problem == nil || f.problemAfter("") == nil {
		t.Error("a cut behind the checkpoint went unseen")
	}
}
