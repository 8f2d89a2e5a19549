package api

import (
	"context"
	"time"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/review"
)

// v1 holds the endpoints whose input is not already one of review's own types.
type v1 struct{ review *review.Service }

// Reasoned is the body of an action that takes only a reason.
type Reasoned struct {
	Reason string `json:"reason"`
}

// Page picks one page of a list.
type Page struct {
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

type periodQuery struct {
	Period review.Period `json:"period"`
}

// Me describes the token that made the request.
type Me struct {
	Credential access.Credential `json:"id"`
	Name       string            `json:"name"`
	Grants     []access.Grant    `json:"grants"`
	ExpiresAt  time.Time         `json:"expires_at"`
}

func me(_ context.Context, c call, _ none) (Me, error) {
	return Me{Credential: c.who.Credential, Name: c.who.Actor.Name, Grants: c.who.Grants, ExpiresAt: c.who.ExpiresAt}, nil
}

type eventsQuery struct {
	review.Filter
	Page
	Order review.Order `json:"order"`
}

func (v v1) events(ctx context.Context, c call, in eventsQuery) (review.EventList, error) {
	return v.review.Events(ctx, c.who, in.Filter, review.Paging{Cursor: in.Cursor, Limit: in.Limit, Order: in.Order})
}

// LookupRequest is posted, so that the value never appears in a URL.
type LookupRequest struct {
	Value string `json:"value"`
	review.Span
	Page
}

func (v v1) lookup(ctx context.Context, c call, in LookupRequest) (review.LookupResult, error) {
	return v.review.LookupWithin(ctx, c.who, in.Value, in.Span, review.Paging{Cursor: in.Cursor, Limit: in.Limit})
}

func (v v1) act(action audit.Action) handler {
	return handle(func(ctx context.Context, c call, in review.ActionRequest) (review.ActionResult, error) {
		return v.review.Act(ctx, c.who, c.id, action, in)
	})
}

func (v v1) reconcile(ctx context.Context, c call, in review.ReconcileRequest) (review.ReconcileRequested, error) {
	return v.review.Reconcile(ctx, c.who, c.name, in)
}

func (v v1) latestReconcile(ctx context.Context, c call, _ none) (*review.ReconcileRun, error) {
	return v.review.LatestReconcile(ctx, c.who, c.name)
}

type batchesQuery struct {
	States []review.BatchState `json:"state"`
	review.Span
	Page
}

func (v v1) batches(ctx context.Context, c call, in batchesQuery) (review.BatchPage, error) {
	return v.review.Batches(ctx, c.who, review.BatchQuery{States: in.States, Started: in.Span, Cursor: in.Cursor, Limit: in.Limit})
}

type itemsQuery struct {
	State review.ItemState `json:"state"`
	Page
}

func (v v1) batchItems(ctx context.Context, c call, in itemsQuery) (review.ItemPage, error) {
	return v.review.BatchItems(ctx, c.who, c.id, review.ItemQuery{State: in.State, Cursor: in.Cursor, Limit: in.Limit})
}
