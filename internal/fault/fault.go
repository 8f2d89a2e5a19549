// Package fault holds the errors that are meant for users. Any other error is
// logged and shown generically.
package fault

import (
	"errors"
	"fmt"
	"net/http"
)

// Code classes a fault. The API reports it as error.code.
type Code string

// The codes, one for each HTTP status that a refusal can have.
const (
	Invalid         Code = "invalid"
	Unauthenticated Code = "unauthenticated"
	Forbidden       Code = "forbidden"
	NotFound        Code = "not_found"
	Conflict        Code = "conflict"
	Unavailable     Code = "unavailable"
)

// Status is the HTTP status for the code, and 500 for no code.
func (c Code) Status() int {
	switch c {
	case Invalid:
		return http.StatusBadRequest
	case Unauthenticated:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case Conflict:
		return http.StatusConflict
	case Unavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// Error is a refusal whose Message is a plain sentence, safe to show to whoever asked.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// New formats a fault.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf is the code of the fault that err wraps, or "" if there is none.
func CodeOf(err error) Code {
	if fault, ok := errors.AsType[*Error](err); ok {
		return fault.Code
	}
	return ""
}
