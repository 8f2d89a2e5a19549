package provider

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
)

var errBadForm = errors.New("the body is not a readable form")

// isForm also looks at the body, because senders built on curl label their JSON as a form.
func (m Message) isForm() bool {
	mediaType, _, _ := strings.Cut(m.Header.Get(contentType), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), formType) && !view(withoutBOM(m.Body)).IsObject()
}

// withFormField returns a copy whose form has one field set. A body that is no form stays.
func (m Message) withFormField(name, value string) Message {
	if form, err := m.form(); err == nil {
		form.Set(name, value)
		m.Body = []byte(form.Encode())
	}
	return m
}

func (m Message) form() (url.Values, error) {
	form, err := url.ParseQuery(string(m.Body))
	if err != nil {
		return nil, errBadForm // the parser's error quotes the body
	}
	return form, nil
}

// formOrJSON returns a JSON body as it is, and a form as an object of strings with an array for
// each repeated field. If the form has the field named wrapper, that holds the whole document.
func (m Message) formOrJSON(wrapper string) ([]byte, error) {
	if !m.isForm() {
		return withoutBOM(m.Body), nil
	}
	form, err := m.form()
	if err != nil {
		return nil, err
	}
	if wrapper != "" && form.Has(wrapper) {
		return []byte(form.Get(wrapper)), nil
	}
	doc := append(make([]byte, 0, len(m.Body)+6*len(form)+2), '{')
	for i, name := range slices.Sorted(maps.Keys(form)) {
		if i > 0 {
			doc = append(doc, ',')
		}
		doc = appendFormValues(append(appendQuoted(doc, name), ':'), form[name])
	}
	return append(doc, '}'), nil
}

func appendFormValues(doc []byte, values []string) []byte {
	if len(values) == 1 {
		return appendQuoted(doc, values[0])
	}
	separator := byte('[')
	for _, value := range values {
		doc = appendQuoted(append(doc, separator), value)
		separator = ','
	}
	return append(doc, ']')
}
