package demo

import (
	"context"
	_ "embed"
	"html/template"
	"log/slog"
	"net/http"
	"time"

	"redrive/internal/review"
)

//go:embed status.html
var statusText string

var statusPage = template.Must(template.New("").Funcs(template.FuncMap{"number": review.Number}).Parse(statusText))

// ShopStatus is what really happened, which Redrive cannot know after an unknown outcome.
type ShopStatus struct {
	RolledBackAt *time.Time
	Shipped      int64
	Members      int64
	// Order ids.
	Twice, CrashedAfter, CrashedBefore []string
}

// ShopStatus reads the shop's own tables.
func (d *Demo) ShopStatus(ctx context.Context) (ShopStatus, error) { return d.shop.status(ctx) }

func (s *shop) status(ctx context.Context) (status ShopStatus, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = s.db.QueryRow(ctx, `
		select rolled_back_at,
		       (select count(distinct order_id) from shop.shipments),
		       (select count(*) from shop.memberships where status = 'active'),
		       array(select order_id from shop.shipments group by 1 having count(*) > 1 order by 1),
		       array(select order_id from shop.crashes where order_id in (select order_id from shop.shipments) order by 1),
		       array(select order_id from shop.crashes where order_id not in (select order_id from shop.shipments) order by 1)
		from shop.deploy`).Scan(&status.RolledBackAt, &status.Shipped, &status.Members, &status.Twice, &status.CrashedAfter, &status.CrashedBefore)
	return status, err
}

func (s *shop) showStatus(w http.ResponseWriter, r *http.Request) {
	status, err := s.status(r.Context())
	if err != nil {
		slog.Warn("read the sample shop's status", "error", err)
		http.Error(w, "The shop's database does not answer.", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	_ = statusPage.Execute(w, status) // fails only when the reader has gone
}
