package api

import "redrive/internal/config"

// Row is what the tests outside the package may know of an endpoint.
type Row struct {
	Method, Path string
	Needs        []config.Permission
	Fields       []string
}

func Table() []Row {
	var rows []Row
	for _, e := range endpoints(nil) {
		row := Row{Method: e.method, Path: e.path, Needs: e.needs}
		for _, f := range fieldsOf(e.input) {
			row.Fields = append(row.Fields, f.name)
		}
		rows = append(rows, row)
	}
	return rows
}
