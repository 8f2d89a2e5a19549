//go:build drill

package drill

import (
	"fmt"
	"time"

	"redrive/internal/audit"
	"redrive/internal/review"
)

func (d *crashDrill) report(found findings, settled map[audit.Action]int, took time.Duration) {
	fmt.Printf("\n%-52s %9s %11s\n", "kill -9 while", "Redrive", "PostgreSQL")
	for _, at := range boundaries {
		fmt.Printf("  %-50s %9d %11d\n", at.name, d.processKills[at.name], d.databaseKills[at.name])
	}
	line := func(what string, n int) { fmt.Printf("  %-50s %9s\n", what, review.Number(int64(n))) }

	fmt.Println("Receiving")
	line("distinct events", d.sent.events())
	line("acknowledgements, with duplicates", found.acknowledgements)
	line("requests answered with 503", int(d.sent.refused.Load()))
	line("requests without an answer", int(d.sent.unanswered.Load()))
	line("of both, committed all the same", found.unacknowledged)

	fmt.Println("Working")
	line("SQL operations", found.operations[credit])
	line("history entries", found.operations[ledger])
	line("of those, sent late and marked late", found.lateEntries)
	line("idempotent operations", found.operations[mail])
	line("their calls repeated, with the same key", found.repeatedMail)
	line("external operations", found.operations[ship])
	line("unknown outcomes that had acted: marked done", settled[audit.MarkDone])
	line("unknown outcomes that had not: replayed", settled[audit.Replay])

	fmt.Println("Faults")
	for _, kind := range []fault{lostEvent, wrongDeliveries, missedOperation, doubledSQL, repeatedCall, changedKey, outOfOrder, wrongCount} {
		line(string(kind), found.faults[kind])
	}
	fmt.Printf("\n%s\nThe drill took %s.\n", d.Run("audit", "verify"), took.Round(time.Second))
}
