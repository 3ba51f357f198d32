package sigv4

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

// Error is a refusal, in S3's terms.
type Error struct {
	Code    string // S3's error code, such as "SignatureDoesNotMatch".
	Status  int    // The HTTP status.
	Message string
	// Region is set if the request was signed for another one. Clients sign again by themselves if
	// they find it in the <Region> of the error document or in the header x-amz-bucket-region.
	Region string
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

func badRequest(code, format string, args ...any) *Error {
	return &Error{Code: code, Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

func forbidden(code, format string, args ...any) *Error {
	return &Error{Code: code, Status: http.StatusForbidden, Message: fmt.Sprintf(format, args...)}
}

func mismatch(what string) *Error {
	return forbidden("SignatureDoesNotMatch", "The signature of the %s does not match. Check the secret key and the signing method.", what)
}

func checksumError(err error) *Error {
	if errors.Is(err, checksum.ErrUnsupported) {
		return &Error{Code: "NotImplemented", Status: http.StatusNotImplemented, Message: err.Error()}
	}
	return badRequest("InvalidRequest", "%v", err)
}

func shortBody() *Error {
	return badRequest("IncompleteBody", "The body is shorter than its declared length.")
}

func longBody() *Error {
	return badRequest("IncompleteBody", "The body is longer than its declared length.")
}

// readError explains a failed read of the body. The result is never io.EOF, so no caller can take
// a body that broke off for a whole one.
func readError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return shortBody()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return badRequest("RequestTimeout", "The body did not arrive in time.")
	}
	return badRequest("IncompleteBody", "The body could not be read: %v", err)
}
