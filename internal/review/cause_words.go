package review

import "regexp"

var (
	sqlContext = regexp.MustCompile(` (PL/pgSQL function |SQL function "|SQL statement ").*`)
	// A # before a letter is the error's own, as in Order#ship.
	placeholder = regexp.MustCompile(`#+(\PL|$)`)
)

// Gist is the pattern for reading: without PostgreSQL's call stack, and with an ellipsis where events differ.
func (c Cause) Gist() string {
	return placeholder.ReplaceAllString(sqlContext.ReplaceAllString(c.Pattern, ""), "…$1")
}

// ByNeed parts the causes that need a person, which the navigation counts, from the rest.
func (l CauseList) ByNeed() (needing, others []Cause) {
	return where(l.Causes, Cause.needsPerson), where(l.Causes, func(c Cause) bool { return !c.needsPerson() })
}
