package redact

import (
	"html"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxEscapeLayers covers an echo that was escaped again on its way, such as JSON inside JSON inside HTML.
const maxEscapeLayers = 5

var entityBytes = setOf(alnumBytes + "#")

// plain is text with its JSON, HTML and URL escapes undone. The standard decoders cannot do this:
// they need well-formed input, and they do not say where each byte came from.
type plain struct {
	text   string
	origin []int32 // each byte's position in the original, then its length; nil if nothing was escaped
}

func (p plain) original(s span) span {
	if p.origin == nil {
		return s
	}
	return span{int(p.origin[s.start]), int(p.origin[s.end])}
}

// unescape undoes every layer of escapes. Positions are tracked only on request, since they take four times the text's memory.
func unescape(text string, track bool) plain {
	p := plain{text: text}
	for range maxEscapeLayers {
		if !strings.ContainsAny(p.text, `\%&`) {
			break
		}
		next := p.unescapeOnce(track)
		if next.text == p.text {
			break
		}
		p = next
	}
	return p
}

func (p plain) unescapeOnce(track bool) plain {
	out := make([]byte, 0, len(p.text))
	var origin []int32
	if track {
		origin = make([]int32, 0, len(p.text)+1)
	}
	for i := 0; i < len(p.text); {
		size := 1
		if c := p.text[i]; c == '\\' || c == '%' || c == '&' {
			out, size = appendUnescaped(out, p.text[i:])
		} else {
			out = append(out, c)
		}
		for track && len(origin) < len(out) {
			origin = append(origin, int32(p.original(span{i, i}).start))
		}
		i += size
	}
	if track {
		origin = append(origin, int32(p.original(span{0, len(p.text)}).end))
	}
	return plain{string(out), origin}
}

// appendUnescaped decodes the escape that text starts with, or copies one byte if it is none.
func appendUnescaped(out []byte, text string) (_ []byte, size int) {
	switch text[0] {
	case '%':
		if b, ok := hexAt(text, 1, 2); ok {
			return append(out, byte(b)), 3
		}
	case '&':
		if end := entityBytes.skip(head(text, 12), 1); end < len(text) && text[end] == ';' {
			return append(out, html.UnescapeString(text[:end+1])...), end + 1
		}
	case '\\':
		return appendUnslashed(out, text)
	}
	return append(out, text[0]), 1
}

func appendUnslashed(out []byte, text string) (_ []byte, size int) {
	if len(text) < 2 {
		return append(out, text[0]), 1
	}
	if i := strings.IndexByte(`"'/\nrtbf`, text[1]); i >= 0 {
		return append(out, "\"'/\\\n\r\t\b\f"[i]), 2
	}
	if b, ok := hexAt(text, 2, 2); ok && text[1] == 'x' {
		return append(out, byte(b)), 4
	}
	r, ok := hexAt(text, 2, 4)
	if !ok || text[1] != 'u' {
		return append(out, text[0]), 1
	}
	if low, ok := hexAt(text, 8, 4); ok && text[6:8] == `\u` && utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, utf16.DecodeRune(r, low)), 12
	}
	return utf8.AppendRune(out, r), 6
}

func hexAt(text string, start, length int) (rune, bool) {
	if len(text) < start+length || !hexDigits.all(text[start:start+length]) {
		return 0, false
	}
	n, err := strconv.ParseInt(text[start:start+length], 16, 32)
	return rune(n), err == nil
}
