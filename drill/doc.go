// Package drill tests the real binary, as separate processes, through restarts, outages and
// crashes. The slow tests need the build tag drill; docs/testing.md says what each one proves.
package drill
