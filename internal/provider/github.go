package provider

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	githubSignatureHeader = "X-Hub-Signature-256"
	githubDeliveryHeader  = "X-Github-Delivery"
	githubEventHeader     = "X-Github-Event"
	githubFormField       = "payload"
)

var githubScheme = scheme{sha256.New, hexEncoding, textKey("the webhook's secret", "ghp_", "github_pat_", "gho_", "ghu_", "ghs_")}

// github reads JSON and form deliveries. Only the body is signed: not the id, nor the event's name.
type github struct {
	plainJSON
	listsWithKey
	*signer
}

func newGitHub(s Settings) (Sender, error) {
	sg, err := newSigner(githubScheme, s)
	if err != nil {
		return nil, err
	}
	return withGitHubAPI(&github{signer: sg}, s)
}

func (g *github) Verify(m Message, _ time.Time) error {
	header := m.Header.Get(githubSignatureHeader)
	if header == "" {
		return errMissingSignature
	}
	return g.verify(content{body: m.Body}, tagged(header, ",", "sha256="))
}

func (g *github) Sign(m Message, secret, _ string, _ time.Time) (Message, error) {
	signature, err := g.sign(secret, content{body: m.Body})
	return m.withHeader(githubSignatureHeader, "sha256="+signature), err
}

func (g *github) Handshake(m Message) (Reply, bool) {
	return g.Acknowledge(), m.Header.Get(githubEventHeader) == "ping"
}

func (*github) Keep(m Message) Message { return m.keepingPrefixed("X-Github-") }

func (*github) Document(m Message) ([]byte, error) { return m.formOrJSON(githubFormField) }

// githubSubject says where in the payload an event's object is.
type githubSubject struct {
	kind string
	key  string // the top-level key that holds it
}

// githubSubjects lists the events whose object is not under the event's own name.
var githubSubjects = map[string]githubSubject{
	"issues":                                {"issue", "issue"},
	"issue_comment":                         {"issue_comment", "comment"},
	"commit_comment":                        {"commit_comment", "comment"},
	"discussion_comment":                    {"discussion_comment", "comment"},
	"pull_request_review":                   {"pull_request_review", "review"},
	"pull_request_review_comment":           {"pull_request_review_comment", "comment"},
	"pull_request_review_thread":            {"pull_request", "pull_request"},
	"branch_protection_rule":                {"branch_protection_rule", "rule"},
	"deploy_key":                            {"deploy_key", "key"},
	"fork":                                  {"repository", "forkee"},
	"public":                                {"repository", "repository"},
	"star":                                  {"repository", "repository"},
	"watch":                                 {"repository", "repository"},
	"team_add":                              {"team", "team"},
	"membership":                            {"team", "team"},
	"org_block":                             {"blocked_user", "blocked_user"},
	"installation_repositories":             {"installation", "installation"},
	"integration_installation":              {"installation", "installation"},
	"integration_installation_repositories": {"installation", "installation"},
	"code_scanning_alert":                   {"code_scanning_alert", "alert"},
	"dependabot_alert":                      {"dependabot_alert", "alert"},
	"secret_scanning_alert":                 {"secret_scanning_alert", "alert"},
	"repository_vulnerability_alert":        {"repository_vulnerability_alert", "alert"},
}

func githubSubjectOf(m Message) githubSubject {
	event := m.Header.Get(githubEventHeader)
	return cmp.Or(githubSubjects[event], githubSubject{event, event})
}

var (
	githubLookups = []string{"sender.login", "pusher.email"}
	githubFields  = newFieldSet(githubLookups, strings.Fields(`action ref ref_type sha updated_at
		repository.id repository.pushed_at repository.owner.id organization.id installation.account.id`))
	githubObjectFields = newFieldSet(strings.Fields("id ghsa_id number updated_at completed_at submitted_at published_at started_at created_at"))
)

