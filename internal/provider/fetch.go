package provider

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// target is where an event's object is fetched from, and how to find it in the answer.
type target struct {
	apiRequest
	within string // gjson path of the object in the answer; "" for the whole answer
	id     string // the id that the object must have; "" if it has none
	// tombstone, if set, returns a stand-in for the object when a refusal says that it was deleted.
	tombstone func(*APIError, answer) []byte
}

// fetcher is all of a Fetcher but WithObject, given a way to locate an event's object.
type fetcher struct {
	*apiClient
	locate func(Message, Event) (target, error)
}

func (f fetcher) CanFetch(m Message, e Event) error {
	_, err := f.locate(m, e)
	return err
}

func (f fetcher) FetchKey(m Message, e Event) string {
	t, err := f.locate(m, e)
	if err != nil {
		return fmt.Sprintf("%q %q", e.Account, e.ID)
	}
	return fmt.Sprint(t.uri(), " ", t.header) // fmt sorts a map's keys
}

func (f fetcher) Fetch(ctx context.Context, m Message, e Event) ([]byte, error) {
	t, err := f.locate(m, e)
	if err != nil {
		return nil, invalid(err.Error())
	}
	a, err := f.get(ctx, t.apiRequest)
	if refusal, ok := errors.AsType[*APIError](err); ok && t.tombstone != nil {
		if object := t.tombstone(refusal, a); object != nil {
			return object, nil
		}
	}
	if err != nil {
		return nil, err
	}
	object := a.json()
	if t.within != "" {
		object = object.Get(t.within)
	}
	if !object.IsObject() || t.id != "" && Text(object.Get("id")) != t.id {
		return nil, invalid("its answer is not the object that was asked for")
	}
	return []byte(strings.TrimSpace(object.Raw)), nil
}

var (
	errNoObject   = errors.New("the event names no object to fetch")
	errUnsafeName = errors.New("the event names its object or account in a way that cannot be put in a request")
	placeholder   = regexp.MustCompile(`\{[^{}]*\}`)
)

// fillPath replaces each {name} with its value as one path segment, so that no payload can
// lead a request to another resource.
func fillPath(template string, value func(name string) string) (path string, err error) {
	path = placeholder.ReplaceAllStringFunc(template, func(name string) string {
		text := value(name[1 : len(name)-1])
		switch {
		case text == "":
			err = errNoObject
		case !isSegment(text):
			err = errUnsafeName
		}
		return url.PathEscape(text)
	})
	return path, err
}

// isSegment refuses slashes even though they would be escaped: some servers decode before routing.
func isSegment(text string) bool {
	return len(text) <= 512 && strings.Trim(text, ".") != "" && !strings.ContainsAny(text, `/\`) &&
		!strings.ContainsFunc(text, unicode.IsControl)
}

// fromDocument gives fillPath the values at gjson paths in the event.
func fromDocument(e Event, prefix string) func(string) string {
	return func(path string) string { return Text(view(e.Document).Get(prefix + path)) }
}
