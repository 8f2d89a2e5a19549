package auth

import (
	"net/http"
	"net/url"
	"strings"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
)

const (
	linkField   = "token"
	maxLinkForm = 4 << 10
)

// LinkPage asks the holder of a sign-in link to confirm, by posting Token to Action in a field named "token".
type LinkPage struct {
	Action, Token, Name, Role string
}

// LinkURL is the address that signs in with a link's secret.
func LinkURL(console config.Console, secret string) string {
	return publicURL(console, LinkPath) + "?" + url.Values{linkField: {secret}}.Encode()
}

// showLink leaves the link unused, because chat and mail programs fetch links to preview them.
func (b *Browser) showLink(w http.ResponseWriter, r *http.Request) {
	secret := strings.TrimSpace(r.URL.Query().Get(linkField))
	to, err := b.access.PeekLink(r.Context(), secret)
	if err != nil {
		b.showProblem(w, r, err)
		return
	}
	b.pages.Link(w, r, LinkPage{
		Action: b.cfg.Console.Prefix() + LinkPath, Token: secret,
		Name: to.Name, Role: access.Grant{Role: to.Role, Sources: to.Sources}.String(),
	})
}

func (b *Browser) redeemLink(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxLinkForm)
	secret, err := b.access.RedeemLink(r.Context(), r.PostFormValue(linkField), b.address(r))
	b.finishSignIn(w, r, audit.ViaLink, secret, "", err)
}
