package provider

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// fieldSet reads a fixed set of dotted paths in one pass. A gjson.Get for each path would start
// again from the top, and ForEach scans a nested object once for each level above it.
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

// read validates doc and finds the set's paths in it.
func (s *fieldSet) read(doc []byte) (fields, error) {
	f, err := s.scan(shared(doc))
	f.doc = doc
	return f, err
}

// find reads the set's paths in part of a valid document. A part that is missing has none of them.
func (s *fieldSet) find(value gjson.Result) fields {
	f, _ := s.scan(value.Raw)
	return f
}

func (s *fieldSet) scan(doc string) (fields, error) {
	found := scanner{doc: doc, raws: make([]string, len(s.slots))}
	return fields{set: s, raws: found.raws}, found.scan(&s.root)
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
