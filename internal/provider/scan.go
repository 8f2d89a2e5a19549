package provider

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// MaxDepth is how deep a document's objects and arrays may nest.
const MaxDepth = 128

var (
	errNotJSON = errors.New("the body is not valid JSON")
	errTooDeep = fmt.Errorf("the body's JSON is nested more than %d levels deep", MaxDepth)
)

// A scanner's methods take a position and return the one after what they read, or one of these.
const (
	malformed = -1
	tooDeep   = -2
)

// scanner validates JSON, bounds its depth and notes the wanted values, all in one pass:
// a pass for each was the largest cost of receiving that is not the kernel's or PostgreSQL's.
type scanner struct {
	doc  string
	raws []string // by slot
}

func checkJSON(doc []byte) error { return (&scanner{doc: shared(doc)}).scan(nil) }

// scan reads the whole document. wanted may be nil.
func (s *scanner) scan(wanted *fieldNode) error {
	switch end := s.value(s.space(0), wanted, 0); {
	case end == tooDeep:
		return errTooDeep
	case end == malformed || s.space(end) < len(s.doc):
		return errNotJSON
	}
	return nil
}

func (s *scanner) value(i int, wanted *fieldNode, depth int) int {
	switch s.at(i) {
	case '"':
		return s.text(i)
	case '{':
		return s.members(i, '}', wanted, depth+1)
	case '[':
		return s.members(i, ']', wanted, depth+1)
	case 't':
		return s.word(i, "true")
	case 'f':
		return s.word(i, "false")
	case 'n':
		return s.word(i, "null")
	}
	return s.number(i)
}

// members reads an object or an array. The first of two equal keys wins, as in gjson.
func (s *scanner) members(i int, closer byte, wanted *fieldNode, depth int) int {
	if depth > MaxDepth {
		return tooDeep
	}
	if i = s.space(i + 1); s.at(i) == closer {
		return i + 1
	}
	for index := 0; ; index++ {
		var child *fieldNode
		if closer == '}' {
			if child, i = s.key(i, wanted); i < 0 {
				return i
			}
		} else if wanted != nil {
			child = wanted.child(strconv.Itoa(index))
		}
		if child != nil && s.raws[child.slot] != "" {
			child = nil
		}
		end := s.value(i, child, depth)
		if end < 0 {
			return end
		}
		if child != nil {
			s.raws[child.slot] = s.doc[i:end]
		}
		switch i = s.space(end); s.at(i) {
		case ',':
			i = s.space(i + 1)
		case closer:
			return i + 1
		default:
			return malformed
		}
	}
}

// key reads up to a member's value, and returns the node that wants it, if any.
func (s *scanner) key(i int, parent *fieldNode) (child *fieldNode, next int) {
	if s.at(i) != '"' {
		return nil, malformed
	}
	end := s.text(i)
	if end < 0 {
		return nil, end
	}
	if parent != nil {
		key := s.doc[i+1 : end-1]
		if strings.IndexByte(key, '\\') >= 0 {
			key = unescape(key)
		}
		child = parent.child(key)
	}
	if end = s.space(end); s.at(end) != ':' {
		return nil, malformed
	}
	return child, s.space(end + 1)
}

// text reads a string. Invalid UTF-8 passes, because an event is not to be lost over it.
func (s *scanner) text(i int) int {
	for i = s.plain(i + 1); s.at(i) != '"'; i = s.plain(i) {
		if _, ok := unicodeEscape(s.doc[i:]); ok {
			i += len(`\u0000`)
		} else if s.at(i) == '\\' && strings.IndexByte(`"\/bfnrt`, s.at(i+1)) >= 0 {
			i += len(`\n`)
		} else {
			return malformed
		}
	}
	return i + 1
}

const eachByte = 0x0101010101010101

// plain finds the next quote, backslash or control character, eight bytes at a time.
func (s *scanner) plain(i int) int {
	for ; i+8 <= len(s.doc); i += 8 {
		w := s.eight(i)
		quotes, backslashes := w^('"'*eachByte), w^('\\'*eachByte)
		// A byte's top bit is set by a subtraction that takes it below zero.
		if found := ((quotes - eachByte) | (backslashes - eachByte) | (w - ' '*eachByte)) &^ w & (0x80 * eachByte); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for s.at(i) >= ' ' && s.at(i) != '"' && s.at(i) != '\\' {
		i++
	}
	return i
}

func (s *scanner) space(i int) int {
	for c := s.at(i); c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t'); c = s.at(i) {
		i++
	}
	return i
}

func (s *scanner) word(i int, word string) int {
	if !strings.HasPrefix(s.doc[i:], word) {
		return malformed
	}
	return i + len(word)
}

func (s *scanner) number(i int) int {
	if s.at(i) == '-' {
		i++
	}
	if s.at(i) == '0' {
		i++
	} else {
		i = s.digits(i)
	}
	if s.at(i) == '.' {
		i = s.digits(i + 1)
	}
	if s.at(i) == 'e' || s.at(i) == 'E' {
		if i++; s.at(i) == '+' || s.at(i) == '-' {
			i++
		}
		i = s.digits(i)
	}
	return i
}

func (s *scanner) digits(from int) int {
	i := from
	for s.at(i) >= '0' && s.at(i) <= '9' {
		i++
	}
	if i == from {
		return malformed
	}
	return i
}

// at is 0 outside the document.
func (s *scanner) at(i int) byte {
	if uint(i) < uint(len(s.doc)) {
		return s.doc[i]
	}
	return 0
}

func (s *scanner) eight(i int) uint64 { return binary.LittleEndian.Uint64([]byte(s.doc[i : i+8])) }
