package access_test

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/testkit/accesstest"
)

func TestPermissionAndSourceComeFromOneGrant(t *testing.T) {
	f := newFixture(t)
	_, p := f.signIn(person("sub-1", "oncall", "helpdesk"))
	if !p.Can(config.EventsReplay, "billing") || !p.Can(config.EventsView, "code") {
		t.Errorf("missing rights: %+v", p.Grants)
	}
	if p.Can(config.EventsReplay, "code") || p.CanAny(config.AuditView) || p.CanAny(config.PayloadReveal) {
		t.Errorf("rights that no grant gives: %+v", p.Grants)
	}
	if scope := p.Scope(config.EventsReplay); scope.All || !slices.Equal(scope.Sources, []string{"billing"}) {
		t.Errorf("replay scope = %+v", scope)
	}
}

func TestWhoMatchesAGrant(t *testing.T) {
	f := newFixture(t)
	for name, c := range map[string]struct {
		who  access.Identity
		want string
	}{
		"group":            {person("a", "oncall"), "operator (billing)"},
		"subject":          {person("sub-auditor"), "auditor"},
		"email, any case":  {access.Identity{Issuer: issuer, Subject: "b", Email: "Books@Example.com"}, "auditor"},
		"Kelvin sign":      {access.Identity{Issuer: issuer, Subject: "c", Email: "boo\u212as@example.com"}, "none"},
		"another issuer":   {access.Identity{Issuer: "https://other.example.com", Subject: "sub-auditor"}, "none"},
		"unstorable claim": {access.Identity{Issuer: issuer, Subject: "d", Name: "a\x00\xff", Groups: []string{"oncall\x00"}}, "none"},
	} {
		if _, p := f.signIn(c.who); access.DescribeGrants(p.Grants) != c.want {
			t.Errorf("%s: roles = %s, want %s", name, access.DescribeGrants(p.Grants), c.want)
		}
	}
}

func TestGrantsFollowTheCurrentConfiguration(t *testing.T) {
	f := newFixture(t)
	secret, before := f.signIn(person("sub-1", "oncall"))
	lead := accesstest.Principal(t, f.Service, "lead")
	later := f.restart(`"oncall"`, `"others"`, "roles.lead", "roles.chief")
	if p, err := later.present(access.Session, secret); err != nil || len(p.Grants) != 0 {
		t.Errorf("session after the change: %+v, %v", p, err)
	}
	for _, id := range []access.Credential{before.Credential, lead.Credential} {
		if p, err := later.Resolve(t.Context(), id); err != nil || len(p.Grants) != 0 {
			t.Errorf("%s after the change: %+v, %v", id, p, err)
		}
	}
}

func TestWhatEndsASessionAndWhatStopsItsWork(t *testing.T) {
	f := newFixture(t)
	for name, end := range map[string]func(secret string, id access.Credential){
		"idle":     func(_ string, id access.Credential) { f.backdate(id, "last_used_at", f.cfg.Console.SessionIdle) },
		"absolute": func(_ string, id access.Credential) { f.backdate(id, "expires_at", 0) },
		"sign-out": func(secret string, _ access.Credential) { f.must(f.SignOut(t.Context(), secret, "")) },
	} {
		secret, p := f.signIn(person(name, "oncall"))
		end(secret, p.Credential)
		for range 2 { // presenting a dead session must not revive it
			_, err := f.present(access.Session, secret)
			f.wantFault(err, fault.Unauthenticated, "expired")
		}
		if still, err := f.Resolve(t.Context(), p.Credential); err != nil || !still.Can(config.EventsReplay, "billing") {
			t.Errorf("%s: running work lost its rights: %v", name, err)
		}
		_, err := f.RevokeSessions(t.Context(), audit.System, name)
		f.must(err)
		_, err = f.Resolve(t.Context(), p.Credential)
		f.wantFault(err, fault.Unauthenticated, "revoked")
	}
}

func TestOnlyAPersonKeepsASessionAwake(t *testing.T) {
	f := newFixture(t)
	secret, p := f.signIn(person("sub-1"))
	f.backdate(p.Credential, "last_used_at", 5*time.Minute)
	for _, background := range []bool{true, false} {
		_, err := f.Authenticate(t.Context(), access.Presented{Kind: access.Session, Secret: secret, Background: background})
		f.must(err)
		if fresh := f.count(`credentials WHERE last_used_at > now() - interval '4 min'`) == 1; fresh == background {
			t.Errorf("background %t: counted as use = %t", background, fresh)
		}
	}
}

