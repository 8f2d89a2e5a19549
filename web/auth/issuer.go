package auth

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/fault"
)

const issuerTimeout = 10 * time.Second

// issuer is the OpenID provider.
type issuer struct {
	settings    *config.OIDC
	redirectURL string
	client      *http.Client
	discovery   singleflight.Group
	discovered  atomic.Pointer[oidc.Provider]
}

// issuerError pairs a sentence for the visitor with a cause for the log.
type issuerError struct {
	shown *fault.Error
	cause error
}

func (e *issuerError) Error() string { return e.shown.Message + " " + e.cause.Error() }

func unreachable(cause error) error {
	return &issuerError{fault.New(fault.Unavailable,
		"The identity provider cannot be reached; Redrive's log has the cause. Try again, or ask an administrator for a sign-in link."), cause}
}

func untrusted(cause error) error {
	return &issuerError{fault.New(fault.Unauthenticated,
		"The identity provider's answer could not be verified; Redrive's log has the cause."), cause}
}

func newIssuer(settings *config.OIDC, redirectURL string) *issuer {
	return &issuer{settings: settings, redirectURL: redirectURL, client: &http.Client{Timeout: issuerTimeout}}
}

// provider reads the discovery document when it is first needed, and again after a failure.
func (i *issuer) provider(ctx context.Context) (*oidc.Provider, error) {
	if known := i.discovered.Load(); known != nil {
		return known, nil
	}
	_, err, _ := i.discovery.Do("", func() (any, error) {
		found, err := oidc.NewProvider(oidc.ClientContext(context.WithoutCancel(ctx), i.client), i.settings.Issuer)
		if err == nil {
			i.discovered.Store(found)
		}
		return nil, err
	})
	if err != nil {
		return nil, unreachable(err)
	}
	return i.discovered.Load(), nil
}

func (i *issuer) oauth(provider *oidc.Provider) *oauth2.Config {
	return &oauth2.Config{
		ClientID: i.settings.ClientID, ClientSecret: i.settings.ClientSecret,
		Endpoint: provider.Endpoint(), RedirectURL: i.redirectURL, Scopes: i.settings.Scopes,
	}
}

func (i *issuer) authorizationURL(ctx context.Context, f flow) (string, error) {
	provider, err := i.provider(ctx)
	if err != nil {
		return "", err
	}
	options := []oauth2.AuthCodeOption{oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier)}
	if i.settings.HostedDomain != "" {
		options = append(options, oauth2.SetAuthURLParam("hd", i.settings.HostedDomain))
	}
	return i.oauth(provider).AuthCodeURL(f.State, options...), nil
}

// identify trades an authorization code for a verified identity.
func (i *issuer) identify(ctx context.Context, code string, f flow) (access.Identity, error) {
	provider, err := i.provider(ctx)
	if err != nil {
		return access.Identity{}, err
	}
	ctx = oidc.ClientContext(ctx, i.client)
	token, err := i.oauth(provider).Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if _, network := errors.AsType[*url.Error](err); network {
		return access.Identity{}, unreachable(err)
	}
	if err != nil {
		return access.Identity{}, untrusted(err)
	}
	said, err := i.verify(ctx, provider, token, f.Nonce)
	if err != nil {
		return access.Identity{}, untrusted(err)
	}
	if domain := i.settings.HostedDomain; domain != "" && !strings.EqualFold(said.text("hd"), domain) {
		return access.Identity{}, fault.New(fault.Unauthenticated, "Sign in with an account that belongs to %s.", domain)
	}

	var notice string
	if said.incomplete(i.settings.GroupsClaim) && provider.UserInfoEndpoint() != "" {
		more, err := userInfo(ctx, provider, token)
		switch {
		case err != nil:
			notice = "The identity provider's UserInfo endpoint did not answer, so groups or the email address may be missing. Sign in again."
		case more.text("sub") != said.text("sub"):
			return access.Identity{}, untrusted(errors.New("UserInfo describes another subject than the ID token"))
		default:
			said.fillFrom(more)
		}
	}
	return said.identity(i.settings, notice), nil
}

// verify adds the checks that go-oidc leaves to its caller.
func (i *issuer) verify(ctx context.Context, provider *oidc.Provider, token *oauth2.Token, nonce string) (claims, error) {
	raw, _ := token.Extra("id_token").(string)
	idToken, err := provider.Verifier(&oidc.Config{ClientID: i.settings.ClientID}).Verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	var said claims
	if err := idToken.Claims(&said); err != nil {
		return nil, err
	}
	party := said.text("azp")
	switch {
	case idToken.Nonce != nonce:
		return nil, errors.New("the ID token's nonce belongs to another sign-in")
	case idToken.Subject == "":
		return nil, errors.New("the ID token has no subject")
	case (party != "" || len(idToken.Audience) > 1) && party != i.settings.ClientID:
		return nil, errors.New("the ID token was issued to another client (azp)")
	}
	return said, nil
}

func userInfo(ctx context.Context, provider *oidc.Provider, token *oauth2.Token) (claims, error) {
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return nil, err
	}
	var said claims
	err = info.Claims(&said)
	return said, err
}
