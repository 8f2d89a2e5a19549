package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"redrive/internal/provider"
	"redrive/internal/redact"
)

// The built-in sources, which every configuration has.
const (
	Outbox = "outbox"
	Alerts = "alerts"
)

// builtinOwner answers for a built-in source's events that no route takes.
const builtinOwner = "Redrive administrators"

// Source is one endpoint that a provider calls, or a built-in source.
type Source struct {
	Name     string
	Provider string // for a built-in source, its name
	Owner    string
	Builtin  bool
	Sender   provider.Sender
	Settings provider.Settings
	Secrets  []string
	Accounts []string // nil means any
	Ignore   []string // type patterns
	Show     []string // payload paths that are safe to display, beyond the sender's own
	Lookup   []string // payload paths, beyond the sender's own
	Policy   *redact.Policy
	Routes   []*Route // in the file's order

	KeepPayloads   time.Duration
	KeepEvents     time.Duration
	ReconcileEvery time.Duration // by default the provider's own interval; 0 if its events cannot be listed
}

// Ignores reports whether events of this type are dismissed on arrival.
func (s *Source) Ignores(eventType string) bool { return matchAny(s.Ignore, eventType) }

func matchAny(patterns []string, eventType string) bool {
	for _, pattern := range patterns {
		if provider.MatchType(pattern, eventType) {
			return true
		}
	}
	return false
}

func readSources(t *table) map[string]*Source {
	sources := map[string]*Source{}
	for _, name := range []string{Outbox, Alerts} {
		sources[name] = readBuiltinSource(t.table(name), name)
	}
	for _, name := range t.keys() {
		if name == t.spelling(Outbox) || name == t.spelling(Alerts) {
			continue
		}
		if _, isTable := t.values[name].(map[string]tomlValue); !isTable {
			t.fail(name, "is not a source; each has a section of its own, such as [sources.billing]")
			continue
		}
		t.checkName(name, name)
		sources[name] = readSource(t.table(name), name)
	}
	return sources
}

func readBuiltinSource(t *table, name string) *Source {
	t.refuse("does not apply to a built-in source (for a provider's webhooks, choose another source name)", "provider", "secrets")
	s := &Source{Name: name, Provider: name, Builtin: true, Owner: cmp.Or(t.text("owner"), builtinOwner), Sender: provider.Builtin(name)}
	readHandling(t, s)
	return s
}

func readSource(t *table, name string) *Source {
	t.require("provider", `"stripe"`)
	t.require("owner", `"Payments on-call"`)
	t.require("secrets", `["env:WEBHOOK_SECRET"]`)
	s := &Source{Name: name, Provider: t.choose("provider", t.text("provider"), provider.Names()), Owner: t.text("owner")}
	s.Settings = readSettings(t, s.Provider)
	s.Secrets = s.Settings.Secrets
	s.Accounts = t.limit("accounts")
	// A reference that could not be resolved is reported already, and would only cause false problems here.
	resolved := len(s.Secrets) > 0 && !slices.Contains(s.Secrets, "") && t.has("api_key") == (s.Settings.APIKey != "")
	if s.Provider != "" && resolved {
		sender, err := provider.New(s.Provider, s.Settings)
		if setting, ok := errors.AsType[*provider.SettingError](err); ok {
			t.fail(setting.Key, "%s", setting.Problem)
		} else if err != nil {
			t.fail("provider", "cannot be set up: %v", err)
		} else {
			s.Sender = sender
		}
	}
	readHandling(t, s)
	s.ReconcileEvery = t.duration("reconcile_every", 0, 2*day)
	if lister, err := provider.ListerOf(s.Sender); err == nil {
		s.ReconcileEvery = cmp.Or(s.ReconcileEvery, lister.Interval())
	} else if s.ReconcileEvery > 0 && s.Sender != nil {
		t.fail("reconcile_every", "cannot be followed: %v", err)
	}
	return s
}

func readSettings(t *table, providerName string) provider.Settings {
	if providerName != "" && providerName != "stripe" {
		t.refuse("applies only to the stripe provider", "livemode")
	}
	var secrets []string
	for _, text := range t.texts("secrets") {
		secrets = append(secrets, t.secret("secrets", text))
	}
	return provider.Settings{
		Secrets:   secrets,
		Tolerance: t.duration("tolerance", 0, day),

		APIKey:  t.secret("api_key", t.text("api_key")),
		APIURL:  t.text("api_url"),
		APIRate: t.positive("api_rate"),

		Livemode:   t.flag("livemode", true),
		ThinEvents: t.flag("thin_events", false),
		Hook:       t.text("hook"),
		PublicURL:  t.text("public_url"),

		IDField:         t.text("id_field"),
		TypeField:       t.text("type_field"),
		AccountField:    t.text("account_field"),
		ObjectKindField: t.text("object_kind_field"),
		ObjectIDField:   t.text("object_id_field"),
		TimeField:       t.text("time_field"),
		ObjectField:     t.text("object_field"),
		FetchPath:       t.text("fetch_path"),
		APIKeyHeader:    t.text("api_key_header"),
		KeepHeaders:     t.texts("keep_headers"),

		SignatureHeader: t.text("signature_header"),
		SignatureFormat: t.text("signature_format"),
		SignedContent:   t.text("signed_content"),
		TimestampHeader: t.text("timestamp_header"),
		Algorithm:       strings.ToLower(t.text("algorithm")),
		Encoding:        strings.ToLower(t.text("encoding")),
	}
}

// readHandling reads what all sources have: what to ignore, show, index and keep.
func readHandling(t *table, s *Source) {
	s.Ignore = readTypes(t, "ignore")
	s.Lookup = readPaths(t, "lookup", "#")
	if s.Show = readPaths(t, "show", "#", "*"); s.Sender != nil {
		s.Policy = redact.NewPolicy(s.Sender.SafePaths(), s.Show...)
	}
	payloads := t.duration("keep_payloads", 0, 100*year)
	s.KeepEvents = t.duration("keep_events", max(100*day, payloads), 100*year)
	if s.KeepPayloads = cmp.Or(payloads, min(30*day, s.KeepEvents)); s.KeepPayloads > s.KeepEvents {
		t.fail("keep_payloads", "is longer than keep_events, but a payload goes with its event; shorten it or raise that")
	}
}

func readTypes(t *table, key string) []string {
	patterns := t.texts(key)
	for _, pattern := range patterns {
		if strings.Contains(pattern, ",") {
			t.fail(key, `has %s; put each type in its own quotes: ["a.created", "b.*"]`, quote(pattern))
		}
	}
	return patterns
}

func readPaths(t *table, key string, wildcards ...string) []string {
	paths := t.texts(key)
	for _, path := range paths {
		if err := checkPath(path, wildcards...); err != nil {
			t.fail(key, "has %v", err)
		}
	}
	return paths
}
