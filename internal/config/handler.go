package config

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"redrive/internal/provider"
)

var (
	identifier = regexp.MustCompile(`^(?:[A-Za-z_][\w$]{0,62}|"[A-Za-z_][\w$]{0,62}")$`)

	// reservedHeaders frame the request or carry Redrive's own promises.
	reservedHeaders = strings.Fields(`Connection Content-Encoding Content-Length Content-Type Expect Host Idempotency-Key
		Keep-Alive Te Trailer Transfer-Encoding Upgrade`)
	// publicHeaders hold words that errors use too, and never a secret.
	publicHeaders = []string{"Accept", "Accept-Language", "User-Agent", "X-Forwarded-Proto"}
)

// readHandler reads where a route's events go: a SQL function, or a URL with its secret and headers.
func readHandler(t *table, r *Route) {
	if t.has("function") {
		t.refuse("is for an HTTP handler, but this route calls a function", "url", "headers")
		r.Function = readFunction(t)
		r.Target = r.Function
	} else {
		t.require("url", `"http://app.internal/webhooks", or else function = "schema.name"`)
		readURL(t, r)
		r.Headers = readHeaders(t.table("headers"), r.Source)
		if r.Source.Name == Outbox {
			t.require("secret", `"env:OUTBOX_SECRET", holding "whsec_" and the output of openssl rand -base64 32`)
		}
	}
	r.Secret = t.secret("secret", t.text("secret"))
	if r.Secret != "" && r.Source.Sender != nil {
		if err := r.Source.Sender.CheckSecret(r.Secret); err != nil {
			t.fail("secret", "%v", err)
		}
	}
	if len(r.Source.Secrets) > 0 {
		r.Secret = cmp.Or(r.Secret, r.Source.Secrets[0])
	}
}

// readFunction folds a name to lower case unless it is quoted, as PostgreSQL does.
func readFunction(t *table) string {
	parts := strings.Split(t.text("function"), ".")
	for i, part := range parts {
		if len(parts) > 2 || !identifier.MatchString(part) {
			t.fail("function", `must be a name such as "shop.fulfil", without brackets or arguments`)
		}
		if parts[i] = strings.Trim(part, `"`); parts[i] == part {
			parts[i] = strings.ToLower(part)
		}
	}
	return strings.Join(parts, ".")
}

func readURL(t *table, r *Route) {
	written := t.text("url")
	r.URL = t.resolve("url", written)
	u := t.httpURL("url", r.URL)
	if u == nil {
		return
	}
	t.file.secrets = append(t.file.secrets, credentialsIn(u)...)
	target := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	// The path of a chat service's incoming webhook is its credential.
	if (written != r.URL || r.Source.Name == Alerts) && len(u.Path) > 1 {
		target.Path = ""
		t.file.secrets = append(t.file.secrets, u.Path)
		if last := path.Base(u.Path); len(last) >= 16 {
			t.file.secrets = append(t.file.secrets, last)
		}
	}
	r.Target = unsecret(target.String())
}

// credentialsIn returns each form in which a handler could quote a URL's credentials.
func credentialsIn(u *url.URL) []string {
	// Many services take their key as the user name. Anything shorter is a word such as "api" or "true".
	const shortestKey = 8
	keys := []string{u.User.Username()}
	for _, values := range u.Query() {
		keys = append(keys, values...)
	}
	password, _ := u.User.Password()
	secrets := append(slices.DeleteFunc(keys, func(key string) bool { return len(key) < shortestKey }), password, u.RawQuery)
	if u.User != nil {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	return secrets
}

func readHeaders(t *table, source *Source) http.Header {
	headers, signed := http.Header{}, senderHeaders(source)
	for _, key := range t.keys() {
		name, written := http.CanonicalHeaderKey(strings.TrimSpace(key)), t.text(key)
		value := t.resolve(key, written)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			t.fail(key, "is not a header name; use only letters, digits and -")
		case headers[name] != nil:
			t.fail(key, "is given twice; keep one")
		case slices.Contains(reservedHeaders, name) || strings.HasPrefix(name, "Redrive-") || name != "User-Agent" && signed[name] != nil:
			t.fail(key, "is set by Redrive or the provider and cannot be overridden; remove it")
		case strings.Contains(written, " env:") || strings.Contains(written, " file:"):
			t.fail(key, `can only be a reference as a whole; write "env:NAME" and put the entire value, "Bearer" included, in the variable`)
		}
		headers.Set(name, value)
		if !slices.Contains(publicHeaders, name) {
			_, credential, _ := strings.Cut(value, " ")
			t.file.secrets = append(t.file.secrets, value, credential)
		}
	}
	return headers
}

// senderHeaders learns which headers a source's deliveries carry by signing a sample.
func senderHeaders(s *Source) http.Header {
	if s.Sender == nil {
		return nil
	}
	if s.Builtin {
		return http.Header{"Webhook-Id": {}, "Webhook-Timestamp": {}, "Webhook-Signature": {}}
	}
	sample, err := provider.Sample(s.Provider, s.Settings, "")
	if err == nil {
		sample, _ = s.Sender.Sign(sample, s.Secrets[0], "http://localhost/", time.Now())
	}
	return sample.Header
}
