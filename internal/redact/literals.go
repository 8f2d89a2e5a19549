package redact

import (
	"bytes"
	"iter"
	"strconv"
)

// maxLiteral bounds the memory that one value takes; a longer one is yielded in overlapping pieces.
const maxLiteral = 64 << 10

var numeralBytes = setOf(digitBytes + "+-.eE")

// container is an open object or array that the policy has something to say about.
type container struct {
	node  *node
	array bool
	index int
}

// literals yields every key, string and number of a JSON document, still escaped, and whether a view shows it.
// It takes one pass and no recursion, whatever the nesting. Anything but an object or array is one hidden value.
func literals(doc []byte, root *node) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		if trimmed := bytes.TrimSpace(doc); len(trimmed) == 0 || trimmed[0] != '{' && trimmed[0] != '[' {
			yieldPieces(doc, false, yield)
			return
		}
		at := position{current: root}
		for i := 0; i < len(doc); i++ {
			start := i
			switch c := doc[i]; {
			case c == '"':
				i = closingQuote(doc, i+1)
				literal := doc[start+1 : i]
				isKey := at.wantsKey
				if isKey {
					at.enterKey(literal)
				}
				if !yieldPieces(literal, isKey || at.current.allowsText(string(literal)), yield) {
					return
				}
			case digits[c]:
				for i+1 < len(doc) && numeralBytes[doc[i+1]] {
					i++
				}
				if !yieldPieces(doc[start:i+1], at.current.allows(), yield) {
					return
				}
			default:
				at.punctuation(c)
			}
		}
	}
}

// position follows a policy through a document's punctuation.
type position struct {
	open     []container
	current  *node // for the next value
	wantsKey bool
	tooDeep  int // containers open beyond what a view shows, where keys count as hidden too
}

func (p *position) enterKey(key []byte) {
	p.current, p.wantsKey = p.open[len(p.open)-1].node.key(string(key)), false
}

func (p *position) punctuation(c byte) {
	switch c {
	case '{', '[':
		if len(p.open) == maxViewDepth {
			p.tooDeep++
			p.current, p.wantsKey = nil, false
			return
		}
		p.open = append(p.open, container{node: p.current, array: c == '['})
		p.nextMember()
	case '}', ']':
		p.current, p.wantsKey = nil, false
		if p.tooDeep > 0 {
			p.tooDeep--
		} else if len(p.open) > 0 {
			p.open = p.open[:len(p.open)-1]
		}
	case ',':
		if p.tooDeep == 0 && len(p.open) > 0 {
			p.nextMember()
		}
	}
}

func (p *position) nextMember() {
	top := &p.open[len(p.open)-1]
	p.current, p.wantsKey = nil, !top.array
	if top.array && top.node != nil {
		p.current = top.node.index(strconv.Itoa(top.index))
		top.index++
	}
}

func closingQuote(doc []byte, i int) int {
	for ; i < len(doc) && doc[i] != '"'; i++ {
		if doc[i] == '\\' {
			i++
		}
	}
	return min(i, len(doc))
}

func yieldPieces(literal []byte, visible bool, yield func(string, bool) bool) bool {
	for ; len(literal) > maxLiteral; literal = literal[maxLiteral-lookahead:] {
		if !yield(string(literal[:maxLiteral]), false) {
			return false
		}
	}
	return yield(string(literal), visible)
}