func TestALinkWorksOnce(t *testing.T) {
	f := newFixture(t)
	link := accesstest.Link(t, f.Service, "support", "code")
	if to, err := f.PeekLink(t.Context(), link); err != nil || to.Name != "the-support" {
		t.Fatalf("peek: %+v, %v", to, err)
	}
	var sessions atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if secret, err := f.RedeemLink(t.Context(), link, "192.0.2.7"); err == nil {
				sessions.Add(1)
				if p, err := f.present(access.Session, secret); err != nil || access.DescribeGrants(p.Grants) != "support (code)" {
					t.Errorf("session from the link: %+v, %v", p, err)
				}
			}
		})
	}
	wg.Wait()
	records := f.records(audit.SignIn)
	if sessions.Load() != 1 || len(records) != 1 {
		t.Fatalf("%d sessions and %d records from one link", sessions.Load(), len(records))
	}
	if r := records[0]; r.Actor.Via != audit.ViaLink || r.Actor.Address != "192.0.2.7" || r.Detail["roles"] != "support (code)" {
		t.Errorf("record = %+v", r)
	}
	_, err := f.PeekLink(t.Context(), link)
	f.wantFault(err, fault.Unauthenticated, "already been used")

	late, err := f.IssueLink(t.Context(), audit.System, access.Recipient{Name: "late", Role: "support"})
	f.must(err)
	f.backdate(late.Credential, "expires_at", 0)
	_, err = f.RedeemLink(t.Context(), late.Secret, "")
	f.wantFault(err, fault.Unauthenticated, "expired")
}

func TestOneKindOfSecretIsNotAnother(t *testing.T) {
	f := newFixture(t)
	link, token := accesstest.Link(t, f.Service, "operator"), accesstest.Token(t, f.Service, "operator")
	_, err := f.present(access.Token, link)
	f.wantFault(err, fault.Unauthenticated, "not known")
	_, err = f.RedeemLink(t.Context(), token, "")
	f.wantFault(err, fault.Unauthenticated, "not known")
	if f.count(`credentials c WHERE strpos(c::text, '`+token+`') > 0`) != 0 {
		t.Error("the token is stored in the clear")
	}
}

func TestTokensExpireAndAreRevoked(t *testing.T) {
	f := newFixture(t)
	old, gone, kept := accesstest.Principal(t, f.Service, "support"), accesstest.Principal(t, f.Service, "operator"), accesstest.Principal(t, f.Service, "auditor")
	f.backdate(old.Credential, "expires_at", 0)
	_, err := f.RevokeTokens(t.Context(), audit.System, " The-Operator ")
	f.must(err)
	_, err = f.Resolve(t.Context(), old.Credential)
	f.wantFault(err, fault.Unauthenticated, "expired")
	_, err = f.Resolve(t.Context(), gone.Credential)
	f.wantFault(err, fault.Unauthenticated, "revoked")
	_, err = f.RevokeTokens(t.Context(), audit.System, string(gone.Credential))
	f.wantFault(err, fault.NotFound, "No live token")
	if live, err := f.Live(t.Context(), access.Token); err != nil || len(live) != 1 || live[0].Credential != kept.Credential {
		t.Errorf("live tokens: %+v, %v", live, err)
	}
	if issued, revoked := len(f.records(access.ActionIssueToken)), len(f.records(access.ActionRevoke)); issued != 3 || revoked != 1 {
		t.Errorf("%d issue and %d revoke records", issued, revoked)
	}

	f.backdate(gone.Credential, "expires_at", 100*24*time.Hour)
	f.must(f.Purge(t.Context()))
	if left := f.count("credentials"); left != 2 {
		t.Errorf("%d credentials after the purge, want the live and the lately expired one", left)
	}
}

func TestRevokingAPersonTakesAllTheirSessionsAndLinks(t *testing.T) {
	f := newFixture(t)
	f.signIn(access.Identity{Issuer: issuer, Subject: "leaver", Name: "old name", Email: "leaver@example.com"})
	f.signIn(access.Identity{Issuer: issuer, Subject: "leaver", Name: "new name"})
	f.signIn(person("stayer"))
	accesstest.Link(t, f.Service, "operator")
	for target, want := range map[string]int{"Leaver@example.com": 2, "the-operator": 1, "": 0} {
		if revoked, _ := f.RevokeSessions(t.Context(), audit.System, target); len(revoked) != want {
			t.Errorf("%q: revoked %d, want %d", target, len(revoked), want)
		}
	}
}

