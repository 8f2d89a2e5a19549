package provider

import (
	"errors"
	"maps"
	"net/url"
	"slices"
)

var errBadForm = errors.New("the body is not a readable form")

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
