// Package redact decides what people may see of a payload, and of text that might quote one.
// It is pure: no I/O, no clock, and every type is safe for concurrent use.
package redact

import (
	"slices"
	"strings"
)

// Hidden stands in for every value that is withheld.
const Hidden = "[hidden]"

// Policy is an allow-list of full payload paths. A nil Policy allows nothing.
type Policy struct{ root *node }

// node is what a policy says at one position in a document. A nil node hides everything below it.
type node struct {
	safe     bool
	digits   bool // safe only if the value is a whole number
	chosen   bool // named in full by the configuration's show list
	keys     map[string]*node
	indexes  map[string]*node
	anyKey   *node
	anyIndex *node
}

type rule struct {
	segments []string
	chosen   bool
	digits   bool
}

// NewPolicy allows the scalars at the given dotted paths, where * is one key and # any array index.
// A safe path that ends in ":digits" allows only whole numbers.
// Email addresses stay masked even there, except at a path that show names without a *:
// someone chose to display that very field.
func NewPolicy(safePaths []string, show ...string) *Policy {
	var rules []rule
	for _, path := range safePaths {
		path, digits := strings.CutSuffix(path, ":digits")
		rules = append(rules, rule{segments: splitPath(path), digits: digits})
	}
	for _, path := range show {
		segments := splitPath(path)
		rules = append(rules, rule{segments: segments, chosen: !slices.Contains(segments, "*")})
	}
	return &Policy{root: compile(rules)}
}

// compile folds wildcard rules into their named siblings, so that a walk follows one node.
func compile(rules []rule) *node {
	if len(rules) == 0 {
		return nil
	}
	below := func(heads ...string) *node {
		var tails []rule
		for _, r := range rules {
			if len(r.segments) > 0 && slices.Contains(heads, r.segments[0]) {
				tails = append(tails, rule{r.segments[1:], r.chosen, r.digits})
			}
		}
		return compile(tails)
	}
	n := &node{keys: map[string]*node{}, indexes: map[string]*node{}, anyKey: below("*"), anyIndex: below("#")}
	for _, r := range rules {
		if len(r.segments) == 0 {
			n.safe, n.chosen, n.digits = true, n.chosen || r.chosen, r.digits && (n.digits || !n.safe)
		} else if head := r.segments[0]; head != "*" && head != "#" && n.keys[head] == nil {
			n.keys[head] = below(head, "*")
			if allDigits(head) {
				n.indexes[head] = below(head, "#")
			}
		}
	}
	return n
}

func (p *Policy) top() *node {
	if p == nil {
		return nil
	}
	return p.root
}

func (n *node) key(name string) *node {
	if n == nil {
		return nil
	}
	if child := n.keys[name]; child != nil {
		return child
	}
	return n.anyKey
}

func (n *node) index(position string) *node {
	if n == nil {
		return nil
	}
	if child := n.indexes[position]; child != nil {
		return child
	}
	return n.anyIndex
}

func (n *node) allows() bool { return n != nil && n.safe }

func (n *node) allowsText(text string) bool { return n.allows() && (!n.digits || allDigits(text)) }

// find follows a concrete path, in which a number is an array index where the policy knows of an array.
func (p *Policy) find(path string) *node {
	n := p.top()
	for n != nil && path != "" {
		var segment string
		segment, path = cutSegment(path)
		if child := n.index(segment); child != nil && (segment == "#" || allDigits(segment)) {
			n = child
		} else {
			n = n.key(segment)
		}
	}
	return n
}

// Display returns the value found at path as people may see it.
func (p *Policy) Display(path, value string) string { return p.find(path).display(value) }

func (n *node) display(value string) string {
	if !n.allowsText(value) {
		return Hidden
	}
	found := findCredentials(nil, value, safeValue)
	if !n.chosen {
		found = findEmails(found, value)
	}
	return printable(mask(value, found, len(value)))
}

func splitPath(path string) []string {
	var segments []string
	for path != "" {
		var segment string
		segment, path = cutSegment(path)
		segments = append(segments, segment)
	}
	return segments
}

// cutSegment takes the first key off a path. As in gjson, a backslash makes the next character literal.
func cutSegment(path string) (segment, rest string) {
	segment, rest, _ = strings.Cut(path, ".")
	if !strings.Contains(segment, `\`) {
		return segment, rest
	}
	var key []byte
	for i := 0; i < len(path); i++ {
		if path[i] == '.' {
			return string(key), path[i+1:]
		}
		if path[i] == '\\' && i+1 < len(path) {
			i++
		}
		key = append(key, path[i])
	}
	return string(key), ""
}
