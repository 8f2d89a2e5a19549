package review

import (
	"strings"
	"unicode/utf8"

	"redrive/internal/fault"
	"redrive/internal/postgres"
)

// The limits of what people type, in characters.
const (
	MaxReason   = 1000
	MaxNote     = 4000
	MaxAssignee = 200
	MaxTicket   = 1000
)

// reason cleans a reason that must be given. Callers report its error only after
// the permission check, whose denial records the cleaned text.
func (s *Service) reason(typed string) (string, error) {
	reason, err := s.typedText("reason", typed, MaxReason)
	if err == nil && reason == "" {
		err = fault.New(fault.Invalid, "Give a reason. It goes into the audit trail.")
	}
	return reason, err
}

// typedText trims, bounds and scrubs what a person typed.
func (s *Service) typedText(name, typed string, limit int) (string, error) {
	text, err := boundedText(name, typed, limit)
	return s.cfg.Scrubber.Text(text), err
}

func boundedText(name, typed string, limit int) (string, error) {
	text := strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\uFEFF", "").Replace(typed))
	if utf8.RuneCountInString(text) > limit {
		return "", fault.New(fault.Invalid, "The %s can be at most %s characters long.", name, Number(int64(limit)))
	}
	return postgres.Text(text), nil
}
