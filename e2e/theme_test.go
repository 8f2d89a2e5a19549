//go:build accessibility || screenshots

package e2e

import (
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"redrive/internal/testkit/assert"
)

// prefers sets the system's theme, light or dark, without a transition.
func (v *visitor) prefers(theme string) {
	_, err := chromedp.Call(v.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: theme}, {Name: "prefers-reduced-motion", Value: "reduce"},
	}})
	assert.NoError(v.t, err)
}
