package console

import (
	"redrive/internal/config"
	"redrive/internal/review"
	"redrive/web/views"
)

func askLookup(v *visit) error {
	if err := v.require(config.EventsLookup, ""); err != nil {
		return err
	}
	return v.render(views.Lookup(nil, v.form))
}

// lookUp answers the POST itself: a redirect would need the value in a URL.
func lookUp(v *visit) error {
	result, err := v.review.Lookup(v.ctx, v.who, v.form.Get("value"), review.Paging{Cursor: v.form.Get("cursor")})
	if v.refused(err) {
		return askLookup(v)
	}
	if err != nil {
		return err
	}
	return v.render(views.Lookup(&result, v.form))
}
