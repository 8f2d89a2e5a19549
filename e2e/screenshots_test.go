//go:build screenshots

package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"redrive/internal/demo"
	"redrive/internal/testkit/assert"
)

func TestRetakeScreenshots(t *testing.T) {
	s := startDemo(t, 40_000, "")
	v := s.visit()
	v.patience = 5 * time.Minute
	v.awaitRollback()
	take := func(name, theme string, height int64) {
		v.prefers(theme)
		v.resize(1360, height)
		v.evaluate[chromedp.Void](`document.activeElement.blur(), scrollTo(0, 0)`)
		assert.NoError(t, os.WriteFile(filepath.Join("..", "docs", "images", name+".png"), v.run(chromedp.CaptureScreenshot()), 0o644))
	}

	v.signIn("operator")
	take("overview", "light", 812)

	v.signIn("support")
	v.looksUp(demo.NoAccessEmail)
	take("lookup", "light", 860)
	v.fill("Ticket link", "https://help.example.com/tickets/7421")
	v.press("Escalate")

	v.signIn("operator")
	v.open("/review")
	take("review", "dark", 860)
	v.press("Replay all")
	take("batch", "light", 860)
}