func (g *github) Parse(m Message) (Event, error) {
	doc, err := g.Document(m)
	if err != nil {
		return Event{}, err
	}
	f, err := githubFields.read(doc)
	if err != nil {
		return Event{}, err
	}
	if !view(doc).IsObject() { // gjson would find the event's object even inside a bare string
		return Event{}, errors.New("the body is not a JSON object")
	}
	event := m.Header.Get(githubEventHeader)
	e := Event{
		ID:      m.Header.Get(githubDeliveryHeader),
		Account: f.text("repository.owner.id", "organization.id", "installation.account.id"),
		Type:    githubType(event, f.text("action")),
	}
	// Refs, commits and alert numbers are unique only within their repository.
	inRepository := func(name string) string {
		if name == "" {
			return ""
		}
		return f.text("repository.id") + ":" + name
	}
	switch event {
	case "push":
		e.ObjectKind, e.ObjectID, e.OccurredAt = "ref", inRepository(opaque(f.text("ref"))), f.time("repository.pushed_at")
	case "create", "delete":
		prefix := "refs/heads/"
		if f.text("ref_type") == "tag" {
			prefix = "refs/tags/"
		}
		e.ObjectKind, e.ObjectID = "ref", inRepository(opaque(prefix+f.text("ref")))
	case "status":
		e.ObjectKind, e.ObjectID, e.OccurredAt = "commit", inRepository(f.text("sha")), f.time("updated_at")
	default:
		subject := githubSubjectOf(m)
		object := githubObjectFields.find(view(doc).Get(gjson.Escape(subject.key)))
		if e.ObjectID = cmp.Or(object.text("id", "ghsa_id"), inRepository(object.text("number"))); e.ObjectID != "" {
			e.ObjectKind = subject.kind
		}
		// The envelope has no time, so the object's latest change stands in for it.
		e.OccurredAt = object.time("updated_at", "completed_at", "submitted_at", "published_at", "started_at", "created_at")
	}
	return f.event(e, githubLookups)
}

func githubType(event, action string) string {
	if event == "" || action == "" {
		return event
	}
	return event + "." + action
}

func (*github) WithEventID(m Message, id string) Message {
	return m.withHeader(githubDeliveryHeader, id)
}

func (*github) LookupPaths() []string { return githubLookups }

// SafePaths leaves out logins, repository and branch names and titles: people's names end up in them.
func (*github) SafePaths() []string {
	return slices.Concat(
		strings.Fields(`action id number state sha before after ref_type created deleted forced commit_oid
			created_at updated_at repository_selection commits.#.id commits.#.timestamp head_commit.id
			head_commit.timestamp repository.owner.id installation.account.id repositories.#.id
			repositories_added.#.id repositories_removed.#.id pages.#.action pages.#.sha build.status
			pull_request.head.sha pull_request.base.sha workflow_job.steps.#.number workflow_job.steps.#.status
			workflow_job.steps.#.conclusion alert.rule.id alert.rule.severity`),
		under(`issue pull_request comment review discussion label milestone release check_run check_suite
			workflow workflow_run workflow_job deployment deployment_status alert security_advisory repository
			forkee organization enterprise installation sender member team key rule project project_card
			project_column projects_v2_item package`,
			`id number type state state_reason status conclusion draft merged locked private archived prerelease
			visibility severity ghsa_id event sha head_sha merge_commit_sha commit_id run_id run_number run_attempt
			workflow_id created_at updated_at closed_at merged_at started_at completed_at submitted_at published_at
			pushed_at dismissed_at fixed_at due_on`),
	)
}

func (*github) sample(eventType string, now time.Time) Message {
	event, action, _ := strings.Cut(cmp.Or(eventType, "issues.opened"), ".")
	m := newMessage(jsonType, []byte(`{"repository":{"id":1,"name":"sample","owner":{"id":1,"login":"example"}}}`)).
		withHeader(githubEventHeader, event).withHeader(githubDeliveryHeader, sampleID(""))
	if action != "" {
		m = m.withText("action", action)
	}
	if event == "push" {
		return m.withText("ref", "refs/heads/main")
	}
	key := gjson.Escape(githubSubjectOf(m).key)
	for _, field := range []string{".id", ".number"} {
		m, _ = m.withJSON(key+field, sampleNumber(now)) // the body above is valid
	}
	return m.withText(key+".updated_at", now.Format(time.RFC3339))
}
