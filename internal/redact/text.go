package redact

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const ellipsis = "…"

// span is a range of bytes to withhold.
type span struct{ start, end int }

// mask returns text up to limit with the spans replaced. Spans that overlap, or that only a space divides, become one.
func mask(text string, spans []span, limit int) string {
	if len(spans) == 0 {
		return text[:limit]
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for i, s := range spans {
		if s.start >= limit {
			break
		}
		if i == 0 || s.start > done && text[done:s.start] != " " {
			out.WriteString(text[done:s.start])
			out.WriteString(Hidden)
		}
		done = max(done, s.end)
	}
	out.WriteString(text[min(done, limit):limit])
	return out.String()
}

// printable makes text valid UTF-8 without control characters, other than newline and tab.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && unicode.IsControl(r):
			return utf8.RuneError
		}
		return r
	}, text)
}

// head returns at most limit bytes of text, without splitting a character.
func head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(text[limit]); back++ {
		limit--
	}
	return text[:limit]
}

// shorten is head with an ellipsis, within the limit, to mark the cut.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return head(text, limit-len(ellipsis)) + ellipsis
}

// byteSet is a class of bytes. The scanners use these because regexp is too slow to run over every byte.
type byteSet [256]bool

func setOf(members string) *byteSet {
	var set byteSet
	for i := range len(members) {
		set[members[i]] = true
	}
	return &set
}

func (s *byteSet) andNonASCII() *byteSet {
	for b := utf8.RuneSelf; b < len(s); b++ {
		s[b] = true
	}
	return s
}

func (s *byteSet) inverse() *byteSet {
	for b := range s {
		s[b] = !s[b]
	}
	return s
}

// skip returns the first position from i on whose byte is not in the set.
func (s *byteSet) skip(text string, i int) int {
	for i < len(text) && s[text[i]] {
		i++
	}
	return i
}

// back returns where the run of members that ends before i starts.
func (s *byteSet) back(text string, i int) int {
	for i > 0 && s[text[i-1]] {
		i--
	}
	return i
}

func (s *byteSet) all(text string) bool { return text != "" && s.skip(text, 0) == len(text) }

func (s *byteSet) count(text string) int {
	n := 0
	for i := range len(text) {
		if s[text[i]] {
			n++
		}
	}
	return n
}

// runs yields the start and end of each run of members.
func (s *byteSet) runs(text string) func(yield func(start, end int) bool) {
	return func(yield func(start, end int) bool) {
		for i := 0; i < len(text); i++ {
			if start := i; s[text[i]] {
				if i = s.skip(text, i); !yield(start, i) {
					return
				}
			}
		}
	}
}

const (
	lowerBytes = "abcdefghijklmnopqrstuvwxyz"
	upperBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digitBytes = "0123456789"
	alnumBytes = lowerBytes + upperBytes + digitBytes
)

var (
	digits    = setOf(digitBytes)
	lowers    = setOf(lowerBytes)
	uppers    = setOf(upperBytes)
	alnums    = setOf(alnumBytes)
	hexDigits = setOf(digitBytes + "abcdefABCDEF")
)

func allDigits(text string) bool { return digits.all(text) }

// occurrences yields each position of needle in text.
func occurrences(text, needle string) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for from := 0; ; {
			i := strings.Index(text[from:], needle)
			if i < 0 || !yield(from+i) {
				return
			}
			from += i + len(needle)
		}
	}
}

func commonPrefix[A, B string | []byte](a A, b B) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func wordSet(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}
