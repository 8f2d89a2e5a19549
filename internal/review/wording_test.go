package review

import (
	"fmt"
	"testing"

	"redrive/internal/config"
	"redrive/internal/redact"
	"redrive/internal/testkit/assert"
)

func TestGistKeepsOnlyTheErrorsWords(t *testing.T) {
	for diagnostic, want := range map[string]string{
		"no account for payment 12\nPL/pgSQL function shop.book(jsonb) line 4 at RAISE":                "no account for payment …",
		"division by zero\nSQL statement \"select 1/0\"\nPL/pgSQL function f(jsonb) line 2 at PERFORM": "division by zero",
		"Order#ship refused ord_17 (order #17)":                                                        "Order#ship refused ord_… (order …)",
	} {
		assert.Equal(t, diagnostic, Cause{Pattern: redact.Stable(diagnostic)}.Gist(), want)
	}
}

func TestByNeedAgreesWithTheCountOfOpenCauses(t *testing.T) {
	needing, others := CauseList{Causes: []Cause{
		{Failed: 1}, {Retrying: 1, Escalations: 1}, {Conflicts: 1}, {Retrying: 1}, {Failed: 1, Status: CauseResolved},
	}}.ByNeed()
	assert.Equal(t, "needing a person, and not", fmt.Sprint(len(needing), len(others)), "3 2")
}

func TestEveryOwnerIsNamedOrCounted(t *testing.T) {
	for letters, want := range map[string]string{
		"AA":    "The owner is A.",
		"BAB":   "The owners are B and A.",
		"ABCD":  "The owners are A, B, C and D.",
		"ABCDE": "The owners are A, B, C and 2 others.",
	} {
		routes := make([]RouteHealth, len(letters))
		for i, owner := range letters {
			routes[i].Owner = string(owner)
		}
		assert.Equal(t, letters, owners(routes), want)
	}
}

func TestAnAttemptSaysItsOutcomeOnce(t *testing.T) {
	assert.Equal(t, "accepted", beyond(successOn(&config.Route{}), "Accepted by the application (HTTP 200)"), "HTTP 200")
	assert.Equal(t, "failed", beyond("failed", "No answer (timeout)"), "No answer (timeout)")
}
