package handler

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/property"
)

func TestAnyJSONStringReachesPostgreSQL(t *testing.T) {
	pool, ctx := pgtest.New(t), t.Context()
	pieces := rapid.SampledFrom([]string{"a", "u0000", `\\`, `\"`, `\u0000`, `\ud83d`, `\uDE00`, `\u00e9`, "é", "\xffz"})
	property.Check(t, func(t *rapid.T) {
		payload := []byte(`"` + strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, "pieces"), "") + `"`)
		var want, got string
		if err := json.Unmarshal(payload, &want); err != nil {
			t.Fatal(err)
		}
		err := pool.QueryRow(ctx, `select $1::jsonb ->> 'payload'`, Argument{Payload: payload}.json()).Scan(&got)
		if want = strings.ReplaceAll(want, "\x00", "\uFFFD"); err != nil || got != want {
			t.Fatalf("%s arrived as %q (%v), want %q", payload, got, err, want)
		}
	})
}
