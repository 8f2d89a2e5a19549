package redact

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// words is text reduced to what every way of quoting it keeps: its words, in lower case and without
// accents, each between single spaces. In scripts written without spaces, each character is a word.
type words struct {
	text   []byte
	origin []int32 // where each byte came from; a space stands for the end of the word before it
}

// reset reuses w's memory for another text.
func (w *words) reset(text string) {
	w.text, w.origin = append(w.text[:0], ' '), append(w.origin[:0], 0)
	for i, r := range text {
		switch {
		case r < utf8.RuneSelf && alnums[r]:
			w.text, w.origin = append(w.text, byte(r)|0x20), append(w.origin, int32(i))
		case r >= utf8.RuneSelf && unicode.IsMark(r):
		case r < utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsNumber(r):
			w.endWord(i)
		case unspaced(r):
			w.endWord(i)
			w.add(r, i)
			w.endWord(i + utf8.RuneLen(r))
		case r == 'ß':
			w.add('s', i)
			w.add('s', i)
		default:
			if parts := norm.NFD.PropertiesString(text[i:]).Decomposition(); parts != nil {
				r, _ = utf8.DecodeRune(parts)
			}
			w.add(unicode.ToLower(unicode.ToUpper(r)), i)
		}
	}
	w.endWord(len(text))
}

func (w *words) add(r rune, position int) {
	w.text = utf8.AppendRune(w.text, r)
	for len(w.origin) < len(w.text) {
		w.origin = append(w.origin, int32(position))
	}
}

func (w *words) endWord(position int) {
	if w.text[len(w.text)-1] != ' ' {
		w.add(' ', position)
	}
}

func unspaced(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
}

// commonWords are what errors are made of. One of them alone gives nothing away, so it is kept even
// when a hidden value contains it. Words that are also given names (will, may, mark) are left out on purpose.
var commonWords = wordSet(`a about after again all already an and any are as at be because been before but by can cannot could
	did does for from has have if in into is it its more must new no none not of on once one only or our out over should than that the
	their then there this to too try up was we were what when while with without would yet you your
	true false null nil undefined unknown empty default other ok yes
	access account action active address amount api app application argument attempt available bad balance billing body call
	cancel canceled cancelled card change charge check checkout client closed code column com complete completed config
	conflict connect connection constraint content create created currency customer data database date deadline declined
	delete deleted denied description detail disabled duplicate email enabled error event example exceeded exception exist
	exists expected expired fail failed failure fetch field file find forbidden format found function gateway get handler
	header host http https id incorrect index input internal invalid invoice issue item json key later limit line list lock locked
	message method missing name net network number object open order org paid parse payload payment pending permission phone
	plan please post price process processing product property query rate read reason record refund refused rejected relation
	request required reset resource response result retry returned row run save send server service session set shipping
	source state status store string subscription succeeded success support syntax system table tax test text time timed
	timeout token total transaction type unable unauthorized unavailable unexpected unique update updated upstream url user
	valid validation value version violates webhook write wrong www
	fulfillment fulfilment github paddle shopify slack stripe sync twilio`)
