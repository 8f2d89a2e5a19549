package redact

import (
	"regexp"
	"slices"
	"strings"
)

var (
	tokenBytes     = setOf(alnumBytes + "_-")
	base64Bytes    = setOf(alnumBytes + "_-+/=")
	jwtBytes       = setOf(alnumBytes + "_-.")
	urlBytes       = setOf(" \t\r\n\"<>`").inverse()
	authorityBytes = setOf(" \t\r\n\"<>`/").inverse()
	valueBytes     = setOf(" \t\r\n\"'<>`&\\})").inverse()
	lineBytes      = setOf("\r\n").inverse()
	assignBytes    = setOf(" \t\"'\\:=>")
	proseBytes     = setOf(lowerBytes + ".,;:-")

	tokenPrefixes = strings.Fields(`sk_live_ sk_test_ rk_live_ rk_test_ whsec_ whsk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_
		glpat- shpat_ shprt_ shpss_ shpca_ shppa_ xoxb- xoxp- xoxa- xoxe- xapp- pdl_ntfset_ pdl_live_ pdl_sdbx_ sk- AKIA AIza`)
	secretNames = strings.Fields(`password passwd passphrase secret token apikey api_key api-key access_key private_key
		authorization signature cookie`)
	// Parameters by which ticket systems and chat tools address a page.
	ticketQuery = regexp.MustCompile(`^(?:(?i:id|(?:ticket|issue|case|sys)(?:_?id)?|number|selectedIssue|focusedCommentId|thread_ts|cid)` +
		`=[\w.-]{1,40}(?:&|#[\w-]*$|$))+$`)
	// URLs whose path is the credential.
	capabilityPaths = []string{"hooks.slack.com/", "discord.com/api/webhooks/"}
	// The forms of providers' ids: cus_NffrFeUfNV2Hib, cs_test_a1B2, a Twilio SID, a UUID.
	idShape = regexp.MustCompile(`^([a-z]{2,12}_)+[A-Za-z0-9]+$|^[A-Z]{2}[0-9a-f]{32}$|^` + uuidPattern + `$`)
)

const uuidPattern = `[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`

// origin is where a text came from, which decides what gets the benefit of the doubt.
type origin int

const (
	handlerOutput origin = iota // nothing does
	typedText                   // a link keeps its path and its ticket parameters
	safeValue                   // it may also look random, as ids and commit hashes do
)

// findCredentials adds URL credentials and queries, and whatever is shaped or labelled like a token.
func findCredentials(found []span, text string, from origin) []span {
	keepLinks := from != handlerOutput
	found = findQueries(findURLCredentials(found, text), text, keepLinks)
	for start := range occurrences(text, "PRIVATE KEY-----") {
		if body := start + len("PRIVATE KEY-----"); strings.Contains(text[max(0, start-24):start], "BEGIN") {
			key, _, _ := strings.Cut(text[body:], "-----")
			found = append(found, span{body, body + len(key)})
		}
	}
	covered, linkEnd := 0, 0
	for start, end := range tokenBytes.runs(text) {
		if start < covered {
			continue
		}
		word := text[start:end]
		if keepLinks && end > linkEnd && strings.HasPrefix(text[end:], "://") {
			linkEnd = urlBytes.skip(text, end)
		}
		var match span
		switch {
		case len(word) < 5:
		case len(word) >= 12 && strings.HasPrefix(word, "eyJ"):
			match = span{start, jwtBytes.skip(text, end)}
		case hasTokenPrefix(word):
			match = span{start, base64Bytes.skip(text, end)}
		case from != safeValue && start >= linkEnd && looksRandom(word):
			match = span{max(covered, base64Bytes.back(text, start)), base64Bytes.skip(text, end)}
			if label := strings.LastIndexByte(text[match.start:start], '='); label >= 0 {
				match.start += label + 1
			}
		default:
			match = labelledValue(text, word, end)
		}
		if match.end > match.start {
			found, covered = append(found, match), match.end
		}
	}
	return found
}

