package config

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"
)

// Starter describes a first configuration: one source, and one route that forwards everything.
type Starter struct {
	Provider, Source, Owner, URL string

	SecretVariable  string // holds the signing secret; without one, a secret is generated into a file
	DataDir         string // empty to use DATABASE_URL
	Live            bool   // stripe
	SignatureHeader string // hmac
	PublicURL       string // twilio
}

var starterTemplate = template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(`
{{- if .DataDir -}}
# A private PostgreSQL. To use your own, remove this line and set DATABASE_URL and REDRIVE_KEY.
data_dir = {{quote .DataDir}}

{{end -}}
[hooks]
listen = ":8080" # public: the provider posts to /hooks/{{.Source}}

[console]
listen = "127.0.0.1:8081" # private: pages, API and metrics

[sources.{{.Source}}]
provider = {{quote .Provider}}
owner = {{quote .Owner}} # who answers for its failures
secrets = [{{quote .Secret}}]
{{- if eq .Provider "stripe"}}
livemode = {{.Live}} # true takes only live events, false only test-mode ones
# api_key = "env:STRIPE_API_KEY" # a restricted read key enables refetch and reconciliation
{{- end}}
{{- with .SignatureHeader}}
signature_header = {{quote .}} # a hex HMAC-SHA256 of the body; see algorithm, encoding and signature_format
{{- end}}
{{- with .PublicURL}}
public_url = {{quote .}} # exactly as Twilio calls it
{{- end}}

[[routes]]
name = "app"
source = {{quote .Source}}
types = ["*"]
ordering = "independent"
url = {{quote .URL}}
side_effects = "external" # after an unknown outcome, ask a person; "idempotent" and "none" retry
retry = ["10s", "1m", "10m", "1h", "6h"]
`))

// SecretFile is where Write keeps the generated secret of the configuration at path.
func (s Starter) SecretFile(path string) string {
	return filepath.Join(filepath.Dir(path), s.Source+".secret")
}

// Write creates the configuration at path, and returns it as it will load. It replaces no file:
// a secret file that is already there is used as it is.
func (s Starter) Write(path string) (*Config, error) {
	s.Provider = canonical(s.Provider)
	secret, reference := generateSecret(s.Provider), "file:"+filepath.Base(s.SecretFile(path))
	if s.SecretVariable != "" {
		reference = "env:" + s.SecretVariable
	}
	c, err := s.validate(path, secret)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	if err := createFile(path, s.render(reference)); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s already exists; edit it, or name another file with --config", path)
	} else if err != nil {
		return nil, err
	}
	if s.SecretVariable == "" {
		if err := createFile(s.SecretFile(path), []byte(secret+"\n")); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, errors.Join(err, os.Remove(path))
		}
	}
	return c, nil
}

// validate words the problems for someone who typed flags and has no file yet.
func (s Starter) validate(path, secret string) (*Config, error) {
	switch {
	case !namePattern.MatchString(s.Source):
		return nil, errors.New("--source needs at most 40 letters, digits, - and _")
	case canonical(s.Source) == Outbox || canonical(s.Source) == Alerts:
		return nil, fmt.Errorf("--source cannot be %s, which is built in", s.Source)
	case s.SecretVariable != "" && (!variableName.MatchString(s.SecretVariable) || unsecret(s.SecretVariable) != s.SecretVariable):
		return nil, errors.New("--secret-env takes the name of an environment variable, not the secret")
	}
	c, err := Parse(path, s.render(secret))
	invalid, ok := errors.AsType[*Error](err)
	if !ok {
		return c, err
	}
	var problems []error
	for _, p := range invalid.Problems {
		flag := p.Key[strings.LastIndexByte(p.Key, '.')+1:]
		problems = append(problems, fmt.Errorf("--%s %s", strings.ReplaceAll(flag, "_", "-"), p.Message))
	}
	return nil, errors.Join(problems...)
}

func (s Starter) render(secret string) []byte {
	var text bytes.Buffer
	_ = starterTemplate.Execute(&text, struct { // a fixed template, into memory
		Starter
		Secret string
	}{s, secret})
	return text.Bytes()
}

// generateSecret returns a random secret in the shape that the provider's own have.
func generateSecret(providerName string) string {
	key := make([]byte, 24)
	_, _ = rand.Read(key)
	switch providerName {
	case "stripe", "standard":
		return "whsec_" + base64.StdEncoding.EncodeToString(key)
	case "paddle":
		return "pdl_ntfset_" + hex.EncodeToString(key)
	}
	return hex.EncodeToString(key[:16])
}

func createFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
