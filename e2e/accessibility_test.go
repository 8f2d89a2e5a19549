//go:build accessibility

package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"redrive/internal/demo"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/servertest"
	"redrive/web/auth"
	"redrive/web/console"
)

var (
	axePath  = flag.String("axe", "", "axe-core's axe.min.js")
	pictures = flag.String("pictures", "", "a directory for a screenshot of everything that is checked")
)

// notPages are the router's GET routes that answer with something else.
var notPages = []string{"/events/news"}

const runAxe = `axe.run({runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"], resultTypes: ["violations"], preload: false})
	.then(({violations}) => violations.flatMap((rule) => rule.nodes.map((node) => rule.id + " at " + node.target + ": " + node.failureSummary)))`

// inspector checks pages, and remembers which.
type inspector struct {
	*visitor
	axe     string
	checked []string
}

func (i *inspector) violations() []string {
	i.t.Helper()
	// Evaluated, because the content security policy forbids another script.
	if !i.evaluate[bool](`"axe" in window`) {
		i.run(chromedp.Evaluate[chromedp.Void](i.axe))
	}
	return i.evaluate[[]string](runAxe)
}

// check looks at the page in both themes, narrow and wide.
func (i *inspector) check(name string) {
	i.t.Helper()
	for _, width := range []int64{320, 1280} {
		i.resize(width, 800)
		for _, theme := range []string{"dark", "light"} {
			i.prefers(theme)
			for _, violation := range i.violations() {
				i.t.Errorf("%s, %s, %d px: %s", name, theme, width, violation)
			}
			if *pictures != "" {
				file := filepath.Join(*pictures, fmt.Sprintf("%s-%s-%d.png", strings.ReplaceAll(name, " ", "-"), theme, width))
				assert.NoError(i.t, os.WriteFile(file, i.run(chromedp.FullScreenshot(100)), 0o644))
			}
		}
		if i.evaluate[bool](`document.documentElement.scrollWidth > innerWidth`) {
			i.t.Errorf("%s scrolls sideways at %d px", name, width)
		}
	}
	i.checked = append(i.checked, i.evaluate[string](`location.pathname`))
}

func (i *inspector) checkAt(address, name string) {
	i.t.Helper()
	i.open(address)
	i.check(name)
}

// checkEvent finds a customer's event by its type, and returns its path.
func (i *inspector) checkEvent(email, eventType, name string) string {
	i.t.Helper()
	i.looksUp(email)
	i.pressIn(eventType, "evt_")
	i.check(name)
	return i.location()
}

func TestEveryPageIsAccessible(t *testing.T) {
	axe, err := os.ReadFile(*axePath)
	if err != nil {
		t.Fatalf("run this with `make accessibility`: %v", err)
	}
	sso := startIssuer(t)
	s := startDemo(t, 200, sso.settings())
	i := &inspector{visitor: s.visit(), axe: string(axe)}

	i.open(s.ShopURL)
	i.evaluate[chromedp.Void](`document.body.append(document.createElement("button"))`)
	if len(i.violations()) == 0 {
		t.Fatal("axe-core misses a button without a name")
	}

	i.checkAt(auth.SignInPath, "sign in")
	sso.signIn(i.visitor, "marketing", "/")
	i.check("no grant")
	i.checkAt(s.link("support"), "sign-in link")
	i.checkAt(auth.LinkPath+"?token=spent", "spent link")
	i.awaitRollback()
	i.checkSupport()
	i.signIn("administrator")
	i.checkBoards()
	i.checkEvents()
	i.checkBatches()
	i.checkAuditAndErasure()
	i.checkAt(s.ShopURL, "sample shop")
	i.checkEmptyInstallation()

	for _, route := range console.Routes() {
		fits := func(checked string) bool {
			ok, _ := path.Match(routeParameter.ReplaceAllString(route.Path, "*"), checked)
			return ok
		}
		if route.Method == http.MethodGet && !slices.Contains(notPages, route.Path) && !slices.ContainsFunc(i.checked, fits) {
			t.Errorf("%s was not checked: add it to this test", route.Path)
		}
	}
	t.Logf("checked %d pages, each four ways", len(i.checked))
}

func (i *inspector) checkSupport() {
	i.signIn("support")
	i.checkAt("/lookup", "lookup")
	i.looksUp("nobody@example.com")
	i.check("lookup without result")
	i.looksUp(demo.NoAccessEmail)
	i.check("lookup with result")
	i.fill("Ticket link", "https://help.example.com/tickets/7421")
	i.press("Escalate")
	i.check("event as support")
	i.checkAt("/audit", "not allowed")
	i.checkAt("/nowhere", "not found")
}

func (i *inspector) checkBoards() {
	i.checkAt("/", "overview")
	i.shortcut("?")
	i.check("shortcuts")
	for _, page := range []string{"delays", "rejections", "me", "events", "review"} {
		i.checkAt("/"+page, page)
	}
	i.pressIn(addressError, "HTTP 422")
	i.check("cause")
	i.checkAt("/events?from=yesterday", "refused filter")
	i.checkAt("/sources/billing/reconcile", "reconcile")
	i.checkAt("/routes/fulfilment/pause", "pause")
	i.fill("Reason", "Bad deploy")
	i.enter()
	i.checkAt("/routes/fulfilment/resume", "resume")
}

func (i *inspector) checkEvents() {
	late := i.checkEvent(demo.LateGiftEmail, "checkout", "late event")
	for _, action := range []string{"replay", "refetch", "mark-done", "reveal", "escalate", "dismiss"} {
		i.checkAt(late+"/"+action, action)
	}
	i.fill("Reason", "Sent by hand")
	i.enter()
	i.checkAt(late+"/restore", "restore")
	i.checkAt(i.checkEvent("duplicate@example.com", "checkout", "repeated event")+"/force", "force")
	i.checkEvent("conflict@example.com", "Conflict", "conflict")
	i.checkEvent("held@example.com", "charge.refunded", "held event")
	i.checkEvent("out-of-order@example.com", "subscription.created", "refetched event")
}

func (i *inspector) checkBatches() {
	i.checkAt("/batches/new", "new batch")
	i.settlesCrashes()
	i.check("preview of unknown outcomes")
	i.previews(addressError)
	i.check("preview")
	i.previews(schemaError)
	i.fill("Reason", "The deploy is rolled back")
	i.press("Try 10 first")
	i.sees("10 succeeded")
	i.check("batch after its trial")
	i.fill("Events a second", "1")
	i.press("Replay the remaining")
	i.check("running batch")
	i.checkAt("/batches", "batches")
}

func (i *inspector) checkAuditAndErasure() {
	i.checkAt("/audit", "audit")
	i.checkAt("/audit/access", "who could replay")
	i.checkAt("/erasure", "erasure")
	i.fill("Email, customer id", "retried@example.com")
	i.enter()
	i.check("erasure preview")
	i.fill("Reason", "The customer asked")
	i.enter()
	i.check("erasure receipt")
}

func (i *inspector) checkEmptyInstallation() {
	empty := servertest.Start(i.t, servertest.Options{})
	i.open(empty.SignInLink("operator"))
	i.press("Sign in")
	i.check("set-up checklist")
	i.checkAt(empty.ConsoleURL+"/events", "no events")
}
