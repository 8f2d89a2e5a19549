package console_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"redrive/internal/testkit/browsertest"
	"redrive/internal/testkit/servertest"
)

// browser is the console with its script running.
type browser struct {
	t    *testing.T
	tab  context.Context
	base string
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.tab, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for a JavaScript condition, across page loads.
func (b browser) until(condition string) {
	b.t.Helper()
	servertest.Until(b.t, condition, func() bool {
		holds, err := chromedp.Run(b.tab, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+condition+`)`))
		return err == nil && holds
	})
}

func (b browser) open(path string) { b.do(chromedp.Navigate(b.base + path)) }

// hover puts the pointer on an element, and returns an expression for whatever is at that point.
func (b browser) hover(selector string) string {
	b.t.Helper()
	at, err := chromedp.Run(b.tab, chromedp.Evaluate[[2]float64](fmt.Sprintf(
		`(({x, y, width, height}) => [x + width/2, y + height/2])(document.querySelector(%q).getBoundingClientRect())`, selector)))
	if err != nil {
		b.t.Fatal(err)
	}
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[1]))
	b.until(fmt.Sprintf(`one(%q).matches(":hover")`, selector))
	return fmt.Sprintf(`document.elementFromPoint(%v, %v)`, at[0], at[1])
}

func TestScript(t *testing.T) {
	s := newSite(t)
	for i := range 12 {
		s.failed(fmt.Sprint("evt_", i))
	}
	b := browser{t, browsertest.Open(t), s.ConsoleURL}
	b.do(chromedp.Navigate(s.SignInLink("operator")))
	b.until(`document.activeElement.innerText === "Sign in"`)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.until(`one("h1").innerText === "Overview"`)

	t.Log("keys move through a list, tick a row, list themselves and reach the search box")
	b.open("/events")
	b.do(chromedp.KeyEvent("jjjkx"))
	b.until(`document.activeElement.innerText === "evt_10" && one("[data-ticked]").innerText === "1 ticked"`)
	b.do(chromedp.KeyEvent("?"))
	b.until(`one("#shortcuts:popover-open")`)
	b.do(chromedp.KeyEvent("?/jk"))
	b.until(`one("#q").value.endsWith("jk")`) // chromedp types a key even when the page has prevented that

	t.Log("a list counts what is new, and keeps its rows under the pointer")
	underPointer := b.hover("tbody a")
	s.failed("evt_new")
	b.until(`one(".news").innerText === "1 new" && ` + underPointer + `.innerText === "evt_11"`)

	t.Log("a reason takes the focus, unless that would scroll past the risks")
	preview := s.as("operator").get("/review").press("Replay…").path()
	b.do(chromedp.EmulateViewport(360, 400))
	b.open(preview)
	b.until(`scrollY === 0 && document.activeElement === document.body && !one("main [autofocus]")`)
	b.do(chromedp.EmulateViewport(1360, 900))
	b.open(preview)
	b.until(`document.activeElement.id === "reason"`)

	t.Log("a batch updates in place, but not the button under the pointer")
	s.repair()
	running := s.as("operator").get("/review").press("Replay…").press("Replay 13 events", "reason", "Slowly", "rate", "0.01")
	b.open(running.path())
	underPointer = b.hover("#controls button")
	running.press("Halt")
	b.until(`one(".news").innerText === "Show latest" && one("#progress").innerText.includes("Halted by") && ` +
		underPointer + `.closest("button").innerText === "Halt"`)
	b.hover("h1")
	b.until(`one("#controls").innerText.includes("the remaining") && one(".news").innerText === ""`)

	t.Log("shortcuts can be turned off")
	b.open("/me?return_to=" + running.path())
	b.until(`(one("[name=shortcuts]").checked = false, one("#preferences").requestSubmit(), true)`)
	b.until(`one("#progress") && !location.search`)
	b.do(chromedp.KeyEvent("j"))
	b.until(`document.activeElement === document.body`)

	t.Log("a page says when its session has ended")
	if _, err := s.Pool.Exec(t.Context(), `UPDATE redrive.credentials SET expires_at = now()`); err != nil {
		t.Fatal(err)
	}
	b.until(`one(".news").innerText.startsWith("Signed out")`)
}
