// Package sdk has only tests, which hold Redrive to the providers' own Go libraries. They are apart
// from package provider's tests because those libraries are slow to compile.
package sdk
