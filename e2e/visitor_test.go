package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/browsertest"
)

const maxTabStops = 300

// visitor is someone at a browser who has a keyboard and no pointer.
// Any script error or breach of the content security policy fails the test.
type visitor struct {
	t        *testing.T
	tab      context.Context
	site     *site
	patience time.Duration
}

func (s *site) visit() *visitor {
	t := s.t
	v := &visitor{t: t, tab: browsertest.Open(t), site: s, patience: time.Minute}
	_, err := chromedp.Call(v.tab, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	assert.NoError(t, err)
	v.resize(1280, 800)

	listening, stop := context.WithCancel(v.tab)
	messages, ended := chromedp.Console(listening), make(chan struct{})
	go func() {
		defer close(ended)
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type == chromedp.ConsoleInfo || m.Type == chromedp.ConsoleDebug {
				continue
			}
			// A refusal's own status is logged too, and is no fault of the page.
			if m.Source != "network" || strings.Contains(m.URL, "/static/") || strings.Contains(m.Text, "status of 5") {
				t.Errorf("the browser's console says: %s (%s)", m.Text, m.URL)
			}
		}
	}()
	t.Cleanup(func() {
		stop()
		<-ended
	})
	return v
}

func (v *visitor) run[T any](action chromedp.Action[T]) T {
	v.t.Helper()
	ctx, cancel := context.WithTimeout(v.tab, v.patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	assert.NoError(v.t, err)
	return result
}

func (v *visitor) evaluate[T any](format string, args ...any) T {
	v.t.Helper()
	return v.run(chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

func (v *visitor) resize(width, height int64) { v.run(chromedp.EmulateViewport(width, height)) }

func (v *visitor) text() string { return v.evaluate[string](`document.body.innerText`) }

func (v *visitor) location() string {
	return v.evaluate[string](`location.pathname + location.search`)
}

func (v *visitor) value(id string) string {
	return v.evaluate[string](`document.getElementById(%q).value`, id)
}

// navigates does something that loads a page, and waits until the page has placed the focus.
func (v *visitor) navigates(action chromedp.Action[chromedp.Void]) {
	v.t.Helper()
	ctx, cancel := context.WithTimeout(v.tab, v.patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, action)
	assert.NoError(v.t, err)
	v.until("the focus is placed", func() bool {
		return v.evaluate[bool](`document.readyState === "complete" &&
			(location.hash !== "" || !document.querySelector("main [autofocus]") || document.activeElement !== document.body)`)
	})
}

// open takes a URL, or a path in the console.
func (v *visitor) open(address string) {
	v.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = v.site.url(address)
	}
	v.navigates(chromedp.Navigate(address))
}

func (v *visitor) signIn(role string) {
	v.t.Helper()
	v.open(v.site.link(role))
	v.press("Sign in")
}

func (v *visitor) until(what string, holds func() bool) {
	v.t.Helper()
	for deadline := time.Now().Add(v.patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			v.t.Fatalf("gave up waiting until %s. %s says:\n%s", what, v.location(), v.text())
		}
	}
}

// sees waits for phrases, which may come by a live update.
func (v *visitor) sees(phrases ...string) {
	v.t.Helper()
	for _, phrase := range phrases {
		v.until(fmt.Sprintf("the page says %q", phrase), func() bool { return strings.Contains(v.text(), phrase) })
	}
}

// repeats does something again and again until the page says a phrase.
func (v *visitor) repeats(step func(), phrase string) {
	v.t.Helper()
	v.until(fmt.Sprintf("the page says %q", phrase), func() bool {
		step()
		return strings.Contains(v.text(), phrase)
	})
}

func (v *visitor) reloadsUntil(address, phrase string) {
	v.t.Helper()
	v.repeats(func() { v.open(address) }, phrase)
}

func (v *visitor) neverSees(phrases ...string) {
	v.t.Helper()
	page := v.evaluate[string](`document.documentElement.outerHTML`)
	for _, phrase := range phrases {
		if strings.Contains(page, phrase) {
			v.t.Errorf("%s shows %q", v.location(), phrase)
		}
	}
}

func (v *visitor) keys(keys string) { v.run(chromedp.KeyEvent(keys)) }

// shortcut sends no character, which chromedp would type even though the page has prevented that.
func (v *visitor) shortcut(key string) {
	_, err := chromedp.Call(v.tab, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key})
	assert.NoError(v.t, err)
}

func (v *visitor) enter() {
	v.t.Helper()
	v.navigates(chromedp.KeyEvent(kb.Enter))
}

// tabTo presses Tab until it reaches a control whose name starts with name, in a row that mentions inRow.
func (v *visitor) tabTo(name, inRow string) {
	v.t.Helper()
	for range maxTabStops {
		if v.evaluate[bool](`((control, name, inRow) => control !== document.body &&
			(control.ariaLabel ?? (control.labels?.[0] ?? control).textContent).replace(/\s+/g, " ").trim().startsWith(name) &&
			(control.closest("tr, li")?.textContent ?? "").includes(inRow))(document.activeElement, %q, %q)`, name, inRow) {
			return
		}
		v.keys(kb.Tab)
	}
	v.t.Fatalf("Tab does not reach %q %s. %s says:\n%s", name, inRow, v.location(), v.text())
}

// press follows a link or submits a form.
func (v *visitor) press(name string) {
	v.t.Helper()
	v.pressIn("", name)
}

func (v *visitor) pressIn(row, name string) {
	v.t.Helper()
	v.tabTo(name, row)
	v.enter()
}

// fill pastes into a field. Tabbing to a one-line field has selected what it held.
func (v *visitor) fill(label, text string) {
	v.t.Helper()
	v.tabTo(label, "")
	_, err := chromedp.Call(v.tab, input.InsertText, input.InsertTextParams{Text: text})
	assert.NoError(v.t, err)
}

// looksUp needs no script.
func (v *visitor) looksUp(value string) {
	v.t.Helper()
	v.open("/lookup")
	v.fill("Email, customer id", value)
	v.enter()
}
