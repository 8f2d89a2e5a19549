package provider

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// fieldSet reads a fixed set of dotted paths together. It walks each object on the way once,
// where a gjson.Get for each path would start again from the top.
type fieldSet struct {
	root  fieldNode
	slots map[string]int
}

type fieldNode struct {
	key      string
	slot     int
	children []*fieldNode
}

func newFieldSet(pathLists ...[]string) *fieldSet {
	set := &fieldSet{slots: map[string]int{}}
	for _, path := range slices.Concat(pathLists...) {
		node, prefix := &set.root, ""
		for key := range strings.SplitSeq(path, ".") {
			prefix += key
			child := node.child(key)
			if child == nil {
				child = &fieldNode{key: key, slot: len(set.slots)}
				set.slots[prefix] = child.slot
				node.children = append(node.children, child)
			}
			node, prefix = child, prefix+"."
		}
	}
	return set
}

func (n *fieldNode) child(key string) *fieldNode {
	for _, child := range n.children {
		if child.key == key {
			return child
		}
	}
	return nil
}

func (n *fieldNode) collect(parent gjson.Result, raws []string) {
	parent.ForEach(func(key, value gjson.Result) bool {
		name := key.Str
		if key.Type == gjson.Number {
			name = strconv.Itoa(int(key.Num))
		}
		if child := n.child(name); child != nil && raws[child.slot] == "" {
			raws[child.slot] = value.Raw
			if child.children != nil && value.Type == gjson.JSON {
				child.collect(value, raws)
			}
		}
		return true
	})
}

// read validates doc and finds the set's paths in it.
func (s *fieldSet) read(doc []byte) (fields, error) {
	if err := checkJSON(doc); err != nil {
		return fields{}, err
	}
	f := s.find(view(doc))
	f.doc = doc
	return f, nil
}

// find reads the set's paths in part of a document that is known to be valid.
func (s *fieldSet) find(value gjson.Result) fields {
	f := fields{set: s, raws: make([]string, len(s.slots))}
	s.root.collect(value, f.raws)
	return f
}

// fields is one document's values at a fieldSet's paths.
type fields struct {
	set  *fieldSet
	doc  []byte
	raws []string
}

// raw is the JSON at path, or "". It shares the document's memory.
func (f fields) raw(path string) string {
	slot, ok := f.set.slots[path]
	if !ok {
		return ""
	}
	return f.raws[slot]
}

// text is the first non-empty string or number at paths.
func (f fields) text(paths ...string) string {
	for _, path := range paths {
		if text := rawText(f.raw(path)); text != "" {
			return text
		}
	}
	return ""
}

func (f fields) time(paths ...string) time.Time { return parseTime(f.text(paths...)) }

// event completes e with the document and its lookup values, if e has the identities it needs.
func (f fields) event(e Event, lookupPaths []string) (Event, error) {
	if e.ID == "" {
		return Event{}, errors.New("the message has no event id")
	}
	if e.Type == "" {
		return Event{}, errors.New("the message has no event type")
	}
	e.Document = f.doc
	for _, path := range lookupPaths {
		e.addLookup(f.text(path))
	}
	return e, nil
}

func (e *Event) addLookup(value string) {
	if value == "" || slices.Contains(e.Lookups, value) {
		return
	}
	if e.Lookups == nil {
		e.Lookups = make([]string, 0, 2) // usually an id and an address
	}
	e.Lookups = append(e.Lookups, value)
}

var timeLayouts = []string{time.RFC3339, time.RFC1123Z, time.RFC1123, "2006-01-02 15:04:05 -0700", "2006-01-02T15:04:05", time.DateTime}

// parseTime reads Unix seconds (with a fraction or without), milliseconds, microseconds or a
// date, which without a zone is UTC. Anything else, or outside the years 1970 to 9999, is zero.
func parseTime(text string) time.Time {
	var at time.Time
	whole, fraction, _ := strings.Cut(text, ".")
	if strings.Trim(whole, "0123456789") == "" {
		at = unixTime(whole, fraction)
	} else {
		for _, layout := range timeLayouts {
			if parsed, err := time.Parse(layout, text); err == nil {
				at = parsed
				break
			}
		}
	}
	if at = at.UTC(); at.Unix() <= 0 || at.Year() > 9999 {
		return time.Time{}
	}
	return at
}

func unixTime(whole, fraction string) time.Time {
	n, err := strconv.ParseInt(whole, 10, 64)
	switch {
	case err != nil:
		return time.Time{}
	case n >= 1e14:
		return time.UnixMicro(n)
	case n >= 1e11:
		return time.UnixMilli(n)
	case fraction == "":
		return time.Unix(n, 0)
	}
	nanos, _ := strconv.ParseUint((fraction + "000000000")[:9], 10, 30)
	return time.Unix(n, int64(nanos)) //nolint:gosec // parsed as 30 bits
}

// under returns the path of each space-separated leaf below each space-separated parent.
func under(parents, leaves string) []string {
	var paths []string
	for parent := range strings.FieldsSeq(parents) {
		for leaf := range strings.FieldsSeq(leaves) {
			paths = append(paths, parent+"."+leaf)
		}
	}
	return paths
}
