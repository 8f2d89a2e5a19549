package console

import (
	"cmp"
	"slices"

	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/review"
	"redrive/web/views"
)

func askPause(v *visit) error { return v.confirmRoute(true) }

func askResume(v *visit) error { return v.confirmRoute(false) }

func (v *visit) confirmRoute(pause bool) error {
	overview, err := v.review.Overview(v.ctx, v.who, review.PeriodHour)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(overview.Routes, func(r review.RouteHealth) bool { return r.Name == v.name() && r.Configured })
	if i < 0 {
		return fault.New(fault.NotFound, "There is no such route.")
	}
	if err := v.require(config.EventsTriage, overview.Routes[i].Source); err != nil {
		return err
	}
	return v.render(views.PauseRoute(overview.Routes[i], pause, v.form))
}

func pauseRoute(v *visit) error {
	err := v.review.PauseRoute(v.ctx, v.who, v.name(), v.form.Get("reason"))
	return v.conclude(err, askPause, cmp.Or(v.form.Get("return_to"), "/"), views.DonePaused)
}

func resumeRoute(v *visit) error {
	err := v.review.ResumeRoute(v.ctx, v.who, v.name(), v.form.Get("reason"))
	return v.conclude(err, askResume, cmp.Or(v.form.Get("return_to"), "/"), views.DoneResumed)
}
