package redact

import (
	"encoding/json"
	"strconv"

	"github.com/tidwall/gjson"
)

const maxChanges = 100

// Change is one difference between two documents. Before or After is empty where the path is absent.
type Change struct {
	Path   string `json:"path"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// Diff lists the first 100 differences between two JSON documents. A hidden value that changed
// is listed, with Hidden on both sides.
func (p *Policy) Diff(before, after []byte) []Change {
	if !json.Valid(before) || !json.Valid(after) {
		return nil
	}
	var d differ
	d.compare("", gjson.ParseBytes(before), gjson.ParseBytes(after), p.top(), 0)
	return d.changes
}

type differ struct{ changes []Change }

func (d *differ) compare(path string, before, after gjson.Result, n *node, depth int) {
	switch {
	case len(d.changes) == maxChanges || before.Raw == after.Raw:
	case before.Type == gjson.String && after.Type == gjson.String && before.Str == after.Str:
	case depth < maxViewDepth && before.IsObject() && after.IsObject():
		d.compareObjects(path, before, after, n, depth)
	case depth < maxViewDepth && before.IsArray() && after.IsArray():
		was, now := before.Array(), after.Array()
		for i := range max(len(was), len(now)) {
			position := strconv.Itoa(i)
			d.compare(joinPath(path, position), itemAt(was, i), itemAt(now, i), n.index(position), depth+1)
		}
	default:
		d.changes = append(d.changes, Change{shorten(path, maxViewString), describe(before, n), describe(after, n)})
	}
}

func (d *differ) compareObjects(path string, before, after gjson.Result, n *node, depth int) {
	was, now := before.Map(), after.Map()
	visit := func(key, _ gjson.Result) bool {
		if was[key.Str].Raw != now[key.Str].Raw {
			d.compare(joinPath(path, displayKey(key.Str)), was[key.Str], now[key.Str], n.key(key.Str), depth+1)
		}
		delete(was, key.Str)
		delete(now, key.Str)
		return len(d.changes) < maxChanges
	}
	before.ForEach(visit)
	after.ForEach(visit)
}

func itemAt(items []gjson.Result, i int) gjson.Result {
	if i < len(items) {
		return items[i]
	}
	return gjson.Result{}
}

func joinPath(path, segment string) string {
	if path == "" {
		return segment
	}
	return path + "." + segment
}

func describe(value gjson.Result, n *node) string {
	switch {
	case !value.Exists():
		return ""
	case value.IsObject():
		return "{…}"
	case value.IsArray():
		return "[…]"
	}
	shown := gjson.ParseBytes(appendScalar(nil, value, n))
	if shown.Str != "" {
		return shown.Str
	}
	return shown.Raw
}
