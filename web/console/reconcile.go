package console

import (
	"slices"

	"redrive/internal/fault"
	"redrive/internal/review"
	"redrive/web/views"
)

func askReconcile(v *visit) error {
	overview, err := v.review.Overview(v.ctx, v.who, review.PeriodHour)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(overview.Sources, func(s review.SourceHealth) bool { return s.Name == v.name() })
	if i < 0 {
		return fault.New(fault.NotFound, "There is no such source.")
	}
	latest, err := v.review.LatestReconcile(v.ctx, v.who, v.name())
	if err != nil {
		return err
	}
	return v.render(views.Reconcile(overview.Sources[i], latest, v.form))
}

func reconcile(v *visit) error {
	f := v.fields()
	request := review.ReconcileRequest{Reason: f.text("reason"), DryRun: f.word("going") == "count"}
	if f.word("going") != "" {
		if request.Since = new(f.instant("since", false)); request.Since.IsZero() {
			f.refuse("Say how far back to go.")
		}
	}
	err := f.err
	if err == nil {
		_, err = v.review.Reconcile(v.ctx, v.who, v.name(), request)
	}
	return v.conclude(err, askReconcile, views.ReconcilePath(v.name()), views.DoneReconciled)
}
