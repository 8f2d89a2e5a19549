package provider

import (
	"encoding/json"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

func agreesWithTheStandardLibrary(t rapid.TB, doc []byte) {
	_, err := stripeFields.read(doc)
	if !errors.Is(checkJSON(doc), err) {
		t.Fatalf("%q: reading gives %v, and checking %v", doc, err, checkJSON(doc))
	}
	if valid := json.Valid(doc); valid != (err == nil) && !errors.Is(err, errTooDeep) {
		t.Fatalf("%q: got %v, but it is valid: %t", doc, err, valid)
	}
}

func TestDamagedJSONIsRefused(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		doc := jsonText(t, 3)
		for at := range min(len(doc), 200) + 1 {
			damage := rapid.SampledFrom([]string{
				"", `"`, `\`, `\u12`, `\u00e9`, "\x00", "\x1f", "\x7f", "\xa2", "\xdc", "\n", "         ", "0", "-", ".", "e", "+", ",", ":", "{", "]",
			}).Draw(t, "damage")
			agreesWithTheStandardLibrary(t, []byte(doc[:at]+damage))
			agreesWithTheStandardLibrary(t, []byte(doc[:at]+damage+doc[at:]))
			agreesWithTheStandardLibrary(t, []byte(doc[:at]+damage+doc[min(at+1, len(doc)):]))
		}
	})
}

func FuzzScanner(f *testing.F) {
	f.Add([]byte("{\n  \"id\": \"evt_caf\u00e9 \\u00e9\\n long enough\",\n  \"data\": {\"object\": [-0.5E+3, true, false, null, {}]}\n}"))
	f.Fuzz(func(t *testing.T, doc []byte) { agreesWithTheStandardLibrary(t, doc) })
}
