package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"redrive/bench/internal/load"
	"redrive/internal/config"
	"redrive/internal/provider"
)

const publicURL = "https://hooks.example.com" + load.HookPath

// senders times the receipt of each provider's own small sample events.
func (b *bench) senders(ctx context.Context) error {
	for _, name := range provider.Names() {
		source := fmt.Sprintf("[sources.billing]\nprovider = %q\nowner = \"Payments on-call\"\nsecrets = [%q]\n%s", name,
			map[string]string{"paddle": "pdl_ntfset_", "standard": "whsec_", "stripe": "whsec_"}[name]+strings.Repeat("be0c", 8),
			map[string]string{"twilio": `public_url = "` + publicURL + `"`, "hmac": `signature_header = "X-Signature"`}[name])
		source += "\n[[routes]]\nname = \"shop\"\nsource = \"billing\"\ntypes = [\"*\"]\nordering = \"independent\"\nfunction = \"never_called\"\n"
		for _, count := range []int{b.scaled(500), b.scaled(5000)} {
			if !b.includes(redrive) {
				return nil
			}
			got, err := b.receiveSamples(ctx, source, count)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			b.summarise(fmt.Sprintf("%d %s samples, one round", count, name), redrive, []result{got})
		}
	}
	return nil
}

func (b *bench) receiveSamples(ctx context.Context, configText string, count int) (got result, err error) {
	cfg, err := config.Parse("redrive.toml", []byte(configText))
	if err != nil {
		return got, err
	}
	requests := make([][]byte, count)
	for n := range requests {
		if requests[n], err = signedSample(ctx, cfg.Sources["billing"]); err != nil {
			return got, err
		}
	}
	db, err := b.newDatabase(ctx, "run", empty)
	if err != nil {
		return got, err
	}
	defer db.Close()
	receiver, err := b.startRedrive(ctx, db, configText, "hooks")
	if err != nil {
		return got, err
	}
	defer receiver.Stop()
	sender := &load.Provider{Address: receiver.hooks, Connections: connections, Requests: func() load.Requests {
		return func(n int) net.Buffers { return net.Buffers{requests[n]} }
	}}
	return b.measureReceiving(ctx, receiver, sender, func() ([]time.Duration, error) { return sender.SendCount(ctx, count) })
}

func signedSample(ctx context.Context, source *config.Source) ([]byte, error) {
	message, err := provider.Sample(source.Provider, source.Settings, "")
	if err != nil {
		return nil, err
	}
	if message, err = source.Sender.Sign(message, source.Secrets[0], publicURL, time.Now()); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, publicURL, bytes.NewReader(message.Body))
	if err != nil {
		return nil, err
	}
	request.Header, request.URL.RawQuery = message.Header, message.Query
	var wire bytes.Buffer
	err = request.Write(&wire)
	return wire.Bytes(), err
}
