package redact

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

var errorShapes = []string{
	"no plan for customer cus_{id} (attempt {n}) at {time}",
	"no price for customer cus_{id} (attempt {n}) at {time}",
	"upstream returned 502 after {n}.{n}ms, request {uuid}",
	"upstream returned 404 after {n}.{n}ms, request {uuid}",
	`violates unique constraint "orders_pkey" (SQLSTATE 23505) for {hidden}`,
	`violates unique constraint "users_pkey" (SQLSTATE 23505) for {hidden}`,
	"dial tcp 10.0.{n}.{n}:5432: connection refused",
	`{"error":"out of stock","ids":[{list}],"at":"{time}"}`,
	"TypeError: plan is undefined\n    at handle{id} (/app/a.js:{n}:{n})\n    at next (/app/b.js:{n})",
	"Traceback (most recent call last):\n  File \"{id}.py\", line {n}\n    run()\nKeyError: 'plan'",
	"Traceback (most recent call last):\n  File \"{id}.py\", line {n}\n    run()\nKeyError: 'price'",
	"<!DOCTYPE html><html><style>" + strings.Repeat("p{color:red}", 80) + `</style><p nonce="{id}">Bad gateway {n}</p>`,
	"<!DOCTYPE html><html><style>" + strings.Repeat("p{color:red}", 80) + `</style><p nonce="{id}">Maintenance {n}</p>`,
	strings.Repeat("while processing ", 15) + "order {n}: no stock",
	strings.Repeat("while processing ", 15) + "order {n}: no address",
}

func occasion(t *rapid.T, shape string) string {
	at := time.Unix(rapid.Int64Range(1e9, 2e9).Draw(t, "time"), 0).UTC()
	layout := rapid.SampledFrom([]string{time.RFC3339, time.RFC1123, time.DateTime, time.UnixDate}).Draw(t, "layout")
	return strings.NewReplacer(
		"{id}", rapid.StringMatching(`[A-Za-z0-9]{6}[A-Z0-9][A-Za-z0-9]{7}`).Draw(t, "id"),
		"{n}", fmt.Sprint(rapid.IntRange(0, 1e6).Draw(t, "n")),
		"{uuid}", rapid.StringMatching(uuidPattern).Draw(t, "uuid"),
		"{list}", rapid.StringMatching(`\d{1,5}(, \d{1,5}){0,4}`).Draw(t, "list"),
		"{hidden}", rapid.SampledFrom([]string{Hidden, Hidden + ", " + Hidden, "17"}).Draw(t, "hidden"),
		"{time}", at.Format(layout),
	).Replace(shape)
}

func TestStableGroupsByErrorNotByOccasion(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		groups := map[string]bool{}
		for _, shape := range errorShapes {
			first, second := Stable(occasion(t, shape)), Stable(occasion(t, shape))
			if first != second || groups[first] || len(first) > maxStable {
				t.Fatalf("%q and %q; taken by another error: %v", first, second, groups[first])
			}
			groups[first] = true
		}
	})
}

func TestStableReadsLikeTheError(t *testing.T) {
	got := Stable("BookingError:  no plan for [hidden] on in_1MtHb at 2027-01-02T10:00:00Z\n(HTTP 422)")
	if want := "BookingError: no plan for # on in_# at # (HTTP 422)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
