package probe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"redrive/internal/config"
	"redrive/internal/provider"
)

// Sample says what Send posts. Every field is optional.
type Sample struct {
	Source string // by default, the only one
	Type   string // by default, one that the source's first route takes
	Body   []byte // in place of the provider's sample
	URL    string // by default, the source's endpoint on the configured hooks listener
}

// Send signs a sample event as its provider would, posts it, and returns what was acknowledged.
func Send(ctx context.Context, cfg *config.Config, sample Sample) (provider.Event, error) {
	source, err := chooseSource(cfg, sample.Source)
	if err != nil {
		return provider.Event{}, err
	}
	message, err := provider.Sample(source.Provider, source.Settings, cmp.Or(sample.Type, routedType(source)))
	if err != nil {
		return provider.Event{}, err
	}
	if sample.Body != nil {
		message.Body = sample.Body
	}
	event, err := source.Sender.Parse(message)
	if err != nil {
		return event, fmt.Errorf("that is not a readable %s event: %w", source.Provider, err)
	}
	address := cmp.Or(sample.URL, cfg.Hooks.URL(source.Name))
	if message, err = source.Sender.Sign(message, source.Secrets[0], cmp.Or(source.Settings.PublicURL, address), time.Now()); err != nil {
		return event, err
	}
	return event, post(ctx, address, message, source.Sender.Acknowledge().Body)
}

func chooseSource(cfg *config.Config, name string) (*config.Source, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(cfg.Sources)), func(name string) bool { return cfg.Sources[name].Builtin })
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s has no source to send to; add a [sources.NAME] section", cfg.Path)
	case name == "" && len(names) == 1:
		return cfg.Sources[names[0]], nil
	case !slices.Contains(names, name):
		return nil, fmt.Errorf("name one of the sources: %s", strings.Join(names, ", "))
	}
	return cfg.Sources[name], nil
}

// routedType returns "" where the provider's usual sample will do.
func routedType(source *config.Source) string {
	if len(source.Routes) == 0 || source.Routes[0].Types[0] == "*" {
		return ""
	}
	return strings.ReplaceAll(source.Routes[0].Types[0], "*", "sample")
}

const stranger = "something other than Redrive's hooks listener may be at that address"

var refusals = map[int]string{
	http.StatusUnauthorized:          "the running server has another secret for this source, or the clocks differ; restart it if you changed the secret",
	http.StatusNotFound:              "the running server has no such source; restart it if you added one",
	http.StatusConflict:              "another event already has this id; give it a new one",
	http.StatusRequestEntityTooLarge: "the body is larger than hooks.max_body",
	http.StatusServiceUnavailable:    "the server cannot store events now; try `redrive check --probe`",
}

func post(ctx context.Context, address string, message provider.Message, acknowledgement []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(message.Body))
	if err != nil || request.URL.Host == "" {
		return errors.New("--to must be a whole URL, such as https://example.com/hooks/billing")
	}
	request.Header, request.URL.RawQuery = message.Header, cmp.Or(message.Query, request.URL.RawQuery)
	// Providers follow no redirect, so neither does their stand-in.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%s did not answer (%w); is `redrive serve` running?", request.URL.Host, failure.Err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s: %s", request.URL.Host, response.Status,
			cmp.Or(refusals[response.StatusCode], stranger))
	}
	// A proxy that lacks the path often hands it to a site that answers everything with 200.
	if body, _ := io.ReadAll(io.LimitReader(response.Body, int64(len(acknowledgement))+1)); !bytes.Equal(body, acknowledgement) {
		return fmt.Errorf("%s answered %s, but not with Redrive's acknowledgement: %s", request.URL.Host, response.Status, stranger)
	}
	return nil
}
