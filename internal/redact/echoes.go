package redact

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	gram        = 3 // bytes by which the text is indexed
	indexBits   = 12
	proseWords  = 8  // a value with more words is prose, not a name or an address
	phraseWords = 3  // this many words in a row are a quotation, whatever they are
	minFragment = 6  // bytes of a word that count as an echo when cut short or run into another word
	rareWord    = 14 // a word this long is taken for a name or a code even in prose
	// maxComparisons bounds the search, at about a second, when text and payload both repeat themselves.
	maxComparisons = 200_000_000
)

// echoes finds the places where a short text quotes a payload. It indexes the text and streams the
// payload past it, so the cost grows with the payload's size only.
type echoes struct {
	source      string
	text, value words
	first       [1 << indexBits]int32 // chains of positions in text.text whose gram hashes alike; 0 ends a chain
	next        []int32
	hiddenUntil []int32 // for each position, the end of the longest echo that starts there
	shown       []bool  // positions that spell a key or a safe value, which every viewer can read anyway
	comparisons int
}

func newEchoes(text string) *echoes {
	e := &echoes{source: text}
	e.text = words{make([]byte, 0, len(text)+2), make([]int32, 0, len(text)+2)}
	e.text.reset(text)
	size := len(e.text.text)
	e.next, e.hiddenUntil, e.shown = make([]int32, size), make([]int32, size), make([]bool, size)
	for i := size - gram; i > 0; i-- {
		if e.text.text[i] != ' ' {
			slot := slotOf(e.text.text[i:])
			e.next[i], e.first[slot] = e.first[slot], int32(i)
		}
	}
	return e
}

func slotOf(b []byte) uint32 {
	return (uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16) * 2654435761 >> (32 - indexBits)
}

// search compares the text with all of doc. It reports false if it had to give up.
func (e *echoes) search(doc []byte, root *node) bool {
	for value, visible := range literals(doc, root) {
		value = unescape(value, false).text
		e.value.reset(value)
		if visible && !strings.Contains(value, "@") {
			e.markShown()
		} else {
			e.markHidden(value)
		}
		if e.comparisons > maxComparisons {
			return false
		}
	}
	return true
}

func (e *echoes) markShown() {
	value := e.value.text
	if len(value) <= gram {
		return
	}
	for i := int(e.first[slotOf(value[1:])]); i != 0; i = int(e.next[i]) {
		e.comparisons++
		if bytes.HasPrefix(e.text.text[i-1:], value) {
			e.comparisons += len(value)
			for j := range len(value) - 2 {
				e.shown[i+j] = true
			}
		}
	}
}

func (e *echoes) markHidden(source string) {
	value := e.value.text
	// The plain words of prose, URLs and enumerations say little alone, and are the words that errors use too.
	onlyRare := bytes.Count(value, []byte{' '}) > proseWords+1 || strings.Contains(source, "://") || enumBytes.all(source) && strings.Contains(source, "_")
	for start := 1; start+gram <= len(value) && e.comparisons <= maxComparisons; {
		word := value[start : start+bytes.IndexByte(value[start:], ' ')]
		if i := e.first[slotOf(value[start:])]; i != 0 {
			telling := isTelling(word, source[e.value.origin[start]], onlyRare)
			for ; i != 0; i = e.next[i] {
				length := e.echoLength(int(i), start, len(word), telling)
				e.hiddenUntil[i] = max(e.hiddenUntil[i], i+int32(length))
			}
		}
		start += len(word) + 1
	}
}

var enumBytes = setOf(lowerBytes + "_")

// isTelling reports whether one word of a hidden value gives something away by itself.
func isTelling(word []byte, initial byte, onlyRare bool) bool {
	text := string(word)
	switch {
	case allDigits(text): // but not a status code, a count or a year
		return len(text) > 4 || len(text) == 4 && text[:2] != "19" && text[:2] != "20"
	case utf8.RuneCount(word) < 2 || commonWords[text] || len(text) > 5 && commonWords[strings.TrimSuffix(text, "s")]:
		return false
	case digits.count(text) > 0:
		return len(text) >= 4 || !onlyRare && len(text) == 3 && digits.count(text) == 1
	case onlyRare || len(text) == 2:
		return !lowers[initial] || len(text) >= rareWord
	}
	return true
}

// echoLength returns how much of the text at i quotes the hidden value from its word at start, or 0.
func (e *echoes) echoLength(i, start, wordLength int, telling bool) int {
	text, value := e.text.text, e.value.text
	length := commonPrefix(text[i:], value[start:])
	e.comparisons += 1 + length
	if length < gram {
		return 0
	}
	match := text[i : i+length]
	whole := bytes.LastIndexByte(match, ' ') // the length of its whole words
	startsWord := text[i-1] == ' '
	cutShort := whole < length-1 && text[i+length] == ' '
	if count := bytes.Count(match, []byte{' '}); count > 0 {
		entire := start == 1 && start+length == len(value)
		ideographs := match[0] >= 0xE0 && (count > 1 || entire)
		quoted := count >= phraseWords || entire && (count > 1 || e.isLoneYear(i)) || cutShort && e.cutAt(i+length)
		if ideographs || startsWord && (telling || quoted) {
			if cutShort {
				return length
			}
			return whole
		}
	}
	switch {
	case !telling:
	case length >= wordLength && wordLength >= minFragment:
		return max(whole, wordLength)
	case startsWord && cutShort && (e.cutAt(i+length) || length >= minFragment && !commonWords[string(match)]):
		return length
	}
	return 0
}

// isLoneYear reports whether the word at i is four digits outside any date, and so may be a postcode or a card's ending.
func (e *echoes) isLoneYear(i int) bool {
	text := e.text.text
	number := func(at int) bool { return at >= 0 && at < len(text) && digits[text[at]] }
	return number(i) && number(i+3) && !number(i-2) && !number(i+5)
}

// cutAt reports whether the word that ends at i was cut off: by an ellipsis, or by the end of the text.
func (e *echoes) cutAt(i int) bool {
	rest := strings.TrimLeft(e.source[e.text.origin[i]:], " ")
	return i == len(e.text.text)-1 || strings.HasPrefix(rest, "...") || strings.HasPrefix(rest, ellipsis)
}

// spans returns the echoes as ranges of the source.
func (e *echoes) spans() []span {
	var found []span
	for start, end := range e.hiddenUntil {
		if int(end) > start && !e.allShown(start, int(end)) {
			found = append(found, span{int(e.text.origin[start]), int(e.text.origin[end])})
		}
	}
	return found
}

func (e *echoes) allShown(start, end int) bool {
	for i := start; i < end; i++ {
		if !e.shown[i] && e.text.text[i] != ' ' {
			return false
		}
	}
	return true
}

// isSafeValue reports whether a range of the source spells only what the payload view shows.
func (e *echoes) isSafeValue(s span) bool {
	start, _ := slices.BinarySearch(e.text.origin, int32(s.start))
	end, _ := slices.BinarySearch(e.text.origin, int32(s.end))
	return e.allShown(start, end)
}
