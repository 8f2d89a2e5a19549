package auth

import (
	"cmp"
	"encoding/json"
	"fmt"

	"redrive/internal/access"
	"redrive/internal/config"
)

// claims is an ID token or a UserInfo answer. Providers differ in nearly every shape, so each claim is read on its own.
type claims map[string]json.RawMessage

// find tries name as it stands (Auth0's claims are URLs), then as a path (Keycloak's realm_access.roles).
func (c claims) find(name string) json.RawMessage {
	if value, found := c[name]; found && string(value) != "null" {
		return value
	}
	for i, char := range name {
		var inner claims
		if char == '.' && json.Unmarshal(c[name[:i]], &inner) == nil {
			if value := inner.find(name[i+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// text returns "" unless the claim is a string.
func (c claims) text(name string) string {
	var value string
	_ = json.Unmarshal(c.find(name), &value)
	return value
}

// list accepts one string in place of an array.
func (c claims) list(name string) []string {
	if single := c.text(name); single != "" {
		return []string{single}
	}
	var values []string
	if json.Unmarshal(c.find(name), &values) != nil {
		return nil
	}
	return values
}

// isTrue accepts the string "true" as well, which some providers send.
func (c claims) isTrue(name string) bool {
	return string(c.find(name)) == "true" || c.text(name) == "true"
}

func (c claims) incomplete(groupsClaim string) bool {
	return c.find(groupsClaim) == nil || c.find("email") == nil || c.find("email_verified") == nil
}

// fillFrom adds what c lacks. An address and its verification are only ever taken together.
func (c claims) fillFrom(more claims) {
	if more.find("email") != nil && (c.find("email") == nil || c.find("email_verified") == nil) {
		c["email"], c["email_verified"] = more["email"], more["email_verified"]
	}
	for name, value := range more {
		if c.find(name) == nil && name != "email_verified" {
			c[name] = value
		}
	}
}

func (c claims) identity(settings *config.OIDC, notice string) access.Identity {
	who := access.Identity{
		Issuer:  settings.Issuer,
		Subject: c.text("sub"),
		Name:    cmp.Or(c.text("name"), c.text("preferred_username"), c.text("email"), c.text("sub")),
		Groups:  c.list(settings.GroupsClaim),
		Notice:  notice,
	}
	if c.isTrue("email_verified") {
		who.Email = c.text("email")
	}
	switch {
	case c.find(settings.GroupsClaim) != nil:
	case c.find("_claim_names."+settings.GroupsClaim) != nil || c.isTrue("hasgroups"):
		who.Notice = "The identity provider left out your groups because you are in too many. " +
			"An administrator can have it send only the groups assigned to Redrive, or use app roles."
	case notice == "":
		who.Notice = fmt.Sprintf("The identity provider sent no %q claim, so no grant to a group can match.", settings.GroupsClaim)
	}
	return who
}
