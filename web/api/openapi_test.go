package api

import (
	"encoding"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"redrive/internal/inbox"
	"redrive/internal/review"
)

const openAPIFile = "../../docs/openapi.json"

var update = flag.Bool("update", false, "rewrite "+openAPIFile)

func TestOpenAPIFileDescribesTheRouter(t *testing.T) {
	want, err := json.MarshalIndent(describeAPI(), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile(openAPIFile, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(openAPIFile)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != string(want) {
		t.Error("docs/openapi.json is out of date: run go test ./web/api -run OpenAPI -update")
	}
}

// object is a node of the OpenAPI document, whose shape is the specification's and not ours.
type object = map[string]any

type schemas object

func describeAPI() object {
	known, paths := schemas{}, map[string]object{}
	for _, e := range endpoints(nil) {
		if paths[e.path] == nil {
			paths[e.path] = object{}
		}
		paths[e.path][strings.ToLower(e.method)] = known.operation(e)
	}
	failure := object{"description": "400, 401, 403, 404, 409 or 503", "content": asJSON(known.of(reflect.TypeFor[Failure]()))}
	return object{
		"openapi":  "3.1.0",
		"info":     object{"title": "Redrive", "version": "1"},
		"servers":  []object{{"url": "/api/v1", "description": "Below the console's URL"}},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses":       object{"Failure": failure},
			"schemas":         known,
		},
	}
}

func asJSON(schema object) object { return object{"application/json": object{"schema": schema}} }

var placeholder = regexp.MustCompile(`\{(\w+)\}`)

func (known schemas) operation(e endpoint) object {
	answer := object{"*/*": object{}}
	if e.output != reflect.TypeFor[review.Download]() && e.output != reflect.TypeFor[review.Revealed]() {
		answer = asJSON(known.of(e.output))
	}
	operation := object{
		"operationId": strings.ToLower(e.method) + strings.NewReplacer("/", "_", "-", "_", "{", "by_", "}", "").Replace(e.path),
		"summary":     e.summary,
		"responses": object{
			strconv.Itoa(e.status): object{"description": http.StatusText(e.status), "content": answer},
			"default":              object{"$ref": "#/components/responses/Failure"},
		},
	}
	if len(e.needs) > 0 {
		operation["x-needs-one-of"] = e.needs
	}
	var parameters []object
	for _, match := range placeholder.FindAllStringSubmatch(e.path, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, f := range parametersOf(e.method, e.input) {
		parameters = append(parameters, object{"name": f.name, "in": "query", "schema": known.ofField(f)})
	}
	if parameters != nil {
		operation["parameters"] = parameters
	}
	if e.method == http.MethodPost && e.input != reflect.TypeFor[none]() {
		operation["requestBody"] = object{"content": asJSON(known.of(e.input))}
	}
	return operation
}

func (known schemas) ofField(f field) object {
	if slices.Contains(f.options, "string") {
		return object{"type": "string"}
	}
	return known.of(f.Type)
}

func (known schemas) of(t reflect.Type) object {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return object{"anyOf": []object{known.of(t.Elem()), {"type": "null"}}}
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[json.RawMessage]():
		return object{}
	case t == reflect.TypeFor[none]():
		return object{"type": "object"}
	case t == reflect.TypeFor[inbox.State]():
		return object{"type": "string", "enum": inbox.States}
	case t.Kind() == reflect.String || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return object{"type": "string"}
	case t.Kind() == reflect.Bool:
		return object{"type": "boolean"}
	case zero.CanInt() || zero.CanUint():
		return object{"type": "integer"}
	case zero.CanFloat():
		return object{"type": "number"}
	case t.Kind() == reflect.Slice:
		return object{"type": []string{"array", "null"}, "items": known.of(t.Elem())}
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": known.of(t.Elem())}
	}
	name := path.Base(t.PkgPath()) + "." + t.Name()
	if known[name] == nil {
		properties := object{}
		known[name] = object{"type": "object", "properties": properties}
		for _, f := range fieldsOf(t) {
			properties[f.name] = known.ofField(f)
		}
	}
	return object{"$ref": "#/components/schemas/" + name}
}
