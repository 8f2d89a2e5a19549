package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Permission names one thing that a role allows.
type Permission string

// The permissions. The last three belong to no built-in role.
const (
	EventsView     Permission = "events.view"
	EventsLookup   Permission = "events.lookup"
	EventsNote     Permission = "events.note"
	EventsDiagnose Permission = "events.diagnose"
	EventsTriage   Permission = "events.triage"
	EventsReplay   Permission = "events.replay"
	EventsRefetch  Permission = "events.refetch"
	AuditView      Permission = "audit.view"
	EventsForce    Permission = "events.force"
	PayloadReveal  Permission = "payload.reveal"
	PayloadErase   Permission = "payload.erase"
)

// Permissions lists every permission.
func Permissions() []Permission {
	return []Permission{
		EventsView, EventsLookup, EventsNote, EventsDiagnose, EventsTriage, EventsReplay, EventsRefetch,
		AuditView, EventsForce, PayloadReveal, PayloadErase,
	}
}

// OIDC is the identity provider that people sign in with.
type OIDC struct {
	Issuer       string // exactly as written: discovery compares it, final slash included
	ClientID     string
	ClientSecret string // empty for a public client
	GroupsClaim  string
	Scopes       []string // always with "openid"
	HostedDomain string   // if set, the hd claim that Google must assert
}

// Grant gives a role to whoever matches any of its groups, emails or subjects.
type Grant struct {
	Role     string
	Groups   []string
	Emails   []string // in lower case
	Subjects []string
	Sources  []string // nil means all
}

func readOIDC(root *table) *OIDC {
	if !root.has("oidc") {
		return nil
	}
	t := root.table("oidc")
	t.require("issuer", `"https://login.example.com"`)
	t.require("client_id", `"redrive"`)
	o := &OIDC{
		Issuer:       t.text("issuer"),
		ClientID:     t.resolve("client_id", t.text("client_id")),
		ClientSecret: t.secret("client_secret", t.text("client_secret")),
		GroupsClaim:  cmp.Or(t.text("groups_claim"), "groups"),
		Scopes:       strings.Fields(strings.Join(t.texts("scopes"), " ")),
		HostedDomain: strings.ToLower(t.text("hosted_domain")),
	}
	if !t.has("scopes") {
		o.Scopes = []string{"profile", "email"}
	}
	if !slices.Contains(o.Scopes, "openid") {
		o.Scopes = slices.Insert(o.Scopes, 0, "openid")
	}
	switch issuer := t.httpURL("issuer", o.Issuer); {
	case issuer == nil:
	case issuer.Scheme == "http" && !isLoopback(issuer.Hostname()):
		t.fail("issuer", "must use https, except on loopback")
	case strings.Contains(issuer.Path, "/.well-known/"):
		t.fail("issuer", "must be the issuer itself; remove /.well-known/ and what follows it")
	}
	return o
}

func readRoles(t *table) map[string][]Permission {
	roles := map[string][]Permission{
		"support":  {EventsView, EventsLookup, EventsNote},
		"operator": {EventsView, EventsLookup, EventsNote, EventsDiagnose, EventsTriage, EventsReplay, EventsRefetch},
		"auditor":  {EventsView, AuditView},
	}
	for _, name := range t.keys() {
		role := t.table(name)
		t.checkName(name, name)
		if slices.ContainsFunc(sortedNames(roles), func(taken string) bool { return strings.EqualFold(taken, name) }) {
			t.fail(name, "is already a role, and the built-in ones cannot be changed; choose another name")
		}
		role.require("permissions", `["events.view", "events.replay"]`)
		roles[name] = nil
		for _, text := range role.texts("permissions") {
			if permission := role.choose("permissions", text, Permissions()); !slices.Contains(roles[name], permission) {
				roles[name] = append(roles[name], permission)
			}
		}
	}
	return roles
}

func readGrant(t *table, c *Config) Grant {
	t.require("role", `"operator"`)
	g := Grant{Role: t.choose("role", t.text("role"), sortedNames(c.Roles)), Groups: t.texts("groups"), Subjects: t.texts("subjects")}
	for _, email := range t.texts("emails") {
		if mailbox, domain, _ := strings.Cut(email, "@"); mailbox == "" || domain == "" || strings.ContainsAny(email, "*,; <") {
			t.fail("emails", `must list whole addresses, one in each pair of quotes: ["oncall@example.com"]`)
		}
		g.Emails = append(g.Emails, strings.ToLower(email))
	}
	if len(g.Groups)+len(g.Emails)+len(g.Subjects) == 0 {
		t.fail("groups", "is required, or else emails or subjects: as it stands this grant names nobody")
	}
	for _, source := range t.limit("sources") {
		g.Sources = append(g.Sources, t.choose("sources", source, sortedNames(c.Sources)))
	}
	return g
}

func sortedNames[V any](byName map[string]V) []string { return slices.Sorted(maps.Keys(byName)) }
