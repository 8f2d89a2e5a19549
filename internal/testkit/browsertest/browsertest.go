// Package browsertest gives a test a real browser.
package browsertest

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// Open starts a headless Chromium with an empty profile, and returns its tab for chromedp.
// Unless REDRIVE_CHROMIUM names the browser, chromedp finds it. It turns its sandbox off only for root.
func Open(t testing.TB) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.WindowSize(1360, 900), chromedp.WSURLReadTimeout(time.Minute))
	if path := os.Getenv("REDRIVE_CHROMIUM"); path != "" {
		options = append(options, chromedp.ExecPath(path))
	}
	browser, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(closeBrowser)
	tab, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	if err := chromedp.Do(tab, chromedp.Navigate("about:blank")); err != nil {
		t.Fatalf("start Chromium (make test installs it): %v", err)
	}
	return tab
}
