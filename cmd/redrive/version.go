package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by the Makefile. A plain `go build` falls back to what Go recorded.
var release string

func init() { register[versionCommand](groupOther, "version", "Print the version.") }

type versionCommand struct{}

func (versionCommand) Run(term *terminal) error {
	_, err := fmt.Fprintf(term.Out, "redrive %s (%s, %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && release == "" {
		return build.Main.Version
	}
	return release
}
