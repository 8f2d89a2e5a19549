package stripemock

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"redrive/internal/provider/apimock"
)

const retention = 30 * 24 * time.Hour

type event struct {
	id, eventType, account string
	thin                   bool
	created                time.Time
	body                   string
}

// AddEvent puts a snapshot or thin event on record, under the account that its body names.
// It changes no object.
func (a *API) AddEvent(body []byte) {
	doc := gjson.Parse(string(body))
	e := event{
		id: doc.Get("id").Str, eventType: doc.Get("type").Str, account: doc.Get("account").Str + doc.Get("context").Str,
		thin: doc.Get("object").Str == "v2.core.event", created: time.Unix(doc.Get("created").Int(), 0), body: doc.Raw,
	}
	if e.thin {
		e.created = doc.Get("created").Time()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.events = slices.Insert(a.events, sort.Search(len(a.events), func(i int) bool { return a.events[i].created.After(e.created) }), e)
}

// filter is a list request's parameters.
type filter struct {
	account  string
	thin     bool
	from, to time.Time
	types    []string
	pattern  string
	limit    int
	after    string
}

func parseFilter(query url.Values, account string, thin bool) (filter, error) {
	f := filter{account: account, thin: thin, limit: 10}
	for name, values := range query {
		var err error
		switch value := values[0]; {
		case name == "limit":
			if f.limit, err = strconv.Atoi(value); f.limit < 1 || f.limit > 100 {
				err = errors.New("must be from 1 to 100")
			}
		case name == "created[gte]":
			f.from, err = parseCreated(value, thin)
		case name == "created[lte]":
			f.to, err = parseCreated(value, thin)
		case strings.HasPrefix(name, "types["):
			f.types = append(f.types, values...)
		case name == "type" && !thin:
			f.pattern = value
		case name == "starting_after" && !thin, name == "page" && thin:
			f.after = value
		default:
			err = errors.New("unknown parameter")
		}
		if err != nil {
			return f, fmt.Errorf("%s: %w", name, err)
		}
	}
	if len(f.types) > 20 || len(f.types) > 0 && f.pattern != "" {
		return f, errors.New("give either type or up to 20 types")
	}
	return f, nil
}

func parseCreated(text string, thin bool) (time.Time, error) {
	if thin {
		return time.Parse(time.RFC3339, text)
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	return time.Unix(seconds, 0), err
}

func (f filter) takes(e event) bool {
	fits, _ := path.Match(cmp.Or(f.pattern, "*"), e.eventType)
	return fits && e.account == f.account && e.thin == f.thin && time.Since(e.created) < retention &&
		!e.created.Before(f.from) && (f.to.IsZero() || !e.created.After(f.to)) &&
		(len(f.types) == 0 || slices.Contains(f.types, e.eventType))
}

// page returns events newest first, joined by commas, and the last one's id if there are more.
func (a *API) page(query url.Values, account string, thin bool) (data, more string, err error) {
	f, err := parseFilter(query, account, thin)
	if err != nil {
		return "", "", err
	}
	a.mu.RLock()
	defer a.mu.RUnlock()
	end := len(a.events)
	if f.after != "" {
		if end = slices.IndexFunc(a.events, func(e event) bool { return e.id == f.after }); end < 0 {
			return "", "", errors.New("no such event to start after")
		}
	}
	var bodies []string
	last := ""
	for _, e := range slices.Backward(a.events[:end]) {
		if !f.takes(e) {
			continue
		}
		if len(bodies) == f.limit {
			more = last
			break
		}
		bodies, last = append(bodies, e.body), e.id
	}
	return strings.Join(bodies, ","), more, nil
}

func (a *API) listSnapshots(w http.ResponseWriter, query url.Values, account string) {
	data, more, err := a.page(query, account, false)
	if err != nil {
		refuse(w, http.StatusBadRequest, invalidRequest, "", err.Error())
		return
	}
	apimock.Reply(w, http.StatusOK, fmt.Sprintf(`{"object":"list","url":"/v1/events","has_more":%t,"data":[%s]}`, more != "", data))
}

func (a *API) listThin(w http.ResponseWriter, query url.Values, account string) {
	data, more, err := a.page(query, account, true)
	if err != nil {
		refuse(w, http.StatusBadRequest, invalidRequest, "invalid_fields", err.Error())
		return
	}
	next := "null"
	if more != "" {
		query.Set("page", more)
		next = strconv.Quote("/v2/core/events?" + query.Encode())
	}
	apimock.Reply(w, http.StatusOK, fmt.Sprintf(`{"data":[%s],"next_page_url":%s,"previous_page_url":null}`, data, next))
}
