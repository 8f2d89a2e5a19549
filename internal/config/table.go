package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// tomlValue is a decoded string, int64, float64, bool, time, array or table. Decoding into structs
// would stop at the first value of the wrong type; reading values one by one finds every problem.
type tomlValue = any

// table reads one TOML table. A getter that meets a bad value reports it and returns the default,
// and a key that no getter asks for is unknown.
type table struct {
	file   *file
	path   keyPath
	values map[string]tomlValue
	known  []string
}

func (f *file) newTable(path keyPath, values map[string]tomlValue) *table {
	t := &table{file: f, path: path, values: values}
	f.tables = append(f.tables, t)
	return t
}

// canonical lets "Current-State" stand for "current_state", in keys and enumerations.
func canonical(name string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(name)))
}

func (t *table) keys() []string { return slices.Sorted(maps.Keys(t.values)) }

// spelling returns key as the file spells it.
func (t *table) spelling(key string) string {
	if _, exact := t.values[key]; !exact {
		for _, spelled := range t.keys() {
			if canonical(spelled) == key {
				return spelled
			}
		}
	}
	return key
}

func (t *table) get(key string) (tomlValue, bool) {
	if !slices.Contains(t.known, key) {
		t.known = append(t.known, key)
	}
	value, ok := t.values[t.spelling(key)]
	return value, ok
}

func (t *table) has(key string) bool {
	_, ok := t.get(key)
	return ok
}

func (t *table) fail(key, format string, args ...any) {
	t.file.report(t.path.with(t.spelling(key)), fmt.Sprintf(format, args...))
}

// refuse reports each of the keys that is present.
func (t *table) refuse(why string, keys ...string) {
	for _, key := range keys {
		if t.has(key) {
			t.fail(key, "%s; remove it", why)
		}
	}
}

// require reports a missing key, with an example of its value.
func (t *table) require(key, example string) {
	value, _ := t.get(key)
	if list, isList := value.([]tomlValue); value == nil || isList && len(list) == 0 {
		t.fail(key, "is required, for example: %s = %s", key, example)
	}
}

func (f *file) refuseUnknownKeys() {
	for _, t := range f.tables {
		for _, key := range t.keys() {
			switch {
			case slices.ContainsFunc(t.known, func(known string) bool { return t.spelling(known) == key }):
			case slices.Contains(t.known, canonical(key)):
				t.fail(key, "repeats %s; keep one of them", t.spelling(canonical(key)))
			case canonical(key) == "data_dir":
				t.fail(key, "belongs at the top of the file, before any [section]")
			default:
				t.fail(key, "is not a setting; %s", suggest(key, t.known))
			}
		}
	}
}

// table returns the table under key, which is empty if absent.
func (t *table) table(key string) *table {
	value, present := t.get(key)
	values, ok := value.(map[string]tomlValue)
	path := t.path.with(t.spelling(key))
	if present && !ok {
		t.fail(key, "must be a table, such as [%s] with its keys on the lines below", path)
	}
	return t.file.newTable(path, values)
}

func (t *table) tables(key string) []*table {
	value, present := t.get(key)
	items, ok := value.([]tomlValue)
	var tables []*table
	for i, item := range items {
		values, isTable := item.(map[string]tomlValue)
		if ok = ok && isTable; ok {
			tables = append(tables, t.file.newTable(t.path.with(t.spelling(key)).at(i), values))
		}
	}
	if present && !ok {
		t.fail(key, "must be a list of tables: start each with [[%s]], in double brackets", key)
	}
	return tables
}

// text returns a string without its outer spaces, or "" if the key is absent.
func (t *table) text(key string) string {
	value, present := t.get(key)
	if !present {
		return ""
	}
	return t.asText(key, value)
}

func (t *table) asText(key string, value tomlValue) string {
	text, ok := value.(string)
	text = strings.TrimSpace(text)
	switch {
	case !ok:
		t.fail(key, "must be text in quotes")
	case text == "":
		t.fail(key, "must not be empty; give it a value or remove it")
	case strings.ContainsFunc(text, isControl):
		t.fail(key, `must be one line without control characters; a backslash is written \\`)
		return ""
	}
	return text
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// list returns the items under key; a lone value counts as a list of one.
func (t *table) list(key string) []tomlValue {
	value, present := t.get(key)
	if items, ok := value.([]tomlValue); ok || !present {
		return items
	}
	return []tomlValue{value}
}

// texts returns a list of distinct strings.
func (t *table) texts(key string) []string {
	var texts []string
	for _, item := range t.list(key) {
		if text := t.asText(key, item); text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

// limit is texts for a key that narrows something, where an empty list would be taken for no limit at all.
func (t *table) limit(key string) []string {
	texts := t.texts(key)
	if t.has(key) && len(texts) == 0 {
		t.fail(key, "must not be an empty list; name at least one, or remove it to allow all")
	}
	return texts
}

// literal returns a value as it would be typed, so that 16 and "16" are alike.
func literal(value tomlValue) string { return strings.TrimSpace(fmt.Sprint(value)) }

func (t *table) flag(key string, fallback bool) bool {
	value, present := t.get(key)
	flag, err := strconv.ParseBool(literal(value))
	if err == nil {
		return flag
	}
	if present {
		t.fail(key, "must be true or false")
	}
	return fallback
}

func (t *table) whole(key string, fallback, most int) int {
	value, present := t.get(key)
	n, err := strconv.Atoi(literal(value))
	if err == nil && n >= 1 && n <= most {
		return n
	}
	if present {
		t.fail(key, "must be a whole number from 1 to %d", most)
	}
	return fallback
}

func (t *table) positive(key string) float64 {
	value, present := t.get(key)
	n, err := strconv.ParseFloat(literal(value), 64)
	if err == nil && n > 0 {
		return n
	}
	if present {
		t.fail(key, "must be a number above 0")
	}
	return 0
}

// choose returns the choice that value spells, or reports it under key.
func (t *table) choose[S ~string](key, value string, choices []S) S {
	if i := slices.Index(choices, S(value)); i >= 0 {
		return choices[i]
	}
	for _, choice := range choices {
		if canonical(string(choice)) == canonical(value) {
			return choice
		}
	}
	if value != "" {
		t.fail(key, "has the unknown value %s; %s", quote(value), suggest(value, choices))
	}
	return ""
}
