package redact

import (
	"regexp"
	"strings"
)

var (
	mailboxBytes = setOf(alnumBytes + "._%+-'").andNonASCII()
	domainBytes  = setOf(alnumBytes + ".-").andNonASCII()
	numberBytes  = setOf(digitBytes + " .-()")

	cardShape = regexp.MustCompile(`^(?:3\d{3}[ -]?\d{6}[ -]?\d{4,5}|[2-6]\d{3}(?:[ -]?\d{4}){3}(?:[ -]?\d{3})?)\b`)
	// A bare run of digits is a phone number only with a plus, a trunk zero or a label: most are ids or Unix times.
	phoneShape = regexp.MustCompile(`^(?:\+\d(?:[ .()-]{0,2}\d){6,14}` +
		`|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}` +
		`|\(?0[1-9]\d{0,3}\)?[ -]?\d{3,4}[ -]?\d{3,5}` +
		`|0[1-9](?:[ .]\d\d){4})\b`)
	labelledPhone = regexp.MustCompile(`^\(?\d(?:[ .()-]{0,2}\d){6,14}\b`)
	phoneLabel    = regexp.MustCompile(`(?i)(?:phone|mobile|\btel|\bfax|msisdn)(?:[ _]?number)?\W{0,6}$`)
)

func findEmails(found []span, text string) []span {
	for at := range occurrences(text, "@") {
		if before := text[max(0, at-256):at]; strings.HasSuffix(before[:authorityBytes.back(before, len(before))], "://") {
			continue // a URL's credentials go, but its host stays
		}
		mailbox := strings.TrimLeft(text[mailboxBytes.back(text, at):at], "'.")
		domain := strings.TrimRight(text[at+1:domainBytes.skip(text, at+1)], ".-")
		dot := strings.LastIndexByte(domain, '.')
		cut := strings.HasPrefix(text[at+1+len(domain):], "...") || strings.HasSuffix(domain, ellipsis)
		// A numeric ending is a package version or a host's address.
		if mailbox != "" && (cut || dot > 0 && !digits[domain[dot+1]]) {
			found = append(found, span{at - len(mailbox), at + 1 + len(domain)})
		}
	}
	return found
}

// findNumbers adds phone and card numbers.
func findNumbers(found []span, text string) []span {
	covered := 0
	for start := range digits.runs(text) {
		if start > 0 && (text[start-1] == '+' || text[start-1] == '(') {
			start--
		}
		if start < covered || continuesWord(text, start) {
			continue
		}
		if length := numberLength(text, start); length > 0 {
			covered = start + length
			found = append(found, span{start, covered})
		}
	}
	return found
}

// continuesWord reports whether position i is inside an id, a time or a decimal.
func continuesWord(text string, i int) bool {
	if i == 0 || text[i] == '+' && !digits[text[i-1]] {
		return false
	}
	before := text[i-1]
	return alnums[before] || before == '_' || i > 1 && strings.IndexByte(".-:", before) >= 0 && digits[text[i-2]]
}

func numberLength(text string, start int) int {
	rest := head(text[start:], 40)
	count := digits.count(rest[:numberBytes.skip(rest, 1)])
	if count < 7 {
		return 0
	}
	if count >= 14 {
		card := cardShape.FindString(rest)
		if passesLuhn(card) {
			return len(card)
		}
		if short := strings.TrimRight(card[:max(0, len(card)-3)], " -"); digits.count(short) == 16 && !allDigits(card) && passesLuhn(short) {
			return len(card) // sixteen digits and the security code
		}
	}
	if phone := phoneShape.FindString(rest); digits.count(phone) >= 10 || strings.HasPrefix(phone, "+") {
		return len(phone)
	}
	if phoneLabel.MatchString(text[max(0, start-20):start]) {
		return len(labelledPhone.FindString(rest))
	}
	return 0
}

func passesLuhn(number string) bool {
	sum, double := 0, false
	for i := len(number) - 1; i >= 0; i-- {
		if !digits[number[i]] {
			continue
		}
		digit := int(number[i] - '0')
		if double {
			digit = digit*2%10 + digit/5
		}
		sum, double = sum+digit, !double
	}
	return number != "" && sum%10 == 0
}

// rowDetails are how databases quote a row's values: what opens them, and what may close them.
var rowDetails = []struct {
	opening  string
	closings []string
}{
	{")=(", []string{") already exists", ") is not present", ") is still referenced", ") conflicts with", ") is duplicated", ").\n"}},
	{"ailing row contains (", []string{").\n", `)."`, "). "}},
	{"Duplicate entry '", []string{"' for key"}},
}

// findRowDetail adds the values in a constraint violation. They may hold brackets and newlines of
// their own, so without a recognised ending everything that follows goes.
func findRowDetail(found []span, text string) []span {
	for _, detail := range rowDetails {
		end := 0
		for at := range occurrences(text, detail.opening) {
			if at < end {
				continue
			}
			start := at + len(detail.opening)
			end = max(start, len(strings.TrimSuffix(text, ").")))
			for _, closing := range detail.closings {
				if i := strings.Index(text[start:end], closing); i >= 0 {
					end = start + i
				}
			}
			found = append(found, span{start, end})
		}
	}
	return found
}
