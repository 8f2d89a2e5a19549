package config_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"redrive/internal/config"
	"redrive/internal/provider"
	"redrive/internal/testkit/assert"
)

const (
	secret = "whsec_c2FtcGxlLXNlY3JldC1mb3ItdGVzdHMtMDAw"
	day    = 24 * time.Hour

	billing = `[sources.billing]
provider = "stripe"
owner = "Payments"
secrets = ["` + secret + `"]
`
	routeHead = `[[routes]]
name = "shop"
source = "billing"
types = ["invoice.*"]
ordering = "independent"
`
	minimal = billing + routeHead + "url = \"http://127.0.0.1:3000/hook\"\n"
)

func parse(t testing.TB, text string) *config.Config {
	t.Helper()
	c, err := config.Parse("redrive.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDefaults(t *testing.T) {
	c := parse(t, minimal)
	r, s := c.Route("shop"), c.Sources["billing"]
	assert.Equal(t, "hooks", c.Hooks, config.Hooks{Listen: ":8080", MaxBody: 25 << 20})
	assert.Equal(t, "endpoint", c.Hooks.URL("billing"), "http://localhost:8080/hooks/billing")
	assert.Equal(t, "console", c.Console.URL.String(), "http://127.0.0.1:8081")
	assert.Equal(t, "inherited", []string{r.Owner, r.Secret}, []string{"Payments", secret})
	assert.Equal(t, "side effects", r.SideEffects, config.External)
	assert.Equal(t, "retry", r.Retry, []time.Duration{10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 6 * time.Hour})
	assert.Equal(t, "retention", []time.Duration{s.KeepPayloads, s.KeepEvents}, []time.Duration{30 * day, 100 * day})
	assert.Equal(t, "live, with both built-in sources", s.Settings.Livemode && c.Sources["outbox"].Builtin && c.Sources["alerts"].Builtin, true)
	assert.Equal(t, "no retries", len(parse(t, minimal+"retry = []").Routes[0].Retry), 0)
	for role, permissions := range c.Roles {
		for _, rare := range []config.Permission{config.EventsForce, config.PayloadReveal, config.PayloadErase} {
			assert.Equal(t, role+" has "+string(rare), slices.Contains(permissions, rare), false)
		}
	}
}

func TestInputAsPeopleTypeIt(t *testing.T) {
	c := parse(t, "\ufeff"+strings.ReplaceAll(`
[Hooks]
max-body = "1.5 mb"
[console]
url = " HTTPS://Ops.Example.com/redrive/ "
trusted_proxies = ["10.1.2.3/8", "::1"]
[oidc]
issuer = "https://login.example.com/"
client_id = "redrive"
scopes = "email groups"
[[grants]]
role = "Operator"
emails = [" OnCall@Example.com"]
sources = "Billing"
[sources.billing]
Provider = " Stripe "
owner = "Payments"
secrets = " `+secret+`"
livemode = "FALSE"
keep_events = "2 weeks"
[[routes]]
name = "shop"
source = "billing"
types = "invoice.paid "
ordering = "LATEST"
function = 'Shop."Fulfil"'
side_effects = "None"
retry = ["1d12h", "1.5 H", "250ms"]
concurrency = "4"
`, "\n", "\r\n"))
	r := c.Routes[0]
	assert.Equal(t, "size", c.Hooks.MaxBody, 3<<19)
	assert.Equal(t, "url", []string{c.Console.URL.String(), c.Console.Prefix()}, []string{"https://ops.example.com/redrive", "/redrive"})
	assert.Equal(t, "proxies", c.Console.TrustedProxies[0].String()+" "+c.Console.TrustedProxies[1].String(), "10.0.0.0/8 ::1/128")
	assert.Equal(t, "oidc", *c.OIDC, config.OIDC{
		Issuer: "https://login.example.com/", ClientID: "redrive", GroupsClaim: "groups", Scopes: []string{"openid", "email", "groups"},
	})
	assert.Equal(t, "grant", c.Grants, []config.Grant{{Role: "operator", Emails: []string{"oncall@example.com"}, Sources: []string{"billing"}}})
	assert.Equal(t, "route", []string{r.Types[0], string(r.Ordering), r.Function, string(r.SideEffects), r.Secret},
		[]string{"invoice.paid", "latest", "shop.Fulfil", "none", secret})
	assert.Equal(t, "retry", r.Retry, []time.Duration{36 * time.Hour, 90 * time.Minute, 250 * time.Millisecond})
	assert.Equal(t, "concurrency", r.Concurrency, 4)
	assert.Equal(t, "livemode", r.Source.Settings.Livemode, false)
	assert.Equal(t, "payloads go no later than events", r.Source.KeepPayloads, 14*day)
}

func TestSecretsAreResolvedAndScrubbed(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("CHAT_URL", "https://chat.example.com/hooks/plainwordsasasecret\n")
	t.Setenv("AUTH", "Token opensesame")
	files := map[string]string{
		"signing": "\ufeff" + secret + "\r\n",
		"redrive.toml": `data_dir = "data"` + "\n" + strings.Replace(billing, secret, "file:signing", 1) + routeHead + `
			url = "http://app:basicword@app.internal/hook?code=queryword"
			headers = { authorization = "env:AUTH", Accept = "application/json" }
			[[routes]]
			name = "chat"
			source = "alerts"
			owner = "Platform"
			types = ["*"]
			ordering = "independent"
			url = "env:CHAT_URL"`,
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := config.Load(filepath.Join(dir, "redrive.toml"))
	if err != nil {
		t.Fatal(err)
	}
	shop, chat := c.Route("shop"), c.Route("chat")
	assert.Equal(t, "data_dir", c.DataDir, filepath.Join(dir, "data"))
	assert.Equal(t, "values", []string{shop.Secret, shop.Headers.Get("Authorization"), chat.URL, chat.Secret},
		[]string{secret, "Token opensesame", "https://chat.example.com/hooks/plainwordsasasecret", ""})
	assert.Equal(t, "targets", []string{shop.Target, chat.Target}, []string{"http://app.internal/hook", "https://chat.example.com"})
	assert.Equal(t, "scrubbed", c.Scrubber.Text("opensesame, basicword, code=queryword, plainwordsasasecret, application/json"),
		"[hidden], [hidden], [hidden], [hidden], application/json")
}

func TestEachMistakeIsNamedOnceWithItsFix(t *testing.T) {
	second := strings.Replace(routeHead, `"shop"`, `"other"`, 1) + "function = \"f\"\n"
	edit := func(from, to string) string { return strings.Replace(minimal, from, to, 1) }
	source := func(line string) string { return edit("[[routes]]", line+"\n[[routes]]") }
	for want, text := range map[string]string{
		`:11: routes[1].timout is not a setting; did you mean "timeout"?`: minimal + `timout = "1s"`,
		`:11: hook is not a setting; did you mean "hooks"?`:               minimal + "[hook]",
		`:11: routes[1].data_dir belongs at the top`:                      minimal + `data_dir = "x"`,
		`:11: routes[1].Name repeats name`:                                minimal + `Name = "x"`,
		`:11: routes[1].timeout has "30", which is not a length of time`:  minimal + `timeout = 30`,
		`routes[1].retry has "-1s"`:                                       minimal + `retry = ["-1s"]`,
		`routes[1].retry must be at most 30d`:                             minimal + `retry = ["99999999999999999999d"]`,
		`routes[1].concurrency must be a whole number`:                    minimal + `concurrency = 0`,
		`routes[1].operation_key needs {type}`:                            minimal + `operation_key = "x:{object_id}"`,
		`routes[1].url is for an HTTP handler`:                            minimal + `function = "f"`,
		`routes[1].secret must`:                                           minimal + `secret = "hunter2"`,
		`headers.idempotency-key is set by Redrive`:                       minimal + `headers = { idempotency-key = "hunter2" }`,
		`headers.Stripe-Signature is set by Redrive`:                      minimal + `headers = { Stripe-Signature = "hunter2" }`,
		`headers.A must be one line`:                                      minimal + `headers = { A = "hunter2\r\nB: c" }`,
		`headers.A can only be a reference as a whole`:                    minimal + `headers = { A = "Bearer env:X" }`,
		`which is not a payload path`:                                     minimal + `when = { "lines[0].id" = 1 }`,
		`:14: routes[2].types can never match: the earlier route shop`:    minimal + strings.Replace(second, "invoice.*", "invoice.pay*", 1),
		`:12: routes[2].name is taken`:                                    minimal + strings.NewReplacer("other", "Shop", "invoice", "x").Replace(second),
		`routes[1].function must be a name`:                               billing + routeHead + `function = "f(); drop table x"`,
		`:5: routes[1].url is required`:                                   billing + routeHead,
		`routes[1].url must be a whole http or https URL`:                 edit("http://127.0.0.1:3000", "hunter2@app"),
		`routes[1].name needs a name of at most 40`:                       edit(`"shop"`, `"a/b"`),
		`routes[1].source has the unknown value "biling"; did you mean`:   edit(`source = "billing"`, `source = "biling"`),
		`cannot fetch objects; give it an api_key`:                        edit("independent", "current-state"),
		`routes[1].ordering has the unknown value "fifo"; use one of`:     edit("independent", "fifo"),
		`routes must be a list of tables`:                                 edit("[[routes]]", "[routes]"),
		`routes[1].owner is required`:                                     edit(`source = "billing"`, `source = "alerts"`),
		`routes[1].secret is required`:                                    edit(`source = "billing"`, `source = "outbox"`) + `owner = "Ops"`,
		`:1: sources.billing.owner is required`:                           edit(`owner = "Payments"`, ""),
		`:4: sources.billing.secrets is required`:                         edit(`"`+secret+`"`, ""),
		`:4: sources.billing.secrets `:                                    edit(secret, "hunter2"),
		`needs the environment variable NOT_SET_HERE, which is not set`:   edit(secret, "env:NOT_SET_HERE"),
		`needs the environment variable [hidden]`:                         edit(secret, "env:"+secret),
		`names a file that cannot be read`:                                edit(secret, "file:absent"),
		`:4: this is not valid TOML`:                                      edit(`"`+secret+`"`, secret),
		`:3: this is not valid TOML: the line has a curly quote`:          edit(`"Payments"`, "“Payments”"),
		`:11: this is not valid TOML: key url is already defined; keep`:   minimal + `url = "hunter2"`,
		`:11: this is not valid TOML`:                                     minimal + `secret = 42424242424242424242424242`,
		`livemode applies only to the stripe provider`:                    strings.Replace(source("livemode = true"), "stripe", "standard", 1),
		`:5: sources.billing.api_url`:                                     source("api_url = \"http://api.example.com\"\napi_key = \"rk_live_hunter2hunter2\""),
		`reconcile_every cannot be followed`:                              source(`reconcile_every = "1h"`),
		`accounts must not be an empty list`:                              source(`accounts = []`),
		`keep_payloads is longer than keep_events`:                        source("keep_payloads = \"9d\"\nkeep_events = \"8d\""),
		`which sources.billing.ignore dismisses first`:                    source(`ignore = ["inv*"]`),
		`sources.outbox.provider does not apply to a built-in source`:     "[sources.outbox]\nprovider = \"stripe\"",
		`console.listen needs another port`:                               "[console]\nlisten = \"127.0.0.1:8080\"",
		`hooks.listen must be an address and a port`:                      "[hooks]\nlisten = 8080",
		`hooks.max_body must be a size`:                                   "[hooks]\nmax_body = 25",
		`oidc.issuer must use https`:                                      "[oidc]\nclient_id = \"a\"\nissuer = \"http://login.example.com\"",
		`grants[1].sources must not be an empty list`:                     `grants = [{role = "support", groups = ["a"], sources = []}]`,
		`this grant names nobody`:                                         `grants = [{role = "support"}]`,
		`roles.Operator is already a role`:                                `roles.Operator.permissions = ["events.force"]`,
		`did you mean "events.replay"?`:                                   `roles.lead.permissions = ["event.replay"]`,
	} {
		_, err := config.Parse("redrive.toml", []byte(text))
		found, ok := errors.AsType[*config.Error](err)
		if !ok || len(found.Problems) != 1 || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "redrive.toml:") {
			t.Errorf("want only %q, got %v", want, err)
		} else if strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "4242") || strings.Contains(err.Error(), secret[6:]) {
			t.Errorf("a secret is printed: %v", err)
		}
	}
}

