// Package interop tests the real binary with other people's programs: nginx, PgBouncer and an
// OpenID provider. The tests need the build tag interop; `make interop` gets the programs.
package interop
