package console

import (
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/review"
	"redrive/web/views"
)

func listEvents(v *visit) error {
	f := v.fields()
	filter, paging := f.filter(), f.paging(review.AttentionFirst)
	list, err := review.EventList{}, f.err
	if err == nil {
		list, err = v.review.Events(v.ctx, v.who, filter, paging)
	}
	if v.refused(err) {
		filter = review.Filter{}
		list.Options, err = v.review.FilterOptions(v.ctx, v.who)
	}
	if err != nil {
		return err
	}
	return v.render(views.Events(list, filter, v.form))
}

func countNews(v *visit) error {
	f := v.fields()
	filter := f.filter()
	if f.err != nil {
		return f.err
	}
	news, err := v.review.NewSince(v.ctx, v.who, filter, f.text("mark"))
	if err != nil {
		return err
	}
	v.send(plainText, []byte(views.News(news)))
	return nil
}

func showEvent(v *visit) error {
	event, err := v.review.Event(v.ctx, v.who, v.id())
	if err != nil {
		return err
	}
	return v.render(views.Event(event, v.form))
}

// eventFor reads the event for a form that needs a permission.
func (v *visit) eventFor(permission config.Permission) (review.EventDetail, error) {
	event, err := v.review.Event(v.ctx, v.who, v.id())
	if err != nil {
		return event, err
	}
	return event, v.require(permission, event.Source)
}

func confirm(action views.EventAction) func(*visit) error {
	return func(v *visit) error {
		event, err := v.eventFor(action.Needs)
		if err != nil {
			return err
		}
		return v.render(views.Confirm(action, event, v.form))
	}
}

func act(action views.EventAction) func(*visit) error {
	return func(v *visit) error {
		f := v.fields()
		request := review.ActionRequest{
			Reason: f.text("reason"), Force: action.Is(views.Force),
			Route: f.text("route"), SideEffects: config.SideEffects(f.text("side_effects")),
		}
		if f.text("revision") != "" {
			request.Revision = new(int32(f.integer("revision")))
		}
		kind := action.Action
		if request.Force && f.ticked("refetch") {
			kind = audit.Refetch
		}
		err := f.err
		if err == nil {
			_, err = v.review.Act(v.ctx, v.who, v.id(), kind, request)
		}
		return v.conclude(err, confirm(action), views.EventPath(v.id()), action.Done)
	}
}

// reveal answers in plain text whatever the sender declared, so that no browser runs a payload.
func reveal(v *visit) error {
	revealed, err := v.review.Reveal(v.ctx, v.who, v.id(), v.form.Get("reason"))
	if v.refused(err) {
		return confirm(views.Reveal)(v)
	}
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	v.send(plainText, revealed.Body)
	return nil
}

func noteEvent(v *visit) error {
	err := v.review.NoteEvent(v.ctx, v.who, v.id(), review.NoteRequest{Text: v.form.Get("text")})
	return v.conclude(err, showEvent, views.EventPath(v.id()), views.DoneNoted)
}

func askEscalation(v *visit) error {
	event, err := v.eventFor(config.EventsNote)
	if err != nil {
		return err
	}
	return v.render(views.Escalate(event, v.form))
}

func escalate(v *visit) error {
	_, err := v.review.Escalate(v.ctx, v.who, v.id(), review.EscalateRequest{Text: v.form.Get("text"), Ticket: v.form.Get("ticket")})
	return v.conclude(err, askEscalation, views.EventPath(v.id()), views.DoneEscalated)
}
