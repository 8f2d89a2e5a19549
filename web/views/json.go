package views

import (
	"html"
	"strings"

	"github.com/a-h/templ"
	"github.com/tidwall/gjson"

	"redrive/internal/redact"
)

// highlightedJSON indents and colours a document, keeping every digit and the order of its keys.
// It is not a template because those put spaces between elements.
func highlightedJSON(document []byte) templ.Component {
	var p jsonPrinter
	p.value(gjson.ParseBytes(document), "\n")
	return templ.Raw(p.String())
}

type jsonPrinter struct{ strings.Builder }

// token is the only way by which the document's own text gets out.
func (p *jsonPrinter) token(class, text string) {
	p.WriteString(`<span class="json-` + class + `">` + html.EscapeString(text) + `</span>`)
}

func (p *jsonPrinter) value(v gjson.Result, newline string) {
	switch {
	case v.IsObject():
		p.members(v, newline, "{", "}")
	case v.IsArray():
		p.members(v, newline, "[", "]")
	case v.Type != gjson.String:
		p.token("literal", v.Raw)
	case v.Str == redact.Hidden:
		p.token("hidden", "hidden")
	default:
		p.token("string", v.Raw)
	}
}

func (p *jsonPrinter) members(v gjson.Result, newline, opening, closing string) {
	p.WriteString(opening)
	comma := ""
	for key, member := range v.ForEach {
		p.WriteString(comma + newline + "  ")
		if v.IsObject() {
			p.token("key", key.Raw+": ")
		}
		p.value(member, newline+"  ")
		comma = ","
	}
	p.WriteString(choose(comma == "", "", newline) + closing)
}
