package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// pathKey is one key of a payload path: nothing that gjson would read as a query, unless escaped.
var pathKey = regexp.MustCompile(`^(?:[\pL\pN_$-](?:[\pL\pN_$:/ -]*[\pL\pN_$-])?)$`)

var escapedCharacter = regexp.MustCompile(`\\.`)

// checkPath accepts a dotted payload path, in which the given wildcards may stand for a key.
func checkPath(path string, wildcards ...string) error {
	for key := range strings.SplitSeq(escapedCharacter.ReplaceAllString(path, "_"), ".") {
		if !pathKey.MatchString(key) && !slices.Contains(wildcards, key) || strings.HasPrefix(path, "$.") {
			return fmt.Errorf(`%s, which is not a payload path; write keys and array positions with dots, such as "data.items.0.id"`, quote(path))
		}
	}
	return nil
}

// condition holds when the scalar at path is one of the values.
type condition struct {
	path   string
	values []string
}

// When reports whether the JSON payload meets all of the route's conditions.
func (r *Route) When(doc []byte) bool {
	for _, c := range r.when {
		if !c.holds(gjson.GetBytes(doc, c.path)) {
			return false
		}
	}
	return true
}

func (c condition) holds(found gjson.Result) bool {
	text := scalarText(found)
	if found.Type == gjson.Number && strings.ContainsAny(text, ".eE") && slices.Contains(c.values, formatFloat(found.Num)) {
		return true // 10.50 is 10.5; whole numbers are compared digit for digit
	}
	return text != "" && slices.Contains(c.values, text)
}

func formatFloat(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// implies reports whether every payload that meets the narrow conditions meets the wide ones.
func implies(narrow, wide []condition) bool {
	for _, w := range wide {
		i := slices.IndexFunc(narrow, func(n condition) bool { return n.path == w.path })
		if i < 0 || slices.ContainsFunc(narrow[i].values, func(value string) bool { return !slices.Contains(w.values, value) }) {
			return false
		}
	}
	return true
}

func readWhen(t *table) (conditions []condition, description string) {
	conditions = readConditions(t, "")
	clauses := make([]string, len(conditions))
	for i, c := range conditions {
		clauses[i] = c.path + " = " + strings.Join(c.values, " or ")
	}
	return conditions, strings.Join(clauses, " and ")
}

// readConditions descends into tables, because TOML makes them of a dotted key without quotes.
func readConditions(t *table, prefix string) []condition {
	var conditions []condition
	for _, key := range t.keys() {
		c := condition{path: prefix + strings.TrimSpace(key)}
		if _, nested := t.values[key].(map[string]tomlValue); nested {
			conditions = append(conditions, readConditions(t.table(key), c.path+".")...)
			continue
		}
		if err := checkPath(c.path); err != nil {
			t.fail(key, "is %v", err)
		}
		for _, item := range t.list(key) {
			switch value := item.(type) {
			case int64, bool:
				c.values = append(c.values, literal(value))
			case float64:
				c.values = append(c.values, formatFloat(value))
			default:
				c.values = append(c.values, t.asText(key, value))
			}
		}
		if len(c.values) == 0 {
			t.fail(key, "is an empty list, which nothing matches; list the values to accept")
		}
		conditions = append(conditions, c)
	}
	return conditions
}
