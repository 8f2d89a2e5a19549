package console

import (
	"redrive/internal/review"
	"redrive/web/views"
)

func listCauses(v *visit) error {
	f := v.fields()
	filter := review.CauseFilter{
		Source: f.text("source"), Route: f.text("route"),
		Mine: f.word("assignee") == "me", Unassigned: f.word("assignee") == "none",
	}
	list, err := v.review.Causes(v.ctx, v.who, filter)
	if err != nil {
		return err
	}
	return v.render(views.Review(list, filter, v.form))
}

func showCause(v *visit) error {
	cause, err := v.review.Cause(v.ctx, v.who, v.id())
	if err != nil {
		return err
	}
	return v.render(views.Cause(cause, v.form))
}

func triageCause(v *visit) error {
	f := v.fields()
	request := review.TriageRequest{Assignee: new(f.text("assignee")), Status: new(review.CauseStatus(f.word("status")))}
	if f.ticked("take") {
		request = review.TriageRequest{Assignee: &v.who.Actor.Name, Status: new(review.CauseInvestigating)}
	}
	return v.conclude(v.review.TriageCause(v.ctx, v.who, v.id(), request), showCause, views.CausePath(v.id()), views.DoneSaved)
}

func noteCause(v *visit) error {
	err := v.review.NoteCause(v.ctx, v.who, v.id(), review.NoteRequest{Text: v.form.Get("text")})
	return v.conclude(err, showCause, views.CausePath(v.id()), views.DoneNoted)
}
