package console

import (
	"net/http"

	"redrive/internal/config"
	"redrive/internal/review"
	"redrive/web/views"
)

const overviewBatches = 5

func (v *visit) period() review.Period { return review.Period(v.fields().word("period")) }

func showOverview(v *visit) error {
	// Signing in leads here, so a custom role that cannot see events is sent on to a page that it can use.
	if !v.who.CanAny(config.EventsView) {
		home := "/me"
		if v.who.CanAny(config.AuditView) {
			home = "/audit"
		}
		http.Redirect(v.w, v.r, v.prefix+home, http.StatusSeeOther)
		return nil
	}
	overview, err := v.review.Overview(v.ctx, v.who, v.period())
	if err != nil {
		return err
	}
	underWay := review.BatchQuery{States: []review.BatchState{review.BatchRunning, review.BatchHalted}, Limit: overviewBatches}
	page, err := v.review.Batches(v.ctx, v.who, underWay)
	if err != nil {
		return err
	}
	return v.render(views.Overview(overview, page.Batches))
}

func showDelays(v *visit) error {
	delays, err := v.review.Delays(v.ctx, v.who)
	if err != nil {
		return err
	}
	return v.render(views.Delays(delays))
}

func showRejections(v *visit) error {
	rejections, err := v.review.Rejections(v.ctx, v.who, v.period())
	if err != nil {
		return err
	}
	return v.render(views.Rejections(rejections))
}
