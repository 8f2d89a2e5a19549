package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"redrive/internal/review"
)

const barWidth = 20

// progress keeps one line up to date on a terminal. Elsewhere it logs a line now and then.
type progress struct {
	out     io.Writer
	redraws bool
	shownAt time.Time
}

func newProgress(out io.Writer) *progress {
	return &progress{out: out, redraws: isTerminal(out), shownAt: time.Now()}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func (p *progress) advance(done, total int64, note string) {
	filled := int(barWidth * done / max(total, done, 1))
	p.note(fmt.Sprintf("[%s%s] %s of %s  %s", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled),
		review.Number(done), review.Number(total), note))
}

func (p *progress) note(text string) {
	switch since := time.Since(p.shownAt); {
	case p.redraws && since > 100*time.Millisecond:
		fmt.Fprintf(p.out, "\r\x1b[K%.79s", terminalSafe(text))
	case since > 10*time.Second:
		fmt.Fprintln(p.out, terminalSafe(text))
	default:
		return
	}
	p.shownAt = time.Now()
}

func (p *progress) clear() {
	if p.redraws {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
