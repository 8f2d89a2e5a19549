package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"redrive/bench/internal/load"
)

const (
	maxBody   = 1 << 20
	tolerance = 5 * time.Minute
)

type event struct {
	ID      string `json:"id" river:"unique"`
	Type    string `json:"type"`
	Payload []byte `json:"payload"`
}

func parse(body []byte) (e event, err error) {
	err = json.Unmarshal(body, &e)
	e.Payload = body
	return e, err
}

func signature(timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, []byte(load.Secret))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func verified(header string, body []byte) bool {
	timestamp, claimed, _ := strings.Cut(strings.TrimPrefix(header, "t="), ",v1=")
	signedAt, err := strconv.ParseInt(timestamp, 10, 64)
	return err == nil && time.Since(time.Unix(signedAt, 0)).Abs() < tolerance &&
		hmac.Equal([]byte(claimed), []byte(signature(timestamp, body)))
}

// mountReceiver verifies each webhook, and answers once store has committed it.
func mountReceiver(mux *http.ServeMux, store func(context.Context, event) error) {
	mux.HandleFunc("POST "+load.HookPath, func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, min(max(r.ContentLength, 0), maxBody))
		if _, err := io.ReadFull(r.Body, body); err != nil || !verified(r.Header.Get("Stripe-Signature"), body) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		e, err := parse(body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		// Without a context to watch, pgx does less for each query.
		if err := store(context.Background(), e); err != nil {
			log.Print(err)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

func mountHandWritten(ctx context.Context, mux *http.ServeMux, pool *pgxpool.Pool) error {
	mountReceiver(mux, func(ctx context.Context, e event) error {
		_, err := pool.Exec(ctx, `insert into webhooks (id, type, payload) values ($1, $2, $3) on conflict (id) do nothing`, e.ID, e.Type, e.Payload)
		return err
	})
	_, err := pool.Exec(ctx, `create table webhooks (
		id text primary key, type text not null, payload bytea not null,
		received_at timestamptz not null default now(), processed_at timestamptz)`)
	return err
}
