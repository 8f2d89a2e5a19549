// Package static embeds the console's stylesheet, script and icon.
//
// Each file is served under a name that holds a digest of its content, so
// browsers may keep it for ever and still see an upgrade at once.
package static

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"net/http"
	"path"
	"slices"
)

var (
	//go:embed css/base.css
	baseCSS []byte
	//go:embed css/layout.css
	layoutCSS []byte
	//go:embed css/controls.css
	controlsCSS []byte
	//go:embed css/data.css
	dataCSS []byte
	//go:embed console.js
	script []byte
	//go:embed icon.svg
	icon []byte
)

// Dir is the path under which the files are served.
const Dir = "/static/"

// File is one embedded file.
type File struct {
	Path        string // without the console's prefix
	contentType string
	content     []byte
}

// The files that pages refer to.
var (
	Stylesheet = newFile("css", "text/css; charset=utf-8", slices.Concat(baseCSS, layoutCSS, controlsCSS, dataCSS))
	Script     = newFile("js", "text/javascript; charset=utf-8", script)
	Icon       = newFile("svg", "image/svg+xml", icon)
)

func newFile(extension, contentType string, content []byte) File {
	digest := sha256.Sum256(content)
	return File{fmt.Sprintf("%sconsole.%x.%s", Dir, digest[:6], extension), contentType, content}
}

// Serve answers with the file that the last part of the request's path names.
func Serve(w http.ResponseWriter, r *http.Request) {
	for _, file := range []File{Stylesheet, Script, Icon} {
		if path.Base(file.Path) == path.Base(r.URL.Path) {
			w.Header().Set("Content-Type", file.contentType)
			w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
			_, _ = w.Write(file.content) // a client that has gone needs no answer
			return
		}
	}
	http.NotFound(w, r)
}
