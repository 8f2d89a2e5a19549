package redact

import (
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"pgregory.net/rapid"

	"redrive/internal/testkit/property"
)

var (
	scrubber = NewScrubber([]string{"correct horse/battery+staple", "12345", "", "x"})
	policy   = NewPolicy([]string{"id", "data.id", "data.status", "data.order"})
	payload  = []byte(`{"id":"evt_1Nq8","data":{"id":"in_1MtHbELkdIwHu7ix","status":"past_due","order":4242424242424242,
		"name":"Zzforename O'Qqleft-Qqright","city":"S\u00e3o Jo\u00e3o","street":"17 Xxstreetname Xxquay","alley":"Große Straße",
		"kanji":"甲乙丙丁","surname":"Xq","zip":90210,"quantity":422,"exp_year":2031,"method":"send_invoice","previous":"past_due",
		"description":"Payment for the invoice","link":"https://pay.example.com/receipts/ledger","folder":"C:\\notes\\tulip",
		"note":"please leave the parcel behind the green shed and ring Vvneighbour twice before noon"}}`)
)

// Each case marks what must go with «», and everything else must stay.
func expect(marked string) (text, want string) {
	text = strings.NewReplacer("«", "", "»", "").Replace(marked)
	for {
		before, rest, found := strings.Cut(marked, "«")
		if want += before; !found {
			return text, want
		}
		_, marked, _ = strings.Cut(rest, "»")
		want += Hidden
	}
}

var patternCases = []string{
	"key «correct horse/battery+staple» refused", "«correct%20horse%2Fbattery%2Bstaple»", `«correct horse\/battery+staple»`,
	"«correct+horse%2Fbattery%2Bstaple»", "cut: «correct horse/bat»...", "pin «12345», order 9123456",
	"dial postgres://«app:p@ss»@db.internal:5432/shop", "GET https://api.example.com/v1/x?«key=abc&n=1» failed", `"/orders?«email=a»"`,
	"https://app.example.com/cb#«access_token=abc»", "https://hooks.slack.com/«services/T0/B0/abc»", "what? why? and/or?",
	"«sk_live_abcd1234»", "(«whsec_YWJj+ZGVm/Zw==»)", "«ghp_16C7e42F292c6912E7710c8», «xoxb-12-34-abcdefgh»",
	"«pi_3Mtw_secret_YrKJUKribcBjcG8»", "«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln»", "key=«8f742231b10e8888abcd99aa00bb85a5»",
	"«wJalrXUtnFEMI7K7MDENGbPxRfiCY9z/AMPLEKEY»", "Authorization: Bearer «abc.123»", "authorization: Basic «dXNlcjpwdw==»",
	`{"api_key": "«two words»", "n": 1}`, `{\"password\":\"«hunter»\"}`, "password=«hunter» user=app", "Cookie: «a=1; b=2»\nnext",
	"-----BEGIN RSA PRIVATE KEY-----«\nMIIB\nabc\n»-----END RSA PRIVATE KEY-----",
	"invalid token: expired", "Basic authentication failed", "signature: mismatch", "missing client_secret_file",
	"to <«o'buyer+x@mail.example.co.uk»>.", "«a%40example.com»", `«a\u0040example.com»`, "«büyér@exämple.de»", "«buyer42@exa»...", "lodash@4.17.21 @here",
	"call «+44 20 7946 0958» or «(415) 555-0132», «415-555-0132», «020 7946 0958»", "«+14155550132»", "phone: «4155550132»", "«06 12 34 56 78»",
	"card «4242 4242 4242 4242», «4000-0566-5566-5556», «378282246310005»",
	`duplicate key value violates unique constraint "users_email_key" DETAIL: Key (name)=(«Qqa (x)») already exists. (SQLSTATE 23505)`,
	"DETAIL: Failing row contains («1, Qqa,\nnull»).\nCONTEXT: x", "Failing row contains («1, Qq»", "Duplicate entry '«Qqa»' for key 'name'",
	"HTTP 502 at 2027-01-02T16:45:10.123+01:00, 2027-01-02 16:45:10 +0100, 1798908310, 1798908310123, 10.120.200.100:5432, 02-01-2027 16:45",
	"cus_NffrFeUfNV2Hib evt_1NG8Du2eZvKYlo2CUI79vXWy txn_01hsdn96k2hxjzsq5yerecdj9j SM8f742231b10e8888abcd99aa00bb85a5 820982911946154508",
	"3f2b8a1c-9D4E-4f6a-8b7c-0123456789ab AbstractSingletonProxyFactoryBeanException orders_2026_customer_id_created_at_idx",
	"ActiveRecord::RecordNotFound in /app/controllers/Webhooks/StripeEventsController.rb:42 ERR_HTTP2_STREAM_ERROR_CODE_UNKNOWN",
}

