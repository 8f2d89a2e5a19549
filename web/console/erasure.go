package console

import (
	"redrive/internal/config"
	"redrive/internal/review"
	"redrive/web/views"
)

func askErasure(v *visit) error {
	if err := v.require(config.PayloadErase, ""); err != nil {
		return err
	}
	return v.render(views.FindErasure(v.form))
}

func previewErasure(v *visit) error {
	erasure, err := v.review.PreviewErasure(v.ctx, v.who, review.ErasureRequest{Value: v.form.Get("value")})
	return v.conclude(err, askErasure, views.ErasurePath(erasure.ID), "")
}

func showErasure(v *visit) error {
	erasure, err := v.review.Erasure(v.ctx, v.who, v.id())
	if err != nil {
		return err
	}
	return v.render(views.Erasure(erasure, v.form))
}

func erase(v *visit) error {
	f := v.fields()
	_, err := v.review.Erase(v.ctx, v.who, v.id(), review.ErasureConfirmation{Reason: f.text("reason"), DismissUnresolved: f.ticked("dismiss_unresolved")})
	return v.conclude(err, showErasure, views.ErasurePath(v.id()), "")
}
