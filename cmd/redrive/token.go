package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alecthomas/kong"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/server"
)

func init() { register[tokenCommand](groupAdminister, "token", "Create, list and revoke API tokens.") }

type tokenCommand struct {
	Create tokenCreateCommand `cmd:"" help:"Print a new API token. It cannot be shown again."`
	List   tokenListCommand   `cmd:"" help:"List the tokens that work now."`
	Revoke tokenRevokeCommand `cmd:"" help:"Revoke a token at once, and halt the batches that it started."`
}

// recipientFlags say whom a token or link is for.
type recipientFlags struct {
	Name   string   `required:"" placeholder:"NAME" help:"Who it is for, as the audit trail will show it."`
	Role   string   `required:"" placeholder:"ROLE" help:"support, operator, auditor, or a role from the configuration."`
	Source []string `placeholder:"NAME" help:"Limit it to these sources (all by default)."`
}

// Validate keeps an unset shell variable from widening --source to every source.
func (f recipientFlags) Validate(parsed *kong.Context) error {
	for _, step := range parsed.Path {
		if step.Flag != nil && step.Flag.Name == "source" && len(f.Source) == 0 {
			return errors.New("--source is empty: name a source, or leave the flag out for all of them")
		}
	}
	return nil
}

func (f recipientFlags) recipient() access.Recipient {
	return access.Recipient{Name: f.Name, Role: f.Role, Sources: f.Source}
}

func (f configFlag) withAccess(ctx context.Context, work func(*access.Service) error) error {
	return f.withStore(ctx, func(store *server.Store) error { return work(accessOf(store)) })
}

func accessOf(store *server.Store) *access.Service {
	return access.New(store.Pool, store.Config, store.Vault, store.Trail)
}

type tokenCreateCommand struct {
	recipientFlags
	Days int16 `default:"90" help:"How many days it lasts (90 by default, 366 at most)."`
	configFlag
}

func (c tokenCreateCommand) Run(ctx context.Context, term *terminal) error {
	return c.withAccess(ctx, func(service *access.Service) error {
		token, err := service.IssueToken(ctx, localActor(), c.recipient(), time.Duration(c.Days)*24*time.Hour)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(term.Out, token.Secret)
		return err
	})
}

type tokenListCommand struct{ holderFlags }

func (c tokenListCommand) Run(ctx context.Context, term *terminal) error {
	return c.list(ctx, term, access.Token)
}

type tokenRevokeCommand struct {
	Token string `arg:"" help:"A token's id, or a name to revoke every token that has it."`
	holderFlags
}

func (c tokenRevokeCommand) Run(ctx context.Context, term *terminal) error {
	return c.revoke(ctx, term, (*access.Service).RevokeTokens, c.Token)
}

// holderFlags are those of the commands that answer with a list of credentials.
type holderFlags struct {
	configFlag
	jsonFlag
}

func (f holderFlags) list(ctx context.Context, term *terminal, kinds ...access.Kind) error {
	return f.withAccess(ctx, func(service *access.Service) error {
		holders, err := service.Live(ctx, kinds...)
		if err != nil {
			return err
		}
		return f.print(term, holders, func(p printer) { printHolders(p, holders) })
	})
}

type revoker func(*access.Service, context.Context, audit.Actor, string) ([]access.Holder, error)

func (f holderFlags) revoke(ctx context.Context, term *terminal, revoke revoker, target string) error {
	return f.withAccess(ctx, func(service *access.Service) error {
		holders, err := revoke(service, ctx, localActor(), target)
		if err != nil {
			return err
		}
		return f.print(term, holders, func(p printer) {
			for _, holder := range holders {
				p.line("Revoked %s of %s.", holder.Credential, holder.Name)
			}
		})
	})
}

func printHolders(p printer, holders []access.Holder) {
	p.row("ID", "NAME", "ROLES", "CREATED", "EXPIRES", "LAST USED", "EMAIL")
	for _, h := range holders {
		p.row(h.Credential, h.Name, access.DescribeGrants(h.Grants), h.CreatedAt, h.ExpiresAt, h.LastUsedAt, h.Email)
	}
}
