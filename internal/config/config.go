// Package config reads redrive.toml. A Config that loads is valid, complete with its defaults, and read-only.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"redrive/internal/redact"
)

// Config is one installation's configuration.
type Config struct {
	Path    string
	DataDir string // absolute; empty unless Redrive runs its own PostgreSQL
	Hooks   Hooks
	Console Console

	OIDC   *OIDC // nil without single sign-on
	Grants []Grant
	Roles  map[string][]Permission // built-in and custom

	Sources map[string]*Source // including Outbox and Alerts
	Routes  []*Route           // in the file's order

	Scrubber *redact.Scrubber // knows every configured secret
}

// Route returns the route of that name, or nil.
func (c *Config) Route(name string) *Route {
	if i := slices.IndexFunc(c.Routes, func(r *Route) bool { return r.Name == name }); i >= 0 {
		return c.Routes[i]
	}
	return nil
}

// Load reads and validates the file at path.
func Load(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: write one with `redrive init`, or name another with --config", path)
	}
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	if len(bytes.TrimSpace(text)) == 0 { // as a failed deployment leaves it: every provider would get 404
		return nil, fmt.Errorf("%s is empty: restore it, or remove it and run `redrive init`", path)
	}
	return Parse(path, text)
}

// Parse validates text as the file called name, against whose directory relative paths are resolved.
// Its error is an *Error that lists every problem.
func Parse(name string, text []byte) (*Config, error) {
	f := &file{name: name}
	root := f.decode(text)
	if root == nil {
		return nil, f.err()
	}
	c := &Config{Path: name}
	if dir := root.text("data_dir"); dir != "" {
		c.DataDir = f.path(dir)
	}
	c.Hooks = readHooks(root.table("hooks"))
	c.Console = readConsole(root.table("console"), c.Hooks)
	c.Sources = readSources(root.table("sources"))
	c.Routes = readRoutes(root.tables("routes"), c.Sources)
	c.OIDC = readOIDC(root)
	c.Roles = readRoles(root.table("roles"))
	for _, t := range root.tables("grants") {
		c.Grants = append(c.Grants, readGrant(t, c))
	}
	f.refuseUnknownKeys()
	if len(f.problems) > 0 {
		return nil, f.err()
	}
	c.Scrubber = redact.NewScrubber(f.secrets)
	return c, nil
}

// decode returns the file's top-level table, or nil if it is not TOML.
func (f *file) decode(raw []byte) *table {
	text, err := withoutBOM(raw)
	var values map[string]tomlValue
	if err == nil {
		err = toml.Unmarshal(text, &values)
	}
	if err != nil {
		f.problems = append(f.problems, syntaxProblem(err, text))
		return nil
	}
	f.lines = keyLines(text)
	return f.newTable(nil, values)
}

func withoutBOM(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}
