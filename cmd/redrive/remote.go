package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"redrive/internal/client"
	"redrive/internal/config"
)

// apiFlags is embedded in every command that works through the API.
type apiFlags struct {
	URL   string `env:"REDRIVE_URL" placeholder:"URL" help:"The console's address (by default, the one in the configuration)."`
	Token string `env:"REDRIVE_TOKEN" placeholder:"TOKEN" help:"An API token. Prefer the variable: other users can see a command line."`
	configFlag
}

func (f apiFlags) connect() (*client.Client, error) {
	if f.URL != "" {
		return client.New(f.URL, f.Token)
	}
	cfg, err := config.Load(f.Config)
	if err != nil {
		return nil, fmt.Errorf("set REDRIVE_URL or --url to the console's address, since the configuration cannot give it: %w", err)
	}
	return client.New(cfg.Console.URL.String(), f.Token)
}

// remoteFlags are those of a command that prints the API's answer.
type remoteFlags struct {
	jsonFlag
	apiFlags
}

// ask makes one call and prints its answer.
func (f remoteFlags) ask[T any](ctx context.Context, term *terminal, call client.Request, words func(printer, T)) error {
	answer, err := f.fetch[T](ctx, call)
	if err != nil {
		return err
	}
	return f.print(term, answer, func(p printer) { words(p, answer.Value) })
}

func (f apiFlags) fetch[T any](ctx context.Context, call client.Request) (client.Answer[T], error) {
	api, err := f.connect()
	if err != nil {
		return client.Answer[T]{}, err
	}
	return api.Call[T](ctx, call)
}

// watch reads path again and again, showing progress, until finished says so.
func (f apiFlags) watch[T any](ctx context.Context, term *terminal, path string, finished func(*progress, T) bool) (client.Answer[T], error) {
	api, err := f.connect()
	if err != nil {
		return client.Answer[T]{}, err
	}
	bar := newProgress(term.Err)
	defer bar.clear()
	return api.Poll(ctx, client.Request{Path: path}, func(latest T) bool { return finished(bar, latest) })
}

// tell makes a call that has nothing to answer but that it was done.
func (f remoteFlags) tell(ctx context.Context, term *terminal, call client.Request, done string) error {
	return f.ask(ctx, term, call, func(p printer, _ struct{}) { p.line("%s", done) })
}

// query pairs names with values, and leaves out the empty ones.
func query(pairs ...string) url.Values {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values
}

type pageFlags struct {
	Limit  int    `default:"50" help:"How many to list (50 by default, 500 at most)."`
	Cursor string `placeholder:"CURSOR" help:"Go on from where an earlier list ended."`
}

func (f pageFlags) paged(values url.Values) url.Values {
	values.Set("limit", strconv.Itoa(f.Limit))
	values.Set("cursor", f.Cursor)
	return values
}

type reasonFlag struct {
	Reason string `required:"" short:"r" placeholder:"TEXT" help:"Why, for the audit trail."`
}

// moment is a time as someone types it.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	if ago, err := time.ParseDuration(typed); err == nil {
		m.at = time.Now().Add(-ago.Abs()).Truncate(time.Second)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, strings.ToUpper(typed)); err == nil {
			m.at = at
			return nil
		}
	}
	return fmt.Errorf("%q is not a time: write 2026-01-31T09:00:00Z, a UTC day like 2026-01-31, or how long ago, like 90m or 48h", typed)
}

func (m moment) String() string {
	if m.at.IsZero() {
		return ""
	}
	return m.at.Format(time.RFC3339Nano)
}

type periodFlags struct {
	From moment `placeholder:"TIME" help:"At or after this: an RFC 3339 time, a UTC day, or how long ago (90m)."`
	To   moment `placeholder:"TIME" help:"Before this."`
}
