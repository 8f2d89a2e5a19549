// Package report reduces samples to figures, and writes them as Markdown.
package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Percentile is the nearest-rank percentile, or zero without samples.
func Percentile[T cmp.Ordered](samples []T, percent float64) (value T) {
	if len(samples) == 0 {
		return value
	}
	rank := int(math.Ceil(percent * float64(len(samples)) / 100))
	return slices.Sorted(slices.Values(samples))[max(rank, 1)-1]
}

// Milliseconds keeps the fraction.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Number has three significant digits, or all the whole ones. Zero stands for not measured.
func Number(value float64) string {
	switch {
	case value == 0 || math.IsNaN(value) || math.IsInf(value, 0):
		return "–"
	case value < 10:
		return fmt.Sprintf("%.2f", value)
	case value < 100:
		return fmt.Sprintf("%.1f", value)
	}
	return Count(int(math.Round(value)))
}

// Count groups the digits in threes.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Table is one section of the report.
type Table struct {
	Title, Note string
	Columns     []string
	rows        [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.rows = append(t.rows, cells) }

// String is empty while there are no rows.
func (t *Table) String() string {
	if len(t.rows) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n## %s\n\n", t.Title)
	if t.Note != "" {
		fmt.Fprintf(&text, "%s\n\n", t.Note)
	}
	escape := strings.NewReplacer("|", `\|`, "\n", " ")
	for _, row := range slices.Concat([][]string{t.Columns, slices.Repeat([]string{"---"}, len(t.Columns))}, t.rows) {
		for _, cell := range row {
			fmt.Fprintf(&text, "| %s ", escape.Replace(cell))
		}
		text.WriteString("|\n")
	}
	return text.String()
}
