package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"redrive/internal/redact"
)

// Error lists everything that is wrong with a configuration, in the file's order. It quotes no secret.
type Error struct {
	File     string
	Problems []Problem
}

// Problem is one mistake and how to fix it.
type Problem struct {
	Line    int    // 0 if unknown
	Key     string // such as "routes[2].timeout", counting from 1; empty for a syntax error
	Message string // reads on from the key
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		place := e.File
		if p.Line > 0 {
			place += ":" + strconv.Itoa(p.Line)
		}
		lines[i] = place + ": " + strings.TrimSpace(p.Key+" "+p.Message)
	}
	return strings.Join(lines, "\n")
}

// file gathers what reading a configuration turns up.
type file struct {
	name     string
	lines    map[string]int // by keyPath.String()
	tables   []*table
	problems []Problem
	secrets  []string
}

func (f *file) err() error {
	slices.SortStableFunc(f.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return &Error{File: f.name, Problems: f.problems}
}

// report records a key's first problem; any later one would only follow from it.
func (f *file) report(path keyPath, message string) {
	key := path.String()
	if slices.ContainsFunc(f.problems, func(p Problem) bool { return p.Key == key }) {
		return
	}
	line := 0
	for ; line == 0 && len(path) > 0; path = path[:len(path)-1] {
		line = f.lines[path.String()]
	}
	f.problems = append(f.problems, Problem{line, key, message})
}

// syntaxProblem leaves out the decoder's excerpt of the file, and any value that it quotes: either may be a secret.
func syntaxProblem(err error, text []byte) Problem {
	cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), ": strconv.")
	line, fix := 0, `write each setting as key = "value"`
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = syntax.Position()
	}
	switch lines := strings.Split(string(text), "\n"); {
	case strings.Contains(cause, "already"):
		fix = "keep only one"
	case line > 0 && line <= len(lines) && strings.ContainsAny(lines[line-1], "\u00a0\u200b\u3000“”‘’"):
		cause, fix = "the line has a curly quote or an invisible character, as pasted text often does", "retype it"
	}
	return Problem{Line: line, Message: "this is not valid TOML: " + unsecret(cause) + "; " + fix}
}

// unsecret guards against a secret that was pasted in the wrong place.
func unsecret(text string) string { return redact.NewScrubber(nil).Text(text) }

func quote(value string) string { return strconv.Quote(unsecret(value)) }

// keyPath locates a value. An element like "[2]" is a position in an array of tables.
type keyPath []string

func (p keyPath) with(key string) keyPath { return append(slices.Clip(p), key) }

func (p keyPath) at(index int) keyPath { return p.with(fmt.Sprintf("[%d]", index+1)) }

func (p keyPath) String() string {
	return unsecret(strings.ReplaceAll(strings.Join(p, "."), ".[", "["))
}

// keyLines finds the line of each table and key in a valid document, which decoding does not keep.
func keyLines(text []byte) map[string]int {
	lines, lengths := map[string]int{}, map[string]int{}
	var parser unstable.Parser
	parser.Reset(text)
	var current keyPath
	for parser.NextExpression() {
		expression := parser.Expression()
		var path keyPath
		if expression.Kind == unstable.KeyValue {
			path = current
		}
		for keys := expression.Key(); keys.Next(); {
			path = path.with(string(keys.Node().Data))
			if expression.Kind == unstable.ArrayTable && keys.IsLast() {
				lengths[path.String()]++
			}
			if length := lengths[path.String()]; length > 0 {
				path = path.at(length - 1)
			}
			if lines[path.String()] == 0 {
				lines[path.String()] = parser.Shape(keys.Node().Raw).Start.Line
			}
		}
		if expression.Kind != unstable.KeyValue {
			current = path
		}
	}
	return lines
}

// suggest words the fix for a name that is not among the choices.
func suggest[S ~string](name string, choices []S) string {
	best, bestDistance := "", min(3, len(name)/3+1)+1
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if d := editDistance(strings.ToLower(name), names[i]); d < bestDistance {
			best, bestDistance = names[i], d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(names, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