func TestAllProblemsAreReportedInOrder(t *testing.T) {
	_, err := config.Parse("redrive.toml", []byte("colour = 1\n"+minimal+"timeout = true\neffect = 3\n[routes.headers]\nHost = \"a\"\n"))
	found, _ := errors.AsType[*config.Error](err)
	var lines []int
	for _, p := range found.Problems {
		lines = append(lines, p.Line)
	}
	assert.Equal(t, "lines", lines, []int{1, 12, 13, 15})
}

func TestAMissingOrEmptyFileIsRefused(t *testing.T) {
	for _, path := range []string{filepath.Join(t.TempDir(), "absent.toml"), os.DevNull} {
		if _, err := config.Load(path); err == nil || !strings.Contains(err.Error(), "redrive init") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestWhen(t *testing.T) {
	c := parse(t, minimal+`when = { data.status = ["paid", "free"], "n" = 9007199254740993, live = true, rate = 10.5 }`+"\n"+
		strings.Replace(routeHead, `"shop"`, `"rest"`, 1)+`function = "f"`)
	r := c.Routes[0]
	assert.Equal(t, "description", r.Conditions, "data.status = paid or free and live = true and n = 9007199254740993 and rate = 10.5")
	const doc = `{"data":{"status":"fr\u0065e"},"n":9007199254740993,"live":true,"rate":10.50}`
	assert.Equal(t, "all met", r.When([]byte(doc)), true)
	for from, to := range map[string]string{"993": "992", "true": "null", `"status"`: `"other"`, `"fr\u0065e"`: `["free"]`, "10.50": "10.51"} {
		assert.Equal(t, "with "+to, r.When([]byte(strings.Replace(doc, from, to, 1))), false)
	}
	assert.Equal(t, "no conditions", c.Routes[1].When(nil), true)
}

func TestShopifyCartTokenIsHiddenWhereAnOrderIDIsShown(t *testing.T) {
	cfg, err := config.Parse("redrive.toml", []byte("[sources.shop]\nprovider = 'shopify'\nowner = 'Store'\nsecrets = ['example-secret']"))
	if err != nil {
		t.Fatal(err)
	}
	source := cfg.Sources["shop"]
	for topic, c := range map[string]struct {
		id    string
		shown bool
	}{"carts/update": {"plumcartword", false}, "orders/paid": {"8209829", true}} {
		body := []byte(`{"id":"` + c.id + `"}`)
		event, err := source.Sender.Parse(provider.Message{Header: http.Header{"X-Shopify-Topic": {topic}, "X-Shopify-Webhook-Id": {"1"}}, Body: body})
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{event.ObjectID, string(source.Policy.View(body)), cfg.Scrubber.Diagnostic([]byte("no "+c.id), source.Policy, body)} {
			if strings.Contains(text, c.id) != c.shown {
				t.Errorf("%s: %q", topic, text)
			}
		}
	}
}