func TestPatterns(t *testing.T) {
	for _, marked := range patternCases {
		text, want := expect(marked)
		if got := scrubber.Text(text); got != want {
			t.Errorf("Text\n got %q\nwant %q", got, want)
		}
		if got := scrubber.Diagnostic([]byte(text), nil, nil); got != want {
			t.Errorf("Diagnostic\n got %q\nwant %q", got, want)
		}
	}
}

func TestReasonsKeepTheirLinks(t *testing.T) {
	for _, marked := range []string{
		"see https://example.atlassian.net/browse/OPS-1234?focusedCommentId=99, and #4521",
		"https://help.example.com/ticket.php?id=4521#note_3",
		"fixed in https://git.example.com/shop/commit/9fceb02d0ae598e95dc970b74767f19372d61af8",
		"https://help.example.com/t?«id=4521&token=abc»",
		"https://help.example.com/users/«a@example.com»",
	} {
		if text, want := expect(marked); scrubber.Text(text) != want {
			t.Errorf("got %q\nwant %q", scrubber.Text(text), want)
		}
	}
}

func TestDiagnosticLosesThePayloadsHiddenValues(t *testing.T) {
	for _, marked := range []string{
		"BookingError: no plan for «Zzforename O'Qqleft-Qqright» at «17 Xxstreetname Xxquay»",
		"«ZZFORENAME» unknown; Dear Ms «Qqright»", "«Qqleft», «Zzforename»!", "user_«zzforename»_7", "customer«Zzforename»Missing",
		"«Zzforename O&#39;Qqleft-Qqright»", "«Zzforename+O%27Qqleft-Qqright»", `«S\u00e3o Jo\u00e3o»`, `«S\\u00e3o Jo\\u00e3o»`,
		"«S&atilde;o Jo&#xE3;o»", "«S%C3%A3o%20Jo%C3%A3o»", `b'«S\xc3\xa3o Jo\xc3\xa3o»'`, "«SAO JOAO»", "«Sa\u0303o»", "«GROSSE STRASSE»",
		"顧客«甲乙丙丁»が見つかりません", "«甲乙»様", "Mr «Xq» is not in the list", "zip «90210» is invalid", `«C:\\notes\\tulip»`,
		`value "«Zzfo»..." too long`, "too long: «17 Xxst»", "«Xxstree» is too long",
		"cannot print '«behind the green shed»'", "ask «Vvneighbour»", "expires in «2031»", "«send_invoice» is not allowed", "bad «Payment for the invoice»",
		// What only resembles a hidden value stays.
		"payment failed for invoice in_1MtHbELkdIwHu7ix (evt_1Nq8): past_due, HTTP 422 on 2031-01-02, order 4242424242424242",
		"could not send; ring buffer is behind the ledger; receipts are late",
	} {
		text, want := expect(marked)
		if got := scrubber.Diagnostic([]byte(text), policy, payload); got != want {
			t.Errorf("\n got %q\nwant %q", got, want)
		}
	}
}

