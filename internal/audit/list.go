package audit

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/postgres"
)

// A kind is one combination of these columns. A trail of millions of records has only hundreds
// of kinds, and kinds steps from each to the next through the index audit_kind.
const (
	kindColumns = `allowed, external_side_effects, in_batch, action, actor_name, source`
	kinds       = `WITH RECURSIVE kinds AS (
		(SELECT ` + kindColumns + ` FROM redrive.audit ORDER BY ` + kindColumns + ` LIMIT 1)
		UNION ALL
		SELECT next.* FROM kinds a, LATERAL (
			SELECT ` + kindColumns + ` FROM redrive.audit WHERE (` + kindColumns + `) > ` + kindOfA + `
			ORDER BY ` + kindColumns + ` LIMIT 1) next)`
	kindOfA      = `(a.allowed, a.external_side_effects, a.in_batch, a.action, a.actor_name, a.source)`
	newestOfKind = `SELECT seq FROM redrive.audit WHERE (` + kindColumns + `) = ` + kindOfA + `
		AND seq + 0 BETWEEN @first::bigint AND @last::bigint ORDER BY seq + 0 DESC`
)

// Page is part of a list, newest first. Next is the `before` of the following page, or 0 at the end.
type Page struct {
	Entries []Entry
	Next    int64
}

// List returns up to limit records older than the Seq before (0 for the newest). Outcome records
// stand beside their requests, and are listed themselves only when the filter asks for that action.
// The cost does not grow with the trail, whatever the filter matches.
func (t *Trail) List(ctx context.Context, db postgres.Querier, filter Filter, before int64, limit int) (Page, error) {
	within, err := filter.span(ctx, db)
	if err != nil {
		return Page{}, err
	}
	if before > 0 {
		within.last = min(within.last, before-1)
	}
	where, args := filter.where(within)
	if filter.Action == "" {
		where += ` AND a.action <> 'outcome'`
	}
	limit = max(limit, 1)
	args["limit"] = limit + 1

	var page Page
	err = readEntries(ctx, db, `a.seq = ANY (ARRAY(`+newest(where, filter.narrow())+`)) ORDER BY a.seq DESC`, args, func(entry Entry) {
		if len(page.Entries) == limit {
			page.Next = page.Entries[limit-1].Seq
		} else {
			page.Entries = append(page.Entries, entry)
		}
	})
	return page, err
}

// newest selects the Seq of the newest @limit matches. They all belong to the @limit matching
// kinds that were used last.
func newest(where string, narrow bool) string {
	if narrow {
		return `SELECT seq FROM redrive.audit a WHERE ` + where + `
			AND seq + 0 BETWEEN @first::bigint AND @last::bigint ORDER BY seq + 0 DESC LIMIT @limit::int`
	}
	return kinds + `, recent AS (
		SELECT a.* FROM kinds a, LATERAL (` + newestOfKind + ` LIMIT 1) latest WHERE ` + where + `
		ORDER BY latest.seq DESC LIMIT @limit::int)
	SELECT found.seq FROM recent a, LATERAL (` + newestOfKind + ` LIMIT @limit::int) found
	ORDER BY found.seq DESC LIMIT @limit::int`
}

func readEntries(ctx context.Context, db postgres.Querier, where string, args pgx.NamedArgs, each func(Entry)) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	rows, _ := db.Query(ctx, `
		SELECT `+columns+`, coalesce(ending.seq, 0), ending.at, coalesce(ending.outcome, a.outcome)
		FROM redrive.audit a
		LEFT JOIN LATERAL (
			SELECT seq, at, outcome FROM redrive.audit
			WHERE a.request = 0 AND request = a.seq AND request <> 0 ORDER BY seq + 0 DESC LIMIT 1) ending ON true
		WHERE `+where, args)
	var (
		stored   row
		endedSeq int64
		endedAt  pgtype.Timestamptz
		outcome  string
	)
	_, err := pgx.ForEachRow(rows, append(stored.fields(), &endedSeq, &endedAt, &outcome), func() error {
		entry := Entry{Record: stored.Record, EndedSeq: endedSeq, EndedAt: endedAt.Time, Hash: hex.EncodeToString(stored.hash)}
		entry.Outcome = outcome
		err := json.Unmarshal(stored.detail, &entry.Detail)
		each(entry)
		return err
	})
	if err != nil {
		return fmt.Errorf("read the audit trail: %w", err)
	}
	return nil
}

// Choices are the values that occur in the trail, sorted, for a filter's menus.
type Choices struct {
	Actors  []string `json:"actors"`
	Actions []string `json:"actions"`
	Sources []string `json:"sources"`
}

// Choices heeds only the filter's scope.
func (t *Trail) Choices(ctx context.Context, db postgres.Querier, filter Filter) (Choices, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	where, args := Filter{Scoped: filter.Scoped, Sources: filter.Sources}.where(span{})
	var lists []string
	for _, column := range []string{"actor_name", "action", "source"} {
		lists = append(lists, fmt.Sprintf(`array_agg(DISTINCT %[1]s ORDER BY %[1]s) FILTER (WHERE %[1]s <> '')`, column))
	}
	var choices Choices
	err := db.QueryRow(ctx, kinds+` SELECT `+strings.Join(lists, ", ")+` FROM kinds a WHERE `+where, args).
		Scan(&choices.Actors, &choices.Actions, &choices.Sources)
	if err != nil {
		return Choices{}, fmt.Errorf("read the audit trail's choices: %w", err)
	}
	return choices, nil
}
