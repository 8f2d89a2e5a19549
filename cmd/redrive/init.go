package main

import (
	"cmp"
	"fmt"
	"strings"

	"redrive/internal/config"
	"redrive/internal/server"
)

func init() {
	register[initCommand](groupStart, "init", "Write a working configuration for a provider and your endpoint.")
}

type initCommand struct {
	configFlag
	Provider        string `default:"stripe" placeholder:"NAME" help:"stripe (the default), github, shopify, standard, slack, paddle, twilio or hmac."`
	URL             string `required:"" placeholder:"URL" help:"Your application's webhook endpoint."`
	Source          string `placeholder:"NAME" help:"The name in /hooks/NAME (the provider's by default)."`
	Owner           string `default:"Engineering on-call" placeholder:"TEAM" help:"Who answers for failed events."`
	SecretEnv       string `placeholder:"VARIABLE" help:"Read the signing secret from this environment variable, not from a file."`
	DataDir         string `placeholder:"DIR" help:"Run a private PostgreSQL here (by default redrive-data beside the configuration, unless DATABASE_URL and REDRIVE_KEY are set)."`
	Live            bool   `help:"For stripe: take live events instead of test-mode ones."`
	SignatureHeader string `placeholder:"HEADER" help:"For hmac: the header that carries the signature."`
	PublicURL       string `placeholder:"URL" help:"For twilio: the URL that Twilio will call."`
}

func (c initCommand) Run(term *terminal) error {
	starter := config.Starter{
		Provider: c.Provider, Source: strings.TrimSpace(cmp.Or(c.Source, strings.ToLower(c.Provider))), Owner: c.Owner, URL: c.URL,
		SecretVariable: c.SecretEnv, DataDir: c.DataDir, Live: c.Live, SignatureHeader: c.SignatureHeader, PublicURL: c.PublicURL,
	}
	// DATABASE_URL alone is most likely the application's, in a developer's shell.
	env := server.ReadEnvironment()
	if env.DatabaseURL == "" || env.Key == "" {
		starter.DataDir = cmp.Or(c.DataDir, "redrive-data")
	}
	cfg, err := starter.Write(c.Config)
	if err != nil {
		return err
	}

	secret := "Put your endpoint's signing secret in " + starter.SecretFile(c.Config) + ", and keep that file out of version control.\n" +
		"Until you do, a generated one lets you try Redrive, though your application will not accept its signatures."
	if c.SecretEnv != "" {
		secret = "Set " + c.SecretEnv + " to your endpoint's signing secret."
	}
	if env.DatabaseURL != "" && starter.DataDir != "" {
		secret += "\nDATABASE_URL is set: unset it to use the private database, or remove data_dir and set REDRIVE_KEY."
	}
	flag := ""
	if c.Config != "redrive.toml" {
		flag = " --config " + c.Config
	}
	_, err = fmt.Fprintf(term.Out, `Wrote %[1]s.
%[2]s

Start Redrive:
  redrive serve%[3]s

Then, in another terminal, post a sample event and sign in to see it:
  redrive send%[3]s
  redrive login-link --name you --role operator%[3]s

Real events go to %[4]s, through your proxy or a tunnel.
`, c.Config, secret, flag, cfg.Hooks.URL(starter.Source))
	return err
}
