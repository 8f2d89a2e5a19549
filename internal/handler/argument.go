package handler

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Argument is the one jsonb argument of a SQL handler.
type Argument struct {
	Event        int64  `json:"-"`
	EventID      string `json:"event_id"`
	Source       string `json:"source"`
	Account      string `json:"account"`
	Type         string `json:"type"`
	ObjectID     string `json:"object_id"`
	OperationKey string `json:"operation_key"`
	Trigger      string `json:"trigger"`
	Payload      []byte `json:"-"` // valid JSON, spliced in rather than scanned again
}

func (a Argument) json() []byte {
	head, _ := json.Marshal(a) // strings only
	text := make([]byte, 0, len(head)+len(a.Payload)+16)
	text = append(append(text, head[:len(head)-1]...), `,"payload":`...)
	return forJSONB(append(append(text, a.Payload...), '}'))
}

// forJSONB replaces with U+FFFD, in place, what JSON allows and jsonb does not:
// NUL, half a surrogate pair, and bytes that are not UTF-8.
func forJSONB(text []byte) []byte {
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	for rest := text; ; {
		at := bytes.IndexByte(rest, '\\')
		if at < 0 {
			return text
		}
		rest = rest[at:]
		switch r := escapedRune(rest); {
		case utf16.IsSurrogate(r) && utf16.DecodeRune(r, escapedRune(rest[6:])) != utf8.RuneError:
			rest = rest[12:]
		case r == 0 || utf16.IsSurrogate(r):
			rest = rest[copy(rest, `\ufffd`):]
		default:
			rest = rest[min(2, len(rest)):]
		}
	}
}

// escapedRune reads a leading \uXXXX, and returns -1 if there is none.
func escapedRune(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	code, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(code)
}
