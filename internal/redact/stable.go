package redact

import (
	"fmt"
	"hash/crc32"
	"html"
	"regexp"
	"strings"
)

const (
	maxStable = 200
	// distinguishing is how much of a long error tells it from others. Further on, the same error differs by where it was cut.
	distinguishing = 600
	variable       = "#"
)

var (
	markup     = regexp.MustCompile(`(?is)<(?:style|script)\b.*?(?:</(?:style|script)>|$)|<[!/a-z][^>]*(?:>|$)`)
	uuidPrefix = regexp.MustCompile(`^` + uuidPattern)
	// What introduces a number that names the error rather than the occasion.
	codeLabels    = wordSet(`status statuscode code errorcode sqlstate errno error http returned responded answered`)
	calendarWords = wordSet(`Mon Tue Wed Thu Fri Sat Sun Monday Tuesday Wednesday Thursday Friday Saturday Sunday
		Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec January February March April June July August September October
		November December AM PM UTC GMT`)
	// What may stand between the parts of one time, address, amount or list.
	joiningBytes = setOf(" -:.,/+_")
)

// Stable returns the part of a diagnostic by which failures are grouped: its words, with each id,
// number, time and hidden value replaced by #. It is at most 200 bytes.
func Stable(diagnostic string) string {
	text := strings.ReplaceAll(printable(message(diagnostic)), Hidden, "0")
	stable := generalise(strings.Join(strings.Fields(text), " "))
	if len(stable) <= maxStable {
		return stable
	}
	digest := fmt.Sprintf(" %08x", crc32.ChecksumIEEE([]byte(head(stable, distinguishing))))
	return shorten(stable, maxStable-len(digest)) + digest
}

// message drops what surrounds an error's own words: markup, and the frames of a stack trace.
func message(diagnostic string) string {
	if opening := strings.ToLower(head(diagnostic, 64)); strings.Contains(opening, "<html") || strings.Contains(opening, "<!doctype") {
		return html.UnescapeString(markup.ReplaceAllString(diagnostic, " "))
	}
	var kept strings.Builder
	inTraceback := false
	for line := range strings.Lines(diagnostic) {
		trimmed := strings.TrimLeft(line, " \t")
		indented := len(trimmed) < len(line)
		switch {
		case strings.HasPrefix(line, "goroutine "):
			return kept.String()
		case strings.HasPrefix(line, "Traceback ("):
			inTraceback = true
		case indented && (inTraceback || strings.HasPrefix(trimmed, "at ") || strings.HasPrefix(trimmed, "from ")):
		default:
			kept.WriteString(line)
		}
	}
	if kept.Len() == 0 { // a trace that was cut before its message
		return diagnostic
	}
	return kept.String()
}

func generalise(text string) string {
	var out strings.Builder
	done, previous, afterVariable := 0, "", false
	for start, end := range alnums.runs(text) {
		if start < done {
			continue
		}
		if out.Len() > distinguishing {
			return out.String()
		}
		between, word := text[done:start], text[start:end]
		varies := isVariable(word, previous, between)
		if len(word) == 8 && uuidPrefix.MatchString(text[start:]) {
			end, varies = start+36, true
		}
		switch {
		case !varies:
			out.WriteString(between)
			out.WriteString(word)
		case !afterVariable || !joiningBytes.all(between):
			out.WriteString(between)
			out.WriteString(variable)
		}
		done, previous, afterVariable = end, word, varies
	}
	return out.String() + text[done:]
}

func isVariable(word, previous, between string) bool {
	if digits.count(word) > 0 {
		isCode := len(word) >= 3 && len(word) <= 5 && codeLabels[strings.ToLower(previous)] && !strings.ContainsAny(between, "_-#/")
		return !isCode
	}
	capitals := uppers.count(word[1:])
	switch {
	case between == "_" && lowers.all(previous): // an id that happens to have no digit
		return len(word) >= 8 && capitals > 0
	case len(word) >= 6 && hexDigits.all(word):
		return true
	}
	return calendarWords[word]
}
