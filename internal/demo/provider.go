package demo

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"

	"redrive/internal/config"
	"redrive/internal/provider"
	"redrive/internal/provider/stripemock"
)

// sampleProvider plays Stripe: it sends webhooks, and serves the API of the source billing.
type sampleProvider struct {
	db     *pgxpool.Pool
	cfg    *config.Config
	client *http.Client

	api, downAPI *stripemock.API
	outageEndsAt time.Time
	changedAt    map[string]int64 // by object id
}

func newSampleProvider(ctx context.Context, db *pgxpool.Pool, cfg *config.Config, outageEndsAt time.Time) (*sampleProvider, error) {
	key := cfg.Sources[billing].Settings.APIKey
	p := &sampleProvider{
		db: db, cfg: cfg, api: stripemock.New(key), downAPI: stripemock.New(key), outageEndsAt: outageEndsAt, changedAt: map[string]int64{},
		client: &http.Client{Timeout: queryTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: saleSenders, IdleConnTimeout: time.Second}},
	}
	p.downAPI.SetDown(true)

	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	rows, _ := db.Query(ctx, `select body from provider.events order by seq`)
	var body []byte
	_, err := pgx.ForEachRow(rows, []any{&body}, func() error {
		p.remember(body)
		return nil
	})
	return p, err
}

// ServeHTTP is the API. Its outage hits only some subscriptions, so that the rest of the demo works meanwhile.
func (p *sampleProvider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	wanted := func(c customer) bool { return c.id("sub") == path.Base(r.URL.Path) }
	if time.Now().Before(p.outageEndsAt) && slices.ContainsFunc(inOutage, wanted) {
		p.downAPI.ServeHTTP(w, r)
		return
	}
	p.api.ServeHTTP(w, r)
}

// remember lets the API list an event, and show its object unless a later event has changed that.
func (p *sampleProvider) remember(body []byte) {
	p.api.AddEvent(body)
	object, at := gjson.GetBytes(body, "data.object"), gjson.GetBytes(body, "created").Int()
	if id := object.Get("id").Str; at >= p.changedAt[id] {
		p.changedAt[id] = at
		p.api.SetObject("", []byte(object.Raw))
	}
}

// publish puts an event of the source billing on record, the first time, and sends its webhook.
func (p *sampleProvider) publish(ctx context.Context, s step) error {
	storing, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	tag, err := p.db.Exec(storing, `insert into provider.events (id, body) values ($1, $2) on conflict do nothing`, s.id(), string(s.body()))
	if err != nil {
		return err
	}
	if tag.RowsAffected() > 0 {
		p.remember(s.body())
	}
	return p.send(ctx, billing, s)
}

// send tries again, as a provider does, until Redrive has stored or refused the webhook.
func (p *sampleProvider) send(ctx context.Context, source string, s step) error {
	if s.fate == neverSent {
		return nil
	}
	for {
		status, err := p.post(ctx, p.cfg.Sources[source], s)
		if err == nil && status < http.StatusInternalServerError {
			return nil
		}
		if ctx.Err() == nil {
			slog.Warn("the sample provider will send a webhook again", "status", status, "error", err)
		}
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (p *sampleProvider) post(ctx context.Context, source *config.Source, s step) (status int, err error) {
	secret, at, url := source.Secrets[0], time.Now(), p.cfg.Hooks.URL(source.Name)
	if s.fate == wrongSecret {
		secret = newSecret()
	}
	if s.fate == staleSignature {
		at = at.Add(-time.Hour)
	}
	header := http.Header{"Content-Type": {"application/json; charset=utf-8"}}
	signed, err := source.Sender.Sign(provider.Message{Header: header, Body: s.body()}, secret, url, at)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(signed.Body))
	if err != nil {
		return 0, err
	}
	request.Header = signed.Header
	response, err := p.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
