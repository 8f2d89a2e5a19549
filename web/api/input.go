package api

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"redrive/internal/fault"
)

// field is a member of a struct as JSON sees it.
type field struct {
	name    string
	options []string
	reflect.StructField
}

// fieldsOf lists the tagged fields of a struct, with those of embedded structs.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for member := range t.Fields() {
		tag := strings.Split(member.Tag.Get("json"), ",")
		switch {
		case member.Anonymous && tag[0] == "":
			for _, inner := range fieldsOf(member.Type) {
				inner.Index = slices.Concat(member.Index, inner.Index)
				fields = append(fields, inner)
			}
		case tag[0] != "" && tag[0] != "-":
			fields = append(fields, field{tag[0], tag[1:], member})
		}
	}
	return fields
}

// parametersOf lists what may be given in the URL. A POST takes only paging there: URLs end up in logs.
func parametersOf(method string, input reflect.Type) []field {
	return slices.DeleteFunc(fieldsOf(input), func(f field) bool {
		return method != http.MethodGet && !slices.Contains([]string{"from", "to", "cursor", "limit"}, f.name)
	})
}

// readInput refuses names that it does not know, because a misspelt filter would otherwise select everything.
func readInput[In any](w http.ResponseWriter, r *http.Request, maxBody int64) (In, error) {
	var in, empty In
	err := readQuery(r, reflect.ValueOf(&in).Elem())
	if err == nil && r.Method == http.MethodPost {
		err = readBody(http.MaxBytesReader(w, r.Body, maxBody), &in)
	}
	if err != nil {
		return empty, err
	}
	return in, nil
}

func readQuery(r *http.Request, in reflect.Value) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fault.New(fault.Invalid, "The URL's query is not properly encoded.")
	}
	parameters := parametersOf(r.Method, in.Type())
	for _, name := range slices.Sorted(maps.Keys(query)) {
		at := slices.IndexFunc(parameters, func(f field) bool { return f.name == name })
		if at < 0 {
			return fault.New(fault.Invalid, "There is no URL parameter %.60q here. %s", name, offer(parameters))
		}
		target := in.FieldByIndex(parameters[at].Index)
		if len(query[name]) > 1 && target.Kind() != reflect.Slice {
			return fault.New(fault.Invalid, "%q can be given only once.", name)
		}
		for _, text := range query[name] {
			if text = strings.TrimSpace(text); text != "" && set(target, text) != nil {
				return fault.New(fault.Invalid, "%q must be %s.", name, describe(target.Type()))
			}
		}
	}
	return nil
}

func offer(fields []field) string {
	if len(fields) == 0 {
		return "This endpoint takes none."
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return "This endpoint takes: " + strings.Join(names, ", ") + "."
}

func set(target reflect.Value, text string) error {
	switch {
	case target.Type() == reflect.TypeFor[time.Time]():
		// The plus sign of an offset arrives as a space unless it was escaped.
		at, err := time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(text, " ", "+")))
		target.Set(reflect.ValueOf(at))
		return err
	case target.Kind() == reflect.Slice:
		target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
		return set(target.Index(target.Len()-1), text)
	case target.Kind() == reflect.Bool:
		value, err := strconv.ParseBool(text)
		target.SetBool(value)
		return err
	case target.CanInt():
		value, err := strconv.ParseInt(text, 10, target.Type().Bits())
		target.SetInt(value)
		return err
	}
	target.SetString(text)
	return nil
}

const timeExample = "an RFC 3339 time, such as 2026-01-31T09:00:00Z"

func describe(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem())
	case t == reflect.TypeFor[time.Time]():
		return timeExample
	case zero.CanInt():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice:
		return "an array"
	case t.Kind() == reflect.Struct:
		return "an object"
	}
	return "a string"
}

// readBody takes no body as an empty object.
func readBody[In any](from io.Reader, in *In) error {
	body, err := io.ReadAll(from)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fault.New(fault.Invalid, "The body is over this endpoint's limit of %d bytes.", tooLarge.Limit)
	}
	if err != nil {
		return fault.New(fault.Invalid, "The body did not arrive whole.")
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return nil
	}
	if body[0] != '{' {
		return errNotAnObject
	}
	if err := json.Unmarshal(body, in, knownNamesInAnyCase); err != nil {
		return explainBody(err, reflect.TypeFor[In]())
	}
	return nil
}

var (
	knownNamesInAnyCase = json.JoinOptions(json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true), jsonv1.MatchCaseSensitiveDelimiter(true))
	errNotAnObject      = fault.New(fault.Invalid, "The body must be one JSON object, in UTF-8.")
)

func explainBody(err error, input reflect.Type) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return fault.New(fault.Invalid, "%.60q can be given only once.", syntax.JSONPointer.LastToken())
	}
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return errNotAnObject
	}
	at, path := fieldAt(input, mismatch.JSONPointer)
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fault.New(fault.Invalid, "There is no field %.60q here. %s", mismatch.JSONPointer.LastToken(), offer(fieldsOf(at.Type)))
	case slices.Contains(at.options, "string"):
		return fault.New(fault.Invalid, `%q must be a string of digits, such as "42".`, path)
	}
	return fault.New(fault.Invalid, "%q must be %s.", path, describe(at.Type))
}

// fieldAt follows a pointer for as long as it names fields, and returns the last with its dotted path.
func fieldAt(input reflect.Type, pointer jsontext.Pointer) (at field, path string) {
	at.Type = input
	for name := range pointer.Tokens() {
		if at.Type.Kind() != reflect.Struct {
			break
		}
		fields := fieldsOf(at.Type)
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, name) })
		if i < 0 {
			break
		}
		at, path = fields[i], path+"."+fields[i].name
	}
	return at, strings.TrimPrefix(path, ".")
}
