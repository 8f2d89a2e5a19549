package provider

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

func withoutBOM(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")) }

// shared reads doc without copying it. Whatever outlives the call must go through Text.
func shared(doc []byte) string {
	return unsafe.String(unsafe.SliceData(doc), len(doc)) //nolint:gosec // bodies are never written to
}

func view(doc []byte) gjson.Result { return gjson.Parse(shared(doc)) }

// Text returns a copy of a JSON string's content, or a number's every digit, and "" for any other
// value. Unlike Result.String, it gives distinct text for distinct values, so it can serve as an id.
func Text(value gjson.Result) string { return rawText(value.Raw) }

func rawText(raw string) string {
	switch {
	case raw == "":
		return ""
	case raw[0] == '-' || raw[0] >= '0' && raw[0] <= '9':
		return strings.Clone(raw)
	case raw[0] != '"' || len(raw) < 2:
		return ""
	}
	return unescape(raw[1 : len(raw)-1])
}

// unescape differs from a JSON decoder in one way: a lone surrogate becomes its own three bytes
// (as in WTF-8) and not U+FFFD, which would make different ids equal.
func unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return strings.Clone(s)
	}
	text := make([]byte, 0, len(s))
	for s != "" {
		r, isUnicode := unicodeEscape(s)
		switch {
		case isUnicode && utf16.IsSurrogate(r):
			s = s[6:]
			low, _ := unicodeEscape(s)
			if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
				text, s = utf8.AppendRune(text, pair), s[6:]
			} else {
				text = append(text, 0xed, 0x80|byte(r>>6&0x3f), 0x80|byte(r&0x3f))
			}
		case isUnicode:
			text, s = utf8.AppendRune(text, r), s[6:]
		case s[0] == '\\' && len(s) > 1:
			c := s[1]
			if i := strings.IndexByte("bfnrt", c); i >= 0 {
				c = "\b\f\n\r\t"[i]
			}
			text, s = append(text, c), s[2:]
		default:
			text, s = append(text, s[0]), s[1:]
		}
	}
	return string(text)
}

func unicodeEscape(s string) (rune, bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	code, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(code), err == nil
}

// appendQuoted appends text as a JSON string. Invalid UTF-8 passes through, so that rawText
// gives the same text back.
func appendQuoted(doc []byte, text string) []byte {
	doc = append(doc, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			doc = append(doc, '\\', c)
		case c < ' ':
			doc = fmt.Appendf(doc, `\u%04x`, c)
		default:
			doc = append(doc, c)
		}
	}
	return append(doc, '"')
}

// jsonf fills each %s of a JSON template with a quoted string.
func jsonf(template string, texts ...string) []byte {
	var doc []byte
	for _, text := range texts {
		before, after, _ := strings.Cut(template, "%s")
		doc, template = appendQuoted(append(doc, before...), text), after
	}
	return append(doc, template...)
}
