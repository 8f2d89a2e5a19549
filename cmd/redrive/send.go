package main

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"

	"redrive/internal/config"
	"redrive/internal/probe"
)

func init() {
	register[sendCommand](groupStart, "send", "Post a signed sample event. It reaches your handler like a real one.")
}

type sendCommand struct {
	configFlag
	Source string `arg:"" optional:"" help:"The source to send to, if there are several."`
	Type   string `placeholder:"TYPE" help:"The event's type (by default, one that the first route takes)."`
	File   string `placeholder:"FILE" help:"Send this body instead of a sample; - reads standard input."`
	To     string `placeholder:"URL" help:"Post to this URL instead of the configured listener, to try a proxy."`
}

func (c sendCommand) Run(ctx context.Context, term *terminal) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	sample := probe.Sample{Source: c.Source, Type: c.Type, URL: c.To}
	if c.File == "-" {
		sample.Body, err = io.ReadAll(term.In)
	} else if c.File != "" {
		sample.Body, err = os.ReadFile(c.File)
	}
	if err != nil {
		return err
	}
	event, err := probe.Send(ctx, cfg, sample)
	if err != nil {
		return err
	}
	// An acknowledgement does not say whether the event was new, and only a sample's id surely is.
	caveat := ""
	if c.File != "" {
		caveat = " If that id was sent before, it is a duplicate and does not run again."
	}
	_, err = fmt.Fprintf(term.Out, "%s (%s) was acknowledged.%s\nSee how it went: %s/events?q=%s\n",
		event.ID, event.Type, caveat, cfg.Console.URL, url.QueryEscape(event.ID))
	return err
}
