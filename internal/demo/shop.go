package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"

	"redrive/internal/config"
	"redrive/internal/provider"
)

const maxRequestBytes = 1 << 20

// shop is the application behind Redrive. Its errors quote customers' data, as real ones do.
type shop struct {
	db               *pgxpool.Pool
	stripe, standard provider.Sender
	saleAttempts     int

	broken       atomic.Bool  // the bad deploy is live
	lastRefusals atomic.Int64 // sale events that Redrive will not try again
}

func newShop(ctx context.Context, db *pgxpool.Pool, cfg *config.Config) (*shop, error) {
	standard, err := provider.New("standard", provider.Settings{Secrets: []string{cfg.Route("receipts").Secret}})
	if err != nil {
		return nil, err
	}
	s := &shop{db: db, stripe: cfg.Sources[store].Sender, standard: standard, saleAttempts: 1 + len(cfg.Route("fulfilment").Retry)}

	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var broken bool
	err = db.QueryRow(ctx, `select rolled_back_at is null from shop.deploy`).Scan(&broken)
	s.broken.Store(broken)
	return s, err
}

func (s *shop) rollBack(ctx context.Context) error {
	s.broken.Store(false)
	return exec(ctx, s.db, `update shop.deploy set rolled_back_at = now()`)
}

func (s *shop) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /ship", webhook(s.stripe, s.ship))
	mux.Handle("POST /customers", webhook(s.stripe, s.saveCustomer))
	mux.Handle("POST /access", webhook(s.stripe, s.setAccess))
	mux.Handle("POST /receipts", webhook(s.standard, s.sendReceipt))
	mux.HandleFunc("GET /{$}", s.showStatus)
	return mux
}

// call is a verified webhook.
type call struct {
	object         gjson.Result
	attempt        int
	idempotencyKey string
}

func (c call) text(path string) string { return c.object.Get(path).String() }

// refusal is an error with its own answer.
type refusal struct {
	status      int
	label, text string
	retryAfter  time.Duration
}

func (r refusal) Error() string { return r.text }

func webhook(sender provider.Sender, handle func(context.Context, call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if err != nil || sender.Verify(provider.Message{Header: r.Header, Body: body}, time.Now()) != nil {
			http.Error(w, "bad signature", http.StatusBadRequest)
			return
		}
		attempt, _ := strconv.Atoi(r.Header.Get("Redrive-Attempt"))
		err = handle(r.Context(), call{gjson.GetBytes(body, "data.object"), attempt, r.Header.Get("Idempotency-Key")})
		if err == nil {
			return
		}
		answer, ok := errors.AsType[refusal](err)
		if !ok {
			answer = refusal{status: http.StatusInternalServerError, text: err.Error()}
		}
		if answer.label != "" {
			w.Header().Set("Redrive-Error", answer.label)
		}
		if answer.retryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(answer.retryAfter.Seconds())))
		}
		http.Error(w, answer.text, answer.status)
	}
}

func (s *shop) ship(ctx context.Context, c call) error {
	order, name := c.text("metadata.order_id"), c.text("customer_details.name")
	switch {
	case order == lateGift.order() && c.attempt == 1:
		return refusal{http.StatusServiceUnavailable, "carrier_unavailable",
			fmt.Sprintf("the carrier is closed for maintenance: no label for %s, %s", name, c.text("customer_details.address.line1")), time.Hour}
	case order == retried.order() && c.attempt == 1:
		return refusal{status: http.StatusTooManyRequests, text: "the warehouse is busy, slow down"}
	case s.breaks(c):
		return s.shipBadly(ctx, c, order)
	}
	return s.recordShipment(ctx, order)
}

func (s *shop) recordShipment(ctx context.Context, order string) error {
	return exec(ctx, s.db, `insert into shop.shipments (order_id) values ($1)`, order)
}

func (s *shop) saveCustomer(ctx context.Context, c call) error {
	if s.breaks(c) {
		return s.refuseSale(c, refusal{status: http.StatusServiceUnavailable, label: "schema_mismatch",
			text: fmt.Sprintf(`saving %s: column "loyalty_tier" of relation "customers" does not exist`, c.text("email"))})
	}
	return exec(ctx, s.db, `insert into shop.customers (id) values ($1) on conflict (id) do update set updated_at = now()`, c.text("id"))
}

func (s *shop) setAccess(ctx context.Context, c call) error {
	if price := c.text("items.data.0.price.id"); price == teamPrice && c.attempt == 1 {
		return refusal{status: http.StatusUnprocessableEntity, label: "unknown_plan",
			text: fmt.Sprintf("no plan is set up for %s, so %s gets no access", price, c.text("customer"))}
	}
	return exec(ctx, s.db, `insert into shop.memberships values ($1, $2) on conflict (subscription) do update set status = excluded.status`,
		c.text("id"), c.text("status"))
}

func (s *shop) sendReceipt(ctx context.Context, c call) error {
	return exec(ctx, s.db, `insert into shop.receipts values ($1) on conflict do nothing`, c.idempotencyKey)
}
