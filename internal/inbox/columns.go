package inbox

import (
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// indexedPlans holds the planner to the index probes that these statements are
// written for. The queue swings between empty and millions of rows faster than
// its statistics follow, and planning each time would cost more than running.
// For the same reason joins are written as lateral probes, and updates find
// their rows by ctid: neither leaves a plan that only suits an empty table.
const indexedPlans = `set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('enable_sort', 'off', true)`

// unnest turns "a int, b text" into a select list that reads rows from the arrays $1 and $2.
// In FROM, unnest would first copy each array into a tuple store.
func unnest(definitions string) string {
	list := strings.Split(definitions, ",")
	for i, definition := range list {
		name, sqlType, _ := strings.Cut(strings.TrimSpace(definition), " ")
		list[i] = fmt.Sprintf("unnest($%d::%s[]) as %s", i+1, sqlType, name)
	}
	return strings.Join(list, ", ")
}

// column turns one field of many rows into an array parameter for unnest.
func column[Row, Value any](rows []Row, field func(Row) Value) pgtype.FlatArray[Value] {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = field(row)
	}
	return values
}

// moment is NULL for the zero time.
func moment(t time.Time) pgtype.Timestamptz { return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()} }
