// Package migrations embeds the schema: forward-only goose files, each owned by one package.
package migrations

import "embed"

// Files holds the SQL migrations.
//
//go:embed *.sql
var Files embed.FS
