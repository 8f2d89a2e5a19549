package demo

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// breaks says whether a call meets the bad deploy, which broke the code for a sale's discounts.
func (s *shop) breaks(c call) bool { return s.broken.Load() && c.text("metadata.campaign") != "" }

func (s *shop) refuseSale(c call, answer refusal) error {
	if c.attempt >= s.saleAttempts {
		s.lastRefusals.Add(1)
	}
	return answer
}

// shipBadly refuses most orders, and crashes on a few: before it has shipped them, or after.
func (s *shop) shipBadly(ctx context.Context, c call, order string) error {
	const ordersInRun, crashesInRun = 1000, 4
	number, _ := strconv.Atoi(strings.TrimPrefix(order, "ord_"))
	nth := (number - firstSaleCustomer) / eventsPerOrder
	if nth%ordersInRun >= crashesInRun {
		return s.refuseSale(c, refusal{status: http.StatusUnprocessableEntity, label: "invalid_address",
			text: fmt.Sprintf(`order %s: cannot ship to %s at %s: field "postcode" is required`,
				order, c.text("customer_details.name"), c.text("customer_details.address.line1"))})
	}
	if err := exec(ctx, s.db, `insert into shop.crashes values ($1) on conflict do nothing`, order); err != nil {
		return err
	}
	if nth%2 == 0 {
		if err := s.recordShipment(ctx, order); err != nil {
			return err
		}
	}
	s.lastRefusals.Add(1)
	return refusal{status: http.StatusInternalServerError,
		text: fmt.Sprintf("panic: nil pointer dereference in applyDiscount (order %s, customer %s)", order, c.text("customer_details.email"))}
}
