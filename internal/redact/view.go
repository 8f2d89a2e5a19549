package redact

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"
)

// Bounds of a view. Whatever they leave out is replaced by a string that says so.
const (
	maxViewBytes  = 256 << 10 // reached, open containers are closed and nothing more is added
	maxViewDepth  = 64
	maxViewItems  = 250 // of one array
	maxViewString = 512
)

// View returns doc's structure with only its safe values: every other string, number and boolean
// becomes Hidden, and keys pass through the patterns. A doc that is not JSON is hidden whole.
func (p *Policy) View(doc []byte) json.RawMessage {
	if !json.Valid(doc) {
		return appendQuoted(nil, Hidden)
	}
	return appendView(nil, gjson.ParseBytes(doc), p.top(), 0)
}

func appendView(out []byte, value gjson.Result, n *node, depth int) []byte {
	switch {
	case value.Type != gjson.JSON:
		return appendScalar(out, value, n)
	case depth == maxViewDepth:
		return appendQuoted(out, "[nested too deeply to show]")
	case value.IsArray():
		return appendArray(out, value, n, depth)
	default:
		return appendObject(out, value, n, depth)
	}
}

func appendArray(out []byte, array gjson.Result, n *node, depth int) []byte {
	out = append(out, '[')
	shown, omitted := 0, 0
	for _, item := range array.ForEach {
		if shown == maxViewItems || len(out) >= maxViewBytes {
			omitted++
			continue
		}
		out = appendView(separate(out), item, n.index(strconv.Itoa(shown)), depth+1)
		shown++
	}
	if omitted > 0 {
		out = appendOmitted(separate(out), omitted)
	}
	return append(out, ']')
}

func appendObject(out []byte, object gjson.Result, n *node, depth int) []byte {
	out = append(out, '{')
	omitted, masked := 0, 0
	for key, member := range object.ForEach {
		if len(out) >= maxViewBytes {
			omitted++
			continue
		}
		name := displayKey(key.Str)
		if name != key.Str {
			// Readers that decode into a map would otherwise keep only one of several masked keys.
			if masked++; masked > 1 {
				name += fmt.Sprintf(" (%d)", masked)
			}
		}
		out = append(appendQuoted(separate(out), name), ':')
		out = appendView(out, member, n.key(key.Str), depth+1)
	}
	if omitted > 0 {
		out = appendOmitted(append(separate(out), `"…":`...), omitted)
	}
	return append(out, '}')
}

func appendScalar(out []byte, value gjson.Result, n *node) []byte {
	switch {
	case value.Type == gjson.Null:
		return append(out, "null"...)
	case !n.allows():
		return appendQuoted(out, Hidden)
	case value.Type == gjson.String:
		return appendQuoted(out, shorten(n.display(head(value.Str, maxViewString+lookahead)), maxViewString))
	case len(value.Raw) > maxViewString:
		return appendQuoted(out, shorten(value.Raw, maxViewString))
	default:
		return append(out, value.Raw...)
	}
}

func displayKey(key string) string {
	var patternsOnly *Scrubber
	return shorten(patternsOnly.Text(head(key, maxViewString+lookahead)), maxViewString)
}

func separate(out []byte) []byte {
	if last := out[len(out)-1]; last == '[' || last == '{' {
		return out
	}
	return append(out, ',')
}

func appendOmitted(out []byte, count int) []byte {
	return appendQuoted(out, fmt.Sprintf("[%d more not shown]", count))
}

func appendQuoted(out []byte, text string) []byte { return gjson.AppendJSONString(out, text) }