func TestIssuingChecksItsInput(t *testing.T) {
	f := newFixture(t)
	for want, to := range map[string]access.Recipient{
		"printable":             {Name: "a\x1b[2J", Role: "support"},
		"1 to 100":              {Name: " ", Role: "support"},
		"auditor, lead, operat": {Name: "ci", Role: "admin"},
		`no source "biling"`:    {Name: "ci", Role: "support", Sources: []string{"biling"}},
		`no source ""`:          {Name: "ci", Role: "support", Sources: []string{""}},
	} {
		_, err := f.IssueToken(t.Context(), audit.System, to, time.Hour)
		f.wantFault(err, fault.Invalid, want)
	}
	to := access.Recipient{Name: " ci ", Role: " Support", Sources: []string{"CODE "}}
	_, err := f.IssueToken(t.Context(), audit.System, to, access.MaxTokenLifetime+1)
	f.wantFault(err, fault.Invalid, "366 days")
	token, err := f.IssueToken(t.Context(), audit.System, to, time.Hour)
	f.must(err)
	if p, err := f.present(access.Token, token.Secret); err != nil || p.Actor.Name != "ci" || access.DescribeGrants(p.Grants) != "support (code)" {
		t.Errorf("principal = %+v, %v", p, err)
	}
}

func TestNothingIsIssuedWithoutItsRecord(t *testing.T) {
	f := newFixture(t)
	_, err := f.pool.Exec(t.Context(), `ALTER TABLE redrive.audit ADD CHECK (false) NOT VALID`)
	f.must(err)
	_, tokenErr := f.IssueToken(t.Context(), audit.System, access.Recipient{Name: "ci", Role: "support"}, time.Hour)
	_, sessionErr := f.SignIn(t.Context(), person("sub-1"), "")
	if tokenErr == nil || sessionErr == nil || f.count("credentials") != 0 {
		t.Errorf("errors %v and %v, %d credentials", tokenErr, sessionErr, f.count("credentials"))
	}
}

func TestFailedSignInsAreBounded(t *testing.T) {
	f := newFixture(t)
	for range 500 {
		f.must(f.RecordFailedSignIn(t.Context(), audit.ViaLink, "192.0.2.9", "unknown link"))
	}
	if records := f.records(audit.SignIn); len(records) < 10 || len(records) > 12 || records[0].Allowed {
		t.Errorf("%d records of 500 failures", len(records))
	}
}

func TestWhoCouldReplay(t *testing.T) {
	f := newFixture(t)
	f.signIn(person("on call", "oncall"))
	f.signIn(person("agent", "helpdesk"))
	accesstest.Token(t, f.Service, "operator", "billing", "code")
	accesstest.Token(t, f.Service, "support")
	for want, scope := range map[string]access.Scope{
		"oncall | operator (billing, code) | on call": {All: true},
		"operator (code)": {Sources: []string{"code"}},
	} {
		holders, err := f.Holders(t.Context(), config.EventsReplay, scope)
		f.must(err)
		var got []string
		for _, grant := range holders.Grants {
			got = append(got, grant.Groups...)
		}
		for _, token := range holders.Tokens {
			got = append(got, access.DescribeGrants(token.Grants))
		}
		for _, session := range holders.Sessions {
			got = append(got, session.Name)
		}
		if strings.Join(got, " | ") != want {
			t.Errorf("holders = %q, want %q", got, want)
		}
	}
}

func TestConfigurationChangesAreRecordedOnce(t *testing.T) {
	f := newFixture(t)
	f.must(f.RecordConfiguration(t.Context()))
	atFirst := len(f.records(access.ActionConfigure))
	later := f.restart(`"oncall"`, `"oncall", "everyone"`, "path-marker", "path-marker-2", "roles.lead", "roles.chief",
		"[sources.code]", "[sources.code]\nshow = [\"data.object.name\"]")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			if err := later.RecordConfiguration(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	records := f.records(access.ActionConfigure)
	var got []string
	for _, r := range records[:len(records)-atFirst] {
		got = append(got, r.Reason)
		if r.Detail["name"] == "operator" && (strings.Contains(r.Detail["before"], "everyone") || !strings.Contains(r.Detail["after"], "everyone")) {
			t.Errorf("grant change = %v", r.Detail)
		}
	}
	slices.Sort(got)
	if want := []string{"Added role chief", "Changed grants of role operator", "Changed route fulfilment", "Changed source code", "Removed role lead"}; !slices.Equal(got, want) {
		t.Errorf("records = %q, want %q", got, want)
	}
	if f.count(`audit a WHERE a::text LIKE '%marker%'`)+f.count(`recorded_settings s WHERE s::text LIKE '%marker%'`) != 0 {
		t.Error("a secret was recorded")
	}
}
