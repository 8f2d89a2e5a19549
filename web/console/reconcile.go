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
	request := review.ReconcileRequest{Reason: f.text("reason")}
	// Whichever button sends a time, it is only counted, until the count's own button confirms it.
	if since := f.instant("since", false); !since.IsZero() {
		request.Since, request.DryRun = &since, f.word("going") != "back"
	} else if f.word("going") != "" {
		f.refuse("Say how far back to go.")
	}
	err := f.err
	if err == nil {
		_, err = v.review.Reconcile(v.ctx, v.who, v.name(), request)
	}
	return v.conclude(err, askReconcile, views.ReconcilePath(v.name()), views.DoneReconciled)
}
