package provider

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// templateAPI fetches for standard and hmac sources, from a path that the configuration gives.
type templateAPI struct {
	Sender
	fetcher
	object string
}

func withTemplateAPI(sender Sender, l *layout, s Settings) (Sender, error) {
	spec := apiSpec{rate: 5, header: bearer}
	if name := strings.TrimSpace(s.APIKeyHeader); name != "" {
		if !headerName.MatchString(name) {
			return nil, &SettingError{"api_key_header", "must name an HTTP header"}
		}
		spec.header = func(key string) http.Header { return http.Header{http.CanonicalHeaderKey(name): {key}} }
	}
	client, err := newAPIClient(spec, s)
	switch {
	case err != nil:
		return nil, err
	case client == nil && s.FetchPath == "":
		return sender, nil
	case client == nil:
		return nil, &SettingError{"fetch_path", "needs api_url and api_key"}
	}
	locate, err := parseFetchPath(strings.TrimSpace(s.FetchPath))
	if err != nil {
		return nil, err
	}
	return &templateAPI{sender, fetcher{client, locate}, l.object}, nil
}

// parseFetchPath reads "/orders/{object_id}?fixed=query#key", where key unwraps the answer.
func parseFetchPath(template string) (func(Message, Event) (target, error), error) {
	template, within, _ := strings.Cut(template, "#")
	template, rawQuery, _ := strings.Cut(template, "?")
	query, queryErr := url.ParseQuery(rawQuery)
	literal := placeholder.ReplaceAllString(template, "x")
	_, pathErr := url.PathUnescape(literal)
	if !strings.HasPrefix(template, "/") || literal == template || strings.ContainsAny(literal+rawQuery, "{} ") ||
		queryErr != nil || pathErr != nil || within != "" && !bodyPath.MatchString(within) {
		return nil, &SettingError{"fetch_path", `must be a path below api_url with a placeholder, such as "/orders/{object_id}"`}
	}
	return func(_ Message, e Event) (target, error) {
		path, err := fillPath(template, func(name string) string {
			switch name {
			case "object_id":
				return e.ObjectID
			case "object_kind":
				return e.ObjectKind
			case "account":
				return e.Account
			}
			return fromDocument(e, "")(name)
		})
		return target{path: path, query: query, within: within}, err
	}, nil
}

var errFormObject = errors.New("a form has no place for a fetched object")

func (a *templateAPI) CanFetch(m Message, e Event) error {
	if m.isForm() {
		return errFormObject
	}
	return a.fetcher.CanFetch(m, e)
}

func (a *templateAPI) WithObject(m Message, object []byte) (Message, error) {
	if a.object == wholeBody {
		m.Body = object
		return m, checkJSON(object)
	}
	return m.withJSON(a.object, object)
}

// probe knows no path that must exist, so it passes unless the API is down or refuses the key.
func (a *templateAPI) probe(ctx context.Context) error {
	_, err := a.get(ctx, apiRequest{path: "/"})
	if refusal, ok := errors.AsType[*APIError](err); ok && (refusal.Class == NotFound || refusal.Class == Invalid) {
		return nil
	}
	return err
}
