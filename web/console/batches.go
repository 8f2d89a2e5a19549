package console

import (
	"slices"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/review"
	"redrive/web/views"
)

const itemsPerPage = 20

func listBatches(v *visit) error {
	page, err := v.review.Batches(v.ctx, v.who, review.BatchQuery{Cursor: v.form.Get("cursor")})
	if err != nil {
		return err
	}
	return v.render(views.Batches(page, v.form))
}

func askBatch(v *visit) error {
	if !v.who.CanAny(config.EventsRefetch) && !v.who.CanAny(config.EventsTriage) {
		if err := v.require(config.EventsReplay, ""); err != nil {
			return err
		}
	}
	choices, err := v.review.FilterOptions(v.ctx, v.who)
	if err != nil {
		return err
	}
	return v.render(views.NewBatch(choices, v.form))
}

func previewBatch(v *visit) error {
	f := v.fields()
	request := review.BatchRequest{
		Action: audit.Action(f.word("action")), Filter: f.filter(),
		Events: v.form.Values["event"], List: v.form.Get("list"), UnknownOf: f.integer("unknown_of"),
	}
	// Choosing nothing must not choose everything.
	if request.Events == nil && (f.ticked("listed") || request.Filter == review.Filter{}) {
		request.Events = []string{}
	}
	// Naming events one by one as done is how unknown outcomes are settled.
	request.IncludeUnknown = request.Action == audit.MarkDone && (request.Events != nil || request.List != "")
	batch, err := review.Batch{}, f.err
	if err == nil {
		batch, err = v.review.PreviewBatch(v.ctx, v.who, request)
	}
	return v.conclude(err, askBatch, views.BatchPath(batch.ID), "")
}

func showBatch(v *visit) error {
	batch, err := v.review.Batch(v.ctx, v.who, v.id())
	if err != nil {
		return err
	}
	view := views.BatchView{Batch: batch}
	query := review.ItemQuery{Cursor: v.form.Get("cursor"), Limit: itemsPerPage}
	if state := v.fields().word("state"); state != "all" {
		query.State = review.ItemState(state)
	}
	if view.Items, err = v.review.BatchItems(v.ctx, v.who, batch.ID, query); err != nil {
		return err
	}
	if view.Paused, err = v.pausedRoutes(batch); err != nil {
		return err
	}
	if batch.State != review.BatchPreview {
		return v.render(views.Batch(view, v.form))
	}
	if batch.UnknownLeftOut() > 0 {
		query := review.ItemQuery{State: review.ItemLeftOut, Unknown: true, Limit: review.MaxLimit}
		if view.Unsettled, err = v.review.BatchItems(v.ctx, v.who, batch.ID, query); err != nil {
			return err
		}
	}
	return v.render(views.BatchPreview(view, v.form))
}

// pausedRoutes finds the pauses that stand in a batch's way.
func (v *visit) pausedRoutes(batch review.Batch) ([]review.RouteInfo, error) {
	if batch.EndedAt != nil || batch.Action != audit.Replay && batch.Action != audit.Refetch {
		return nil, nil
	}
	routes, err := v.review.Routes(v.ctx, v.who)
	return slices.DeleteFunc(routes, func(route review.RouteInfo) bool {
		return route.Pause == nil || !slices.ContainsFunc(batch.Risks, func(r review.RiskShare) bool { return r.Route == route.Name && !r.LeftOut })
	}), err
}

func (v *visit) backToBatch(_ review.Batch, err error) error {
	return v.conclude(err, showBatch, views.BatchPath(v.id()), "")
}

func includeUnknown(v *visit) error {
	return v.backToBatch(v.review.IncludeUnknown(v.ctx, v.who, v.id()))
}

func startBatch(v *visit) error {
	f := v.fields()
	start := review.BatchStart{Reason: f.text("reason"), Rate: f.decimal("rate"), TryFirst: f.ticked("try_first")}
	if f.err != nil {
		return v.backToBatch(review.Batch{}, f.err)
	}
	return v.backToBatch(v.review.StartBatch(v.ctx, v.who, v.id(), start))
}

// Stopping asks for no reason, because it must take one click.
func haltBatch(v *visit) error {
	return v.backToBatch(v.review.HaltBatch(v.ctx, v.who, v.id(), ""))
}

func cancelBatch(v *visit) error {
	return v.backToBatch(v.review.CancelBatch(v.ctx, v.who, v.id(), ""))
}