func TestNothingLeaksAtTheEdgeOfTheWindow(t *testing.T) {
	for length := window - 80; length < window+lookahead+10; length += 7 {
		text := "token=" + strings.Repeat("9", length) + " someone@example.com, correct horse/battery+staple, Zzforename " + strings.Repeat(".", length%600)
		if got := scrubber.Diagnostic([]byte(text), policy, payload); strings.ContainsAny(got, "9scZ") {
			t.Fatalf("after %d bytes: %q", length, got)
		}
	}
}

func TestDiagnosticGivesUpSafely(t *testing.T) {
	text := strings.Repeat("aaa ", 1000)
	got := scrubber.Diagnostic([]byte("Zzforename "+text), nil, []byte(`["`+text+`","Zzforename"]`))
	if !strings.HasPrefix(got, "[withheld") {
		t.Errorf("got %.80q", got)
	}
}

func asciiJSON(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf && alnums[unit] {
			out.WriteRune(rune(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func TestNoEncodingOfAHiddenValueSurvives(t *testing.T) {
	encodings := []func(string) string{asciiJSON, html.EscapeString, url.QueryEscape, url.PathEscape}
	word := rapid.StringMatching(`[QZÉЖ][qzxjéñж]{3,9}`)
	property.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(word, 1, 12).Draw(t, "words"), rapid.SampledFrom([]string{" ", "' ", ` "`, " & ", "\n", "/", "<", " 😀"}).Draw(t, "joint"))
		doc, _ := json.Marshal(map[string][]string{"field": {value}})
		echo := rapid.SampledFrom([]string{value, strings.ToUpper(value), strings.ToLower(value)}).Draw(t, "case")
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(encodings)-1), 0, 2).Draw(t, "encodings") {
			echo = encodings[i](echo)
		}
		if got := scrubber.Diagnostic([]byte("no plan for "+echo+", try later"), policy, doc); got != "no plan for [hidden], try later" {
			t.Fatalf("%q became %q", echo, got)
		}
	})
}

func FuzzScrubber(f *testing.F) {
	for _, marked := range patternCases {
		text, _ := expect(marked)
		f.Add([]byte(text), payload)
	}
	f.Add([]byte("\x00\xff\\ud83d&#0;%00"+strings.Repeat("é", 3000)), []byte(`[{"a":"\`))
	f.Fuzz(func(t *testing.T, output, doc []byte) {
		diagnostic := scrubber.Diagnostic(output, policy, doc)
		stable, view := Stable(diagnostic), policy.View(doc)
		if len(diagnostic) > maxDiagnostic || len(stable) > maxStable || !json.Valid(view) {
			t.Fatalf("diagnostic %q, stable %q, view %q", diagnostic, stable, view)
		}
		for _, text := range []string{diagnostic, stable, string(view), scrubber.Text(string(output))} {
			if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
				t.Fatalf("not storable: %q", text)
			}
		}
		if got := scrubber.Text(string(output) + "correct horse/battery+staple"); strings.HasSuffix(got, "staple") {
			t.Fatalf("the secret survives in %q", got)
		}
	})
}

func BenchmarkDiagnostic(b *testing.B) {
	sentence := "ActiveRecord::RecordInvalid: no plan for Zzforename <buyer42@example.org> on in_1MtHbELkdIwHu7ix (HTTP 422)\n"
	docOf := func(size int) []byte {
		return []byte("[" + strings.Repeat(string(payload)+",", size/len(payload)) + "0]")
	}
	for _, c := range []struct {
		name        string
		output, doc []byte
	}{
		{"line/3kB", []byte(sentence), docOf(3000)},
		{"64KiB/3kB", []byte(strings.Repeat(sentence, 620)), docOf(3000)},
		{"64KiB/25MB", []byte(strings.Repeat(sentence, 620)), docOf(25 << 20)},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Stable(scrubber.Diagnostic(c.output, policy, c.doc))
			}
		})
	}
}
