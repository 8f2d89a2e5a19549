package demo

import (
	"context"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/server"
	"redrive/web/auth"
)

// Roles are the built-in ones, and a custom one that may also force, reveal and erase.
var Roles = []string{"support", "operator", "auditor", "administrator"}

// SignInLink returns a single-use URL that signs "demo-ROLE" in.
func SignInLink(ctx context.Context, store *server.Store, by audit.Actor, role string) (string, error) {
	service := access.New(store.Pool, store.Config, store.Vault, store.Trail)
	link, err := service.IssueLink(ctx, by, access.Recipient{Name: "demo-" + role, Role: role})
	if err != nil {
		return "", err
	}
	return auth.LinkURL(store.Config.Console, link.Secret), nil
}
