package review

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Sentence is plain words that may mention times. The times stay apart from the
// words because each viewer chooses a zone. In JSON it is one string, with RFC 3339 times.
type Sentence []Phrase

// Phrase is a piece of a sentence: a time if Time is set, otherwise words.
type Phrase struct {
	Text string
	Time time.Time
}

// Format joins the sentence, writing each time with show.
func (s Sentence) Format(show func(time.Time) string) string {
	var out strings.Builder
	for _, phrase := range s {
		if phrase.Time.IsZero() {
			out.WriteString(phrase.Text)
		} else {
			out.WriteString(show(phrase.Time))
		}
	}
	return out.String()
}

// String gives the sentence with its times in RFC 3339, UTC.
func (s Sentence) String() string {
	return s.Format(func(t time.Time) string { return t.UTC().Format(time.RFC3339) })
}

// MarshalText implements encoding.TextMarshaler.
func (s Sentence) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. Times come back as words.
func (s *Sentence) UnmarshalText(text []byte) error {
	*s = say(string(text))
	return nil
}

func say(words ...string) Sentence { return Sentence(nil).say(words...) }

func (s Sentence) say(words ...string) Sentence {
	return append(slices.Clip(s), Phrase{Text: strings.Join(words, "")})
}

func (s Sentence) at(t time.Time) Sentence { return append(slices.Clip(s), Phrase{Time: t}) }

// Number writes a count with its thousands apart: 40,000.
func Number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// counted puts a number before the form of the words that agrees with it.
func counted(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return Number(n) + " " + many
}

// fullStop makes a stored reason or cause, which may be a fragment, end like a sentence.
func fullStop(text string) string {
	if text == "" || strings.ContainsAny(text[len(text)-1:], ".?!") {
		return text
	}
	return text + "."
}

// AsSentence makes sure that text begins and ends as one.
func AsSentence(text string) string { return fullStop(Capitalised(text)) }

// Capitalised puts the first letter in upper case.
func Capitalised(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return strings.ToUpper(text[:size]) + text[size:]
}

// spaced turns a name such as mark_done or checkout.session into words.
var spaced = strings.NewReplacer("_", " ", ".", " ").Replace
