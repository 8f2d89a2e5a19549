package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A page ends early at either bound, since each missing delivery costs a request and may be 25 MB.
const (
	githubPageDeliveries = 20
	githubPageBytes      = 8 << 20
)

var githubHook = regexp.MustCompile(`^(repos/[\w-]+/\.?[\w-][\w.-]*|orgs/[\w-]+)/hooks/\d+$`)

type githubAPI struct {
	*github
	fetcher
	hook string
}

func withGitHubAPI(sender *github, s Settings) (Sender, error) {
	hook := strings.Trim(s.Hook, "/ ")
	if s.Hook != "" && !githubHook.MatchString(hook) {
		return nil, &SettingError{"hook", `must be "repos/OWNER/REPO/hooks/ID" or "orgs/ORG/hooks/ID"`}
	}
	client, err := newAPIClient(apiSpec{url: "https://api.github.com", rate: 1, header: githubHeader, refine: refineGitHub}, s)
	switch {
	case err != nil:
		return nil, err
	case client != nil:
		return &githubAPI{sender, fetcher{client, locateGitHub}, hook}, nil
	case hook != "":
		return nil, &SettingError{"hook", "needs an api_key to read the hook's deliveries with"}
	}
	return sender, nil
}

func githubHeader(key string) http.Header {
	header := bearer(key)
	header.Set("Accept", "application/vnd.github+json")
	header.Set("X-Github-Api-Version", "2022-11-28")
	return header
}

// refineGitHub tells rate limits, which may be 403s, from missing permissions.
func refineGitHub(e *APIError, a answer) {
	if e.Status != http.StatusForbidden && e.Status != http.StatusTooManyRequests {
		return
	}
	switch {
	case e.RetryAfter > 0:
	case a.header.Get("X-Ratelimit-Remaining") == "0":
		e.RetryAfter = boundedWait(time.Until(parseTime(a.header.Get("X-Ratelimit-Reset"))).Seconds())
	case e.Class == Throttled || githubSays(a, "rate limit"):
		e.RetryAfter = time.Minute
	default:
		return
	}
	e.Class = Throttled
}

func githubSays(a answer, words string) bool {
	return strings.Contains(strings.ToLower(Text(a.json().Get("message"))), words)
}

// githubPaths has each kind's path within its repository, with payload fields in braces.
var githubPaths = map[string]string{
	"repository":                  "",
	"issue":                       "/issues/{issue.number}",
	"issue_comment":               "/issues/comments/{comment.id}",
	"commit_comment":              "/comments/{comment.id}",
	"pull_request":                "/pulls/{pull_request.number}",
	"pull_request_review":         "/pulls/{pull_request.number}/reviews/{review.id}",
	"pull_request_review_comment": "/pulls/comments/{comment.id}",
	"milestone":                   "/milestones/{milestone.number}",
	"release":                     "/releases/{release.id}",
	"check_run":                   "/check-runs/{check_run.id}",
	"check_suite":                 "/check-suites/{check_suite.id}",
	"workflow_run":                "/actions/runs/{workflow_run.id}",
	"workflow_job":                "/actions/jobs/{workflow_job.id}",
	"deployment":                  "/deployments/{deployment.id}",
	"deployment_status":           "/deployments/{deployment.id}/statuses/{deployment_status.id}",
	"code_scanning_alert":         "/code-scanning/alerts/{alert.number}",
	"dependabot_alert":            "/dependabot/alerts/{alert.number}",
}

func locateGitHub(m Message, e Event) (t target, err error) {
	template, known := githubPaths[e.ObjectKind]
	switch {
	case e.ObjectID == "":
		return t, errNoObject
	case !known:
		return t, errors.New("this kind of GitHub object cannot be retrieved by its id")
	}
	key, repository := githubSubjectOf(m).key, "repository"
	if key == "forkee" {
		repository = key
	}
	field := fromDocument(e, "")
	t.path, err = fillPath("/repos/{"+repository+".owner.login}/{"+repository+".name}"+template, field)
	t.id = field(key + ".id")
	// GitHub also answers 410 when a repository's issues are switched off, which deletes nothing.
	t.tombstone = func(refusal *APIError, a answer) []byte {
		if refusal.Status != http.StatusGone || !githubSays(a, "deleted") {
			return nil
		}
		object := view(e.Document).Get(key)
		return fmt.Appendf(nil, `{"id":%s,"number":%s,"deleted":true}`,
			cmp.Or(object.Get("id").Raw, "null"), cmp.Or(object.Get("number").Raw, "null"))
	}
	return t, err
}

func (a *githubAPI) WithObject(m Message, object []byte) (Message, error) {
	doc, err := a.Document(m)
	if err != nil {
		return m, err
	}
	subject := githubSubjectOf(m)
	if _, known := githubPaths[subject.kind]; !known {
		return m, errNoObject
	}
	changed, err := Message{Body: doc}.withJSON(subject.key, object)
	if err != nil {
		return m, err
	}
	return m.withGitHubPayload(changed.Body, m.isForm()), nil
}

func (m Message) withGitHubPayload(doc []byte, form bool) Message {
	if m.Body = doc; form {
		m.Body = []byte(githubFormField + "=" + url.QueryEscape(string(doc)))
	}
	return m
}