func hasTokenPrefix(word string) bool {
	if len(word) < 10 {
		return false
	}
	if _, tail, ok := strings.Cut(word, "_secret_"); ok && len(tail) >= 8 && uppers.count(tail)+digits.count(tail) > 0 {
		return true
	}
	return slices.ContainsFunc(tokenPrefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
}

// looksRandom tells keys from long identifiers by how often the kind of character changes.
func looksRandom(word string) bool {
	if len(word) < 24 {
		return false
	}
	changes := 0
	for i := 1; i < len(word); i++ {
		if digits[word[i]] != digits[word[i-1]] || uppers[word[i]] && lowers[word[i-1]] {
			changes++
		}
	}
	if hexDigits.all(word) {
		return len(word) >= 32 && !allDigits(word)
	}
	mixed := uppers.count(word) > 0 && lowers.count(word) > 0
	return mixed && (changes*4 >= len(word) || uppers.count(word)*10 >= len(word)*3) && !idShape.MatchString(word)
}

// labelledValue finds the value in "password=…", `"api_key": "…"` or "Bearer …", whose label ends at from.
func labelledValue(text, label string, from int) span {
	start := assignBytes.skip(text, from)
	between := text[from:start]
	scheme := between == " " && isAuthScheme(label)
	if !scheme && (!strings.ContainsAny(between, ":=") || !isSecretName(label)) {
		return span{}
	}
	end := valueBytes.skip(text, start)
	value, quote := text[start:end], between[len(between)-1]
	switch {
	case quote == '"' || quote == '\'':
		quoted, _, _ := strings.Cut(text[start:], string(quote))
		return span{start, start + len(strings.TrimSuffix(quoted, `\`))}
	case value == Hidden || isAuthScheme(value):
		return span{}
	case hasSuffixFold(label, "cookie") && strings.Contains(value, "="):
		return span{start, lineBytes.skip(text, start)}
	case strings.Contains(between, "=") || hasSuffixFold(label, "password") && !commonWords[value]:
		return span{start, end}
	case len(value) < 2 || proseBytes.all(value[1:]) && len(value) < 16:
		return span{} // "invalid token: expired", "Basic authentication failed"
	}
	return span{start, end}
}

func isAuthScheme(word string) bool {
	return strings.EqualFold(word, "bearer") || strings.EqualFold(word, "basic")
}

func isSecretName(word string) bool {
	return slices.ContainsFunc(secretNames, func(name string) bool { return hasSuffixFold(word, name) })
}

func hasSuffixFold(word, suffix string) bool {
	return len(word) >= len(suffix) && strings.EqualFold(word[len(word)-len(suffix):], suffix)
}

func findURLCredentials(found []span, text string) []span {
	for scheme := range occurrences(text, "://") {
		start := scheme + len("://")
		if at := strings.LastIndexByte(text[start:authorityBytes.skip(text, start)], '@'); at > 0 {
			found = append(found, span{start, start + at})
		}
		for _, prefix := range capabilityPaths {
			if path := start + len(prefix); strings.HasPrefix(text[start:], prefix) {
				found = append(found, span{path, urlBytes.skip(text, path)})
			}
		}
	}
	return found
}

// findQueries adds the query of anything with a path, and a fragment that carries parameters.
func findQueries(found []span, text string, keepLinks bool) []span {
	if !strings.ContainsAny(text, "?#") {
		return found
	}
	for start, end := range urlBytes.runs(text) {
		link := strings.TrimRight(text[start:end], `.,;:')\`)
		mark := strings.IndexByte(link, '?')
		if fragment := strings.IndexByte(link, '#'); mark < 0 && strings.Contains(link[fragment+1:], "=") {
			mark = fragment
		}
		if mark < 0 || mark == len(link)-1 || !strings.Contains(link[:mark], "/") {
			continue
		}
		if !keepLinks || !ticketQuery.MatchString(link[mark+1:]) {
			found = append(found, span{start + mark + 1, start + len(link)})
		}
	}
	return found
}
