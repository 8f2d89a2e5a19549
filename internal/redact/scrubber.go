package redact

import (
	"slices"
	"strings"
)

const (
	maxDiagnostic = 2 << 10
	// Only the start of a handler's output can end up in a diagnostic, so only that is searched:
	// window bytes may be kept, and lookahead more are read so that a value across the edge is still recognised.
	window    = 3 << 10
	lookahead = 512

	minSecret    = 4  // anything shorter would match everywhere
	wordSecret   = 8  // anything shorter must stand alone as a word
	secretPrefix = 12 // this much of a secret is recognised, however the rest was cut
)

// Scrubber removes secrets and personal data from text. A nil Scrubber knows no secrets and applies only the patterns.
type Scrubber struct{ secrets []string }

// NewScrubber returns a Scrubber that also removes the given values.
func NewScrubber(secrets []string) *Scrubber {
	var forms []string
	for _, secret := range secrets {
		forms = append(forms, secret, unescape(secret, false).text, strings.ReplaceAll(secret, " ", "+"))
	}
	slices.Sort(forms)
	return &Scrubber{slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return len(form) < minSecret })}
}

// Text scrubs a reason, note, header or log line. Links keep their paths and ticket numbers.
// The result is valid UTF-8 without control characters, other than newline and tab.
func (s *Scrubber) Text(text string) string {
	decoded := unescape(text, true)
	found := s.find(text, decoded, typedText)
	for _, number := range findNumbers(nil, decoded.text) {
		found = append(found, decoded.original(number))
	}
	return printable(mask(text, found, len(text)))
}

// Diagnostic scrubs what a handler said about the JSON payload doc: as Text does, but without
// regard for links, and also of every value of doc that p hides. The result is at most 2 KiB.
func (s *Scrubber) Diagnostic(output []byte, p *Policy, doc []byte) string {
	text := strings.TrimSpace(string(output[:min(len(output), window+lookahead)]))
	if text == "" {
		return ""
	}
	decoded := unescape(text, true)
	echoes := newEchoes(decoded.text)
	if !echoes.search(doc, p.top()) {
		return "[withheld: too much of this text resembles the payload]"
	}
	found := s.find(text, decoded, handlerOutput)
	for _, echo := range echoes.spans() {
		found = append(found, decoded.original(echo))
	}
	for _, number := range findNumbers(nil, decoded.text) {
		if !echoes.isSafeValue(number) { // a long numeric id can pass for a card
			found = append(found, decoded.original(number))
		}
	}
	limit := len(head(text, window))
	if len(output) > window+lookahead {
		limit = len(head(text, max(0, len(text)-lookahead)))
	}
	scrubbed := printable(mask(text, found, limit))
	if limit < len(text) {
		scrubbed += ellipsis
	}
	return shorten(scrubbed, maxDiagnostic)
}

// find searches text as it stands and with its escapes undone: either can conceal what the other shows.
func (s *Scrubber) find(text string, decoded plain, from origin) []span {
	search := func(text string) []span {
		return findRowDetail(findEmails(findCredentials(s.findSecrets(text), text, from), text), text)
	}
	found := search(text)
	if decoded.origin != nil {
		for _, match := range search(decoded.text) {
			found = append(found, decoded.original(match))
		}
	}
	return found
}

func (s *Scrubber) findSecrets(text string) []span {
	if s == nil {
		return nil
	}
	var found []span
	for _, secret := range s.secrets {
		for start := range occurrences(text, secret[:min(len(secret), secretPrefix)]) {
			end := start + commonPrefix(text[start:], secret)
			if len(secret) >= wordSecret || alnums.back(text, start) == start && alnums.skip(text, end) == end {
				found = append(found, span{start, end})
			}
		}
	}
	return found
}
