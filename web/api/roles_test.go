package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/testkit/accesstest"
	"redrive/internal/testkit/servertest"
	"redrive/web/api"
)

// roleWithout has every permission but those given.
func roleWithout(name string, lacking ...config.Permission) string {
	held := slices.DeleteFunc(config.Permissions(), func(p config.Permission) bool { return slices.Contains(lacking, p) })
	list, _ := json.Marshal(held)
	return fmt.Sprintf("[roles.%s]\npermissions = %s\n", name, list)
}

// populated is a server with something behind every kind of id.
type populated struct {
	*servertest.Server
	ids *strings.Replacer
}

func populate(t *testing.T, extraConfig string) populated {
	s := servertest.Start(t, servertest.Options{Prefix: "/ops", Config: servertest.Billing + servertest.Fulfilment + roleWithout("root") + extraConfig})
	s.App.Answer(http.StatusServiceUnavailable, "down")
	s.Accept("evt_1")
	event := s.Reaches("evt_1", "failed")
	var batch, erasure servertest.Reply
	servertest.Until(t, "there is a batch and an erasure", func() bool {
		batch = s.API("root", "POST", "/batches", `{"action": "replay"}`)
		erasure = s.API("root", "POST", "/erasures", `{"value": "evt_1"}`)
		return batch.Get("total").Int() == 1 && erasure.Get("total").Int() == 1
	})
	return populated{s, strings.NewReplacer(
		"/events/{id}", "/events/"+event.Get("id").String(), "/causes/{id}", "/causes/"+event.Get("cause").String(),
		"/batches/{id}", "/batches/"+batch.Get("id").String(), "/erasures/{id}", "/erasures/"+erasure.Get("id").String(),
		"/routes/{name}", "/routes/fulfilment", "/sources/{name}", "/sources/billing",
	)}
}

func goodBody(row api.Row) string {
	if row.Method == http.MethodGet {
		return ""
	}
	body := map[string]string{}
	for name, value := range map[string]string{"reason": "a test", "text": "a note", "value": "evt_1", "action": "replay", "assignee": "on-call"} {
		if slices.Contains(row.Fields, name) {
			body[name] = value
		}
	}
	text, _ := json.Marshal(body)
	return string(text)
}

func (p populated) as(token string, row api.Row, query, body string) servertest.Reply {
	return p.Do(row.Method, p.ConsoleURL+"/api/v1"+p.ids.Replace(row.Path)+query, http.Header{"Authorization": {token}}, []byte(body))
}

func TestEveryRouteAgainstEveryRole(t *testing.T) {
	var roles strings.Builder
	for n, row := range api.Table() {
		roles.WriteString(roleWithout(fmt.Sprint("all-but-", n), row.Needs...))
	}
	p := populate(t, roles.String())
	revoked := accesstest.Token(t, p.Access, "all-but-0")
	if _, err := p.Access.RevokeTokens(t.Context(), audit.System, "the-all-but-0"); err != nil {
		t.Fatal(err)
	}
	link := accesstest.Link(t, p.Access, "root")

	for n, row := range api.Table() {
		name := row.Method + " " + row.Path
		if len(row.Needs) == 0 && row.Path != "/me" {
			t.Errorf("%s names no permission", name)
		}
		for _, nobody := range []string{"", "Bearer guess", "Bearer " + revoked, "Bearer " + link, "Basic " + p.Token("root")} {
			if reply := p.as(nobody, row, "", goodBody(row)); reply.Status != 401 || reply.Get("error.code").String() != "unauthenticated" {
				t.Errorf("%s by no one: %d %s", name, reply.Status, reply.Body)
			}
		}
		for _, role := range []string{fmt.Sprint("all-but-", n), "support", "auditor", "operator", "root"} {
			token := "Bearer " + p.Token(role)
			holds := func(perm config.Permission) bool { return slices.Contains(p.Config.Roles[role], perm) }
			if len(row.Needs) == 0 || slices.ContainsFunc(row.Needs, holds) {
				if reply := p.as(token, row, "", goodBody(row)); reply.Status/100 != 2 && reply.Status != 409 {
					t.Errorf("%s by %s: %d %s", name, role, reply.Status, reply.Body)
				}
				continue
			}
			for _, input := range [][2]string{{"", goodBody(row)}, {"", ""}, {"", "{"}, {"?nonsense=1", ""}} {
				if reply := p.as(token, row, input[0], input[1]); reply.Status != 403 {
					t.Errorf("%s by %s with %q: %d %s", name, role, input, reply.Status, reply.Body)
				}
			}
		}
	}
}

func TestNoRouteShowsAnotherSource(t *testing.T) {
	p := populate(t, "")
	token := "Bearer " + accesstest.Token(t, p.Access, "root", config.Outbox)
	for _, row := range api.Table() {
		reply := p.as(token, row, "", goodBody(row))
		switch {
		case strings.Contains(row.Path, "{"):
			if reply.Status != 404 {
				t.Errorf("%s %s: %d %s", row.Method, row.Path, reply.Status, reply.Body)
			}
		case reply.Status >= 500 || strings.Contains(reply.Body, "evt_1") || strings.Contains(reply.Body, "billing") || strings.Contains(reply.Body, "fulfilment"):
			t.Errorf("%s %s: %d %s", row.Method, row.Path, reply.Status, reply.Body)
		}
	}
}

func TestNoInputIsAServerError(t *testing.T) {
	p := populate(t, "")
	token := "Bearer " + p.Token("root")
	for _, row := range api.Table() {
		for _, name := range row.Fields {
			for inURL, inBody := range map[string]string{
				"%00%ff'": `"\u0000\ud800'"`, "-1": "-1", "9223372036854775807": `"9223372036854775807"`,
				"0000-01-01T00:00:00Z": `"0000-01-01T00:00:00Z"`, strings.Repeat("x", 5000): `"` + strings.Repeat("x", 5000) + `"`,
			} {
				query, body := "?"+name+"="+inURL, ""
				if row.Method == http.MethodPost {
					query, body = "", strings.Replace(strings.TrimSuffix(goodBody(row), "}")+`,"`+name+`":`+inBody+"}", "{,", "{", 1)
				}
				if reply := p.as(token, row, query, body); reply.Status >= 500 {
					t.Errorf("%s %s%.80s with %.80s: %d %s", row.Method, row.Path, query, body, reply.Status, reply.Body)
				}
			}
		}
	}
}
