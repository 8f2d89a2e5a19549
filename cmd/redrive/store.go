package main

import (
	"context"
	"errors"
	"os"
	"os/user"
	"strconv"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/server"
)

// configFlag is embedded in every command that reads the configuration.
type configFlag struct {
	Config string `default:"redrive.toml" env:"REDRIVE_CONFIG" placeholder:"FILE" help:"The configuration file (redrive.toml by default)."`
}

// withStore runs work on the installation's database. It migrates first, since any command may
// be the first to run.
func (f configFlag) withStore(ctx context.Context, work func(*server.Store) error) error {
	cfg, err := config.Load(f.Config)
	if err != nil {
		return err
	}
	store, err := server.OpenStore(ctx, cfg, server.ReadEnvironment())
	if err != nil {
		return err
	}
	return errors.Join(work(store), store.Close())
}

// localActor is whoever runs the command, as the operating system names them.
func localActor() audit.Actor {
	uid := strconv.Itoa(os.Getuid())
	actor := audit.Actor{Issuer: "local", Subject: uid, Name: "uid " + uid, Via: audit.ViaCLI}
	if account, err := user.Current(); err == nil {
		actor.Name = account.Username
	}
	actor.Address, _ = os.Hostname()
	return actor
}