func (a *githubAPI) probe(ctx context.Context) error {
	request := apiRequest{path: "/rate_limit"}
	if a.hook != "" {
		request = apiRequest{path: a.deliveries(), query: url.Values{"per_page": {"1"}}}
	}
	_, err := a.get(ctx, request)
	return err
}

func (a *githubAPI) deliveries() string { return "/" + a.hook + "/deliveries" }

func (a *githubAPI) cannotList() error {
	if a.hook == "" {
		return errors.New("the source has no hook setting to say whose deliveries to read")
	}
	return nil
}

func (*githubAPI) Keeps() time.Duration    { return 3 * 24 * time.Hour }
func (*githubAPI) Interval() time.Duration { return 5 * time.Minute }

// githubAttempt is a row of the deliveries list. Redeliveries share their guid.
type githubAttempt struct{ id, guid string }

// List walks the hook's attempts, newest first. Its cursor is GitHub's own, and the last attempt
// read when a page ended early.
func (a *githubAPI) List(ctx context.Context, r ListRequest) (Page, error) {
	position, _ := url.ParseQuery(r.Cursor) // encoded below
	attempts, next, err := a.attempts(ctx, r, position.Get("cursor"), position.Get("after"))
	if err != nil {
		return Page{}, err
	}
	if attempts, err = onlyMissing(ctx, r, attempts); err != nil {
		return Page{}, err
	}
	var page Page
	size := 0
	for i, attempt := range attempts {
		if i == githubPageDeliveries || size > githubPageBytes {
			position.Set("after", attempts[i-1].id)
			page.Next = position.Encode()
			return page, nil
		}
		m, err := a.delivery(ctx, r, attempt)
		if refusal, ok := errors.AsType[*APIError](err); ok && refusal.Class == NotFound {
			continue // it has expired since it was listed
		}
		if err != nil {
			return Page{}, err
		}
		page.Messages, size = append(page.Messages, m), size+len(m.Body)
	}
	if next != "" {
		page.Next = url.Values{"cursor": {next}}.Encode()
	}
	return page, nil
}

var githubNextLink = regexp.MustCompile(`<([^>]*)>;\s*rel="next"`)

// attempts returns one attempt for each wanted event on a page, and the next page's cursor.
func (a *githubAPI) attempts(ctx context.Context, r ListRequest, cursor, after string) (attempts []githubAttempt, next string, err error) {
	query := url.Values{"per_page": {"100"}}
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	list, err := a.getPaced(ctx, r, apiRequest{path: a.deliveries(), query: query})
	if err != nil {
		return nil, "", err
	}
	if !list.json().IsArray() {
		return nil, "", errNotAList
	}
	seen, pastWindow := map[string]bool{}, false
	for row := range list.json().Values() {
		attempt := githubAttempt{Text(row.Get("id")), Text(row.Get("guid"))}
		event, at := Text(row.Get("event")), parseTime(Text(row.Get("delivered_at")))
		if at.IsZero() {
			return nil, "", errNotAList
		}
		if !seen[attempt.guid] && event != "ping" && r.covers(at) && r.wants(githubType(event, Text(row.Get("action")))) {
			attempts, seen[attempt.guid] = append(attempts, attempt), true
		}
		if attempt.id == after {
			attempts = nil
		}
		pastWindow = r.startsAfter(at)
	}
	if link := githubNextLink.FindStringSubmatch(list.header.Get("Link")); link != nil && !pastWindow {
		// Only the link's cursor is used: its host and path are not the API's to choose.
		target, err := url.Parse(link[1])
		if err != nil || slices.Contains([]string{"", cursor}, target.Query().Get("cursor")) {
			return nil, "", errNotAList
		}
		next = target.Query().Get("cursor")
	}
	return attempts, next, nil
}

func onlyMissing(ctx context.Context, r ListRequest, attempts []githubAttempt) ([]githubAttempt, error) {
	if r.Missing == nil || len(attempts) == 0 {
		return attempts, nil
	}
	guids := make([]string, len(attempts))
	for i, attempt := range attempts {
		guids[i] = attempt.guid
	}
	missing, err := r.Missing(ctx, guids)
	return slices.DeleteFunc(attempts, func(a githubAttempt) bool { return !slices.Contains(missing, a.guid) }), err
}

// delivery rebuilds the request that GitHub sent, in the hook's own content type.
func (a *githubAPI) delivery(ctx context.Context, r ListRequest, attempt githubAttempt) (Message, error) {
	if !isSegment(attempt.id) {
		return Message{}, errNotAList
	}
	detail, err := a.getPaced(ctx, r, apiRequest{path: a.deliveries() + "/" + url.PathEscape(attempt.id)})
	if err != nil {
		return Message{}, err
	}
	m := newMessage(jsonType, nil)
	for name, value := range detail.json().Get("request.headers").All() {
		m.Header.Set(Text(name), Text(value))
	}
	m.Header.Set(githubDeliveryHeader, attempt.guid)
	m.Header.Set(githubEventHeader, Text(detail.json().Get("event")))
	return a.Keep(m).withGitHubPayload([]byte(detail.json().Get("request.payload").Raw), m.isForm()), nil
}
