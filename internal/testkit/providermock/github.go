package providermock

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"redrive/internal/provider"
	"redrive/internal/provider/apimock"
)

// GitHubHook is the one hook whose deliveries the GitHub mock lists.
const GitHubHook = "repos/example/shop/hooks/1"

// GitHub imitates the REST API. Its resources have paths such as "/repos/example/shop/issues/7".
type GitHub struct {
	*apimock.Controls
	Endpoint
	resources

	mu         sync.Mutex
	deliveries []Delivery // an attempt's id is its index plus one
	deleted    map[string]bool
	moved      map[string]string
}

// Delivery is one attempt to deliver an event. A redelivery repeats the GUID.
type Delivery struct {
	GUID, Event string
	At          time.Time
	Payload     []byte
	Form        bool // the hook's content type is a form
}

// NewGitHub starts a GitHub API that allows 5,000 requests an hour, until the test ends.
func NewGitHub(t testing.TB) *GitHub {
	g := &GitHub{Controls: apimock.NewControls(5000.0/3600, 5000), deleted: map[string]bool{}, moved: map[string]string{}}
	g.Endpoint = Endpoint{serve(t, g), "github_pat_mock", "mock-secret"}
	return g
}

// Settings configures a source to fetch from the mock and to list its hook.
func (g *GitHub) Settings() provider.Settings {
	s := g.Endpoint.Settings()
	s.Hook = GitHubHook
	return s
}

// AddDelivery records an attempt. Add them oldest first.
func (g *GitHub) AddDelivery(d Delivery) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.deliveries = append(g.deliveries, d)
}

// DeleteIssue makes a path answer 410.
func (g *GitHub) DeleteIssue(path string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.deleted[path] = true
}

// Move makes a path answer 301, as after a rename or a transfer.
func (g *GitHub) Move(path, location string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.moved[path] = location
}

func (g *GitHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	trouble := g.Admit(r)
	g.mu.Lock()
	defer g.mu.Unlock()
	attempt, isDelivery := strings.CutPrefix(r.URL.Path, "/"+GitHubHook+"/deliveries")
	object, found := g.resource(r.URL.Path)
	switch {
	case trouble == apimock.Down:
		githubError(w, http.StatusBadGateway, "Server Error")
	case r.UserAgent() == "":
		githubError(w, http.StatusForbidden, "A User-Agent header is required")
	case r.Header.Get("Authorization") != "Bearer "+g.Key:
		githubError(w, http.StatusUnauthorized, "Bad credentials")
	case !slices.Contains([]string{"", "2022-11-28", "2026-03-10"}, r.Header.Get("X-Github-Api-Version")):
		githubError(w, http.StatusBadRequest, "Unsupported API version")
	case trouble == apimock.Throttled:
		w.Header().Set("X-Ratelimit-Remaining", "0")
		w.Header().Set("X-Ratelimit-Reset", strconv.FormatInt(time.Now().Unix()+2, 10))
		githubError(w, http.StatusForbidden, "API rate limit exceeded")
	case r.URL.Path == "/rate_limit":
		apimock.Reply(w, http.StatusOK, `{"rate":{"limit":5000}}`)
	case isDelivery && attempt == "":
		g.list(w, r)
	case isDelivery:
		g.detail(w, attempt[1:])
	case g.deleted[r.URL.Path]:
		githubError(w, http.StatusGone, "This issue was deleted")
	case g.moved[r.URL.Path] != "":
		w.Header().Set("Location", g.moved[r.URL.Path])
		githubError(w, http.StatusMovedPermanently, "Moved Permanently")
	case found:
		apimock.Reply(w, http.StatusOK, object)
	default:
		githubError(w, http.StatusNotFound, "Not Found")
	}
}

func githubError(w http.ResponseWriter, status int, message string) {
	apimock.Reply(w, status, fmt.Sprintf(`{"message":%q,"status":"%d"}`, message, status))
}

func (g *GitHub) kept(id int) bool {
	return id >= 1 && id <= len(g.deliveries) && time.Since(g.deliveries[id-1].At) < 3*24*time.Hour
}

// summary is the fields of an attempt that the list and the detail share.
func (g *GitHub) summary(id int) string {
	d := g.deliveries[id-1]
	redelivery := slices.ContainsFunc(g.deliveries[:id-1], func(earlier Delivery) bool { return earlier.GUID == d.GUID })
	return fmt.Sprintf(`"id":%d,"guid":%q,"delivered_at":%q,"redelivery":%t,"status_code":502,"event":%q,"action":%s`,
		id, d.GUID, d.At.UTC().Format(time.RFC3339), redelivery, d.Event, cmp.Or(gjson.GetBytes(d.Payload, "action").Raw, "null"))
}

func (g *GitHub) list(w http.ResponseWriter, r *http.Request) {
	size, id := pageSize(r, 30, 100), len(g.deliveries)
	if cursor := r.FormValue("cursor"); cursor != "" {
		if _, err := fmt.Sscanf(cursor, "v1_%d", &id); err != nil {
			githubError(w, http.StatusBadRequest, "Invalid cursor")
			return
		}
	}
	var rows []string
	for ; g.kept(id) && len(rows) < size; id-- {
		rows = append(rows, "{"+g.summary(id)+"}")
	}
	if g.kept(id) {
		// Like GitHub's, the link names the repository by its id.
		w.Header().Set("Link", fmt.Sprintf(`<http://%s/repositories/1/hooks/1/deliveries?per_page=%d&cursor=v1_%d>; rel="next"`, r.Host, size, id))
	}
	apimock.Reply(w, http.StatusOK, "["+strings.Join(rows, ",")+"]")
}

func (g *GitHub) detail(w http.ResponseWriter, attempt string) {
	id, _ := strconv.Atoi(attempt)
	if !g.kept(id) {
		githubError(w, http.StatusNotFound, "Not Found")
		return
	}
	d, contentType := g.deliveries[id-1], "application/json"
	if d.Form {
		contentType = "application/x-www-form-urlencoded"
	}
	apimock.Reply(w, http.StatusOK, fmt.Sprintf(`{%s,"request":{"headers":{"Accept":"*/*","content-type":%q,"X-GitHub-Delivery":%q,`+
		`"X-GitHub-Event":%q,"X-GitHub-Hook-ID":"1","X-Hub-Signature-256":"sha256=00"},"payload":%s},"response":{"headers":{},"payload":""}}`,
		g.summary(id), contentType, d.GUID, d.Event, d.Payload))
}

// pageSize reads per_page. Both GitHub and Paddle lower a size that is too large.
func pageSize(r *http.Request, usual, most int) int {
	if size, err := strconv.Atoi(r.FormValue("per_page")); err == nil && size > 0 {
		return min(size, most)
	}
	return usual
}
