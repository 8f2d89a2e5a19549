package main

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
)

// printer writes text that senders and users have had a hand in, without letting it control the terminal.
type printer struct{ columns *tabwriter.Writer }

var trailingSpace = regexp.MustCompile(` +\n`)

func printTo(out io.Writer, write func(printer)) error {
	var aligned strings.Builder
	p := printer{tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)}
	write(p)
	if err := p.columns.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(out, trailingSpace.ReplaceAllString(aligned.String(), "\n"))
	return err
}

func (p printer) line(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// row aligns its cells with those of the rows next to it.
func (p printer) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = terminalSafe(cellText(cell))
	}
	fmt.Fprintln(p.columns, strings.Join(texts, "\t"))
}

// fact is a label beside the lines of a value. It is left out when the value is empty.
func (p printer) fact(label string, value any) {
	for line := range strings.Lines(cellText(value)) {
		p.row(label, strings.TrimRight(line, "\r\n"))
		label = ""
	}
}

func (p printer) more(cursor *string) {
	if cursor != nil {
		p.line("There are more: add --cursor %s", *cursor)
	}
}

func cellText(cell any) string {
	switch cell := cell.(type) {
	case time.Time:
		return cell.UTC().Format(time.RFC3339)
	case *time.Time:
		if cell == nil {
			return ""
		}
		return cellText(*cell)
	case []string:
		return strings.Join(cell, ", ")
	}
	return fmt.Sprint(cell)
}

// terminalSafe spells out whatever is not visible text, such as escape sequences and direction
// overrides. It uses JSON's notation, so a line of JSON keeps its meaning.
func terminalSafe(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}

func (p printer) json(value any) {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		p.line("%v", err)
	}
	for line := range strings.SplitSeq(string(text), "\n") {
		p.row(line)
	}
}

// jsonFlag is embedded in every command that can answer in JSON.
type jsonFlag struct {
	JSON bool `name:"json" help:"Print JSON."`
}

// print writes value as JSON if that was asked for, and otherwise as words.
func (f jsonFlag) print(term *terminal, value any, words func(printer)) error {
	if f.JSON {
		words = func(p printer) { p.json(value) }
	}
	return printTo(term.Out, words)
}
