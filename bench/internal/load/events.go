// Package load is the two ends that every contender stands between: a provider and an
// application. Both share the processors with the contender, so both do as little as they can.
package load

import (
	"bytes"
	_ "embed"
	"regexp"
	"strconv"
	"strings"
)

// Where every contender receives, and with what secret.
const (
	HookPath = "/hooks/billing"
	Secret   = "whsec_benchBenchBenchBenchBenchBench01"
)

// Event n was created n seconds after the epoch, so a body tells both its number and its order.
const epoch = 1_700_000_000

//go:embed event.json
var eventText string

var (
	placeholder = regexp.MustCompile(`<(\w+):(\d+)>`)
	kinds       = []struct {
		name, prefix string
		types        []string
	}{
		{"charge", "ch", []string{"succeeded", "updated", "captured"}},
		{"invoice", "in", []string{"created", "finalized", "paid"}},
		{"payment_intent", "pi", []string{"created", "succeeded"}},
	}
)

// Events is an endless, repeatable series of Stripe-like events of 2.5 kB, with unique random ids.
type Events struct {
	objects   uint64
	templates [][]template // by kind, then type
}

type template struct {
	text  []byte
	slots []slot
}

type slot struct {
	field     string
	at, width int
}

// NewEvents spreads the events at random over a number of objects.
func NewEvents(objects int) *Events {
	e := &Events{objects: uint64(objects), templates: make([][]template, len(kinds))}
	for i, kind := range kinds {
		for _, verb := range kind.types {
			text := strings.NewReplacer("$PREFIX", kind.prefix, "$KIND", kind.name, "$TYPE", kind.name+"."+verb).Replace(eventText)
			e.templates[i] = append(e.templates[i], parseTemplate(text))
		}
	}
	return e
}

func parseTemplate(text string) (t template) {
	end := 0
	for _, m := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		width, _ := strconv.Atoi(text[m[4]:m[5]])
		t.text = append(t.text, text[end:m[0]]...)
		t.slots = append(t.slots, slot{field: text[m[2]:m[3]], at: len(t.text), width: width})
		t.text, end = append(t.text, make([]byte, width)...), m[1]
	}
	t.text = append(t.text, text[end:]...)
	return t
}

// Object numbers the object of event n.
func (e *Events) Object(n int) int { return int(mix(^uint64(n)) % e.objects) }

// Append adds the body of event n to dst.
func (e *Events) Append(dst []byte, n int) []byte {
	object := e.Object(n)
	types := e.templates[object%len(e.templates)]
	t := &types[n%len(types)]
	dst = append(dst, t.text...)
	body := dst[len(dst)-len(t.text):]
	for i, s := range t.slots {
		field := body[s.at : s.at+s.width]
		switch s.field {
		case "created":
			strconv.AppendInt(field[:0], epoch+int64(n), 10)
		case "event":
			spell(field, uint64(n))
		case "object":
			spell(field, 1<<40|uint64(object))
		case "customer":
			spell(field, customerSeed(object))
		default:
			spell(field, uint64(i)<<48|uint64(n))
		}
	}
	return dst
}

// Email is the address of the customer of event n.
func (e *Events) Email(n int) string {
	name := make([]byte, 14)
	spell(name, customerSeed(e.Object(n)))
	return string(name) + "@example.com"
}

func customerSeed(object int) uint64 { return 2<<40 | uint64(object/4) }

// Number reads back which event a body is, or -1.
func Number(body []byte) int {
	_, rest, _ := bytes.Cut(body, []byte(`"created": `))
	created, err := strconv.Atoi(string(rest[:min(10, len(rest))]))
	if err != nil {
		return -1
	}
	return created - epoch
}

// spell fills id with random-looking characters. Its first 11 differ for every seed.
func spell(id []byte, seed uint64) {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	var rest uint64
	for i := range id {
		if i%11 == 0 {
			seed = mix(seed)
			rest = seed
		}
		id[i], rest = digits[rest%62], rest/62
	}
}

// mix is SplitMix64's step, which is one-to-one.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
