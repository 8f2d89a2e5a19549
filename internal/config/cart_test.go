package config_test

import (
	"net/http"
	"strings"
	"testing"

	"redrive/internal/config"
	"redrive/internal/provider"
)

func TestShopifyCartTokenIsHiddenWhereAnOrderIDIsShown(t *testing.T) {
	cfg, err := config.Parse("redrive.toml", []byte("[sources.shop]\nprovider = 'shopify'\nowner = 'Store'\nsecrets = ['example-secret']"))
	if err != nil {
		t.Fatal(err)
	}
	source := cfg.Sources["shop"]
	for topic, c := range map[string]struct {
		id    string
		shown bool
	}{"carts/update": {"plumcartword", false}, "orders/paid": {"8209829", true}} {
		body := []byte(`{"id":"` + c.id + `"}`)
		event, err := source.Sender.Parse(provider.Message{Header: http.Header{"X-Shopify-Topic": {topic}, "X-Shopify-Webhook-Id": {"1"}}, Body: body})
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{event.ObjectID, string(source.Policy.View(body)), cfg.Scrubber.Diagnostic([]byte("no "+c.id), source.Policy, body)} {
			if strings.Contains(text, c.id) != c.shown {
				t.Errorf("%s: %q", topic, text)
			}
		}
	}
}
