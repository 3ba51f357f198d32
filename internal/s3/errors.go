package s3

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/checksum"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
	"github.com/shoal-storage/shoal/librados"
)

// code is one of S3's error codes.
type code struct {
	name   string
	status int
}

var (
	accessDenied        = code{"AccessDenied", http.StatusForbidden}
	badDigest           = code{"BadDigest", http.StatusBadRequest}
	internalError       = code{"InternalError", http.StatusInternalServerError}
	invalidArgument     = code{"InvalidArgument", http.StatusBadRequest}
	invalidLocation     = code{"IllegalLocationConstraintException", http.StatusBadRequest}
	invalidPart         = code{"InvalidPart", http.StatusBadRequest}
	invalidPartNumber   = code{"InvalidPartNumber", http.StatusRequestedRangeNotSatisfiable}
	invalidRange        = code{"InvalidRange", http.StatusRequestedRangeNotSatisfiable}
	invalidRequest      = code{"InvalidRequest", http.StatusBadRequest}
	invalidTag          = code{"InvalidTag", http.StatusBadRequest}
	invalidURI          = code{"InvalidURI", http.StatusBadRequest}
	malformedACL        = code{"MalformedACLError", http.StatusBadRequest}
	malformedXML        = code{"MalformedXML", http.StatusBadRequest}
	metadataTooLarge    = code{"MetadataTooLarge", http.StatusBadRequest}
	methodNotAllowed    = code{"MethodNotAllowed", http.StatusMethodNotAllowed}
	notImplemented      = code{"NotImplemented", http.StatusNotImplemented}
	preconditionFailed  = code{"PreconditionFailed", http.StatusPreconditionFailed}
	serviceUnavailable  = code{"ServiceUnavailable", http.StatusServiceUnavailable}
	slowDown            = code{"SlowDown", http.StatusServiceUnavailable}
	quotaExceeded       = code{"QuotaExceeded", http.StatusForbidden}
	insufficientStorage = code{"InsufficientStorage", http.StatusInsufficientStorage}
)

// with returns the error that a client is to see.
func (c code) with(format string, args ...any) *sigv4.Error {
	return &sigv4.Error{Code: c.name, Status: c.status, Message: fmt.Sprintf(format, args...)}
}

// callersFaults are the catalog's errors whose text is fit for a client.
var callersFaults = []struct {
	err  error
	code code
}{
	{catalog.ErrNoObject, code{"NoSuchKey", http.StatusNotFound}},
	{catalog.ErrNoBucket, code{"NoSuchBucket", http.StatusNotFound}},
	{catalog.ErrNoUpload, code{"NoSuchUpload", http.StatusNotFound}},
	{catalog.ErrDenied, accessDenied},
	{catalog.ErrBucketExists, code{"BucketAlreadyExists", http.StatusConflict}},
	{catalog.ErrBucketOwned, code{"BucketAlreadyOwnedByYou", http.StatusConflict}},
	{catalog.ErrBucketName, code{"InvalidBucketName", http.StatusBadRequest}},
	{catalog.ErrNotEmpty, code{"BucketNotEmpty", http.StatusConflict}},
	{catalog.ErrTooManyGrants, malformedACL},
	{catalog.ErrKeyTooLong, code{"KeyTooLongError", http.StatusBadRequest}},
	{catalog.ErrBadKey, invalidArgument},
	{catalog.ErrTooLarge, code{"EntityTooLarge", http.StatusBadRequest}},
	{catalog.ErrAttrsTooLarge, metadataTooLarge},
	{catalog.ErrPartNumber, invalidArgument},
	{catalog.ErrPartOrder, code{"InvalidPartOrder", http.StatusBadRequest}},
	{catalog.ErrBadPart, invalidPart},
	{catalog.ErrPartTooSmall, code{"EntityTooSmall", http.StatusBadRequest}},
}

// explain gives S3's form of any error. The text of the cluster's errors, which names its parts, is left to the log.
func explain(err error) *sigv4.Error {
	if e, ok := errors.AsType[*sigv4.Error](err); ok {
		return e
	}
	for _, fault := range callersFaults {
		if errors.Is(err, fault.err) {
			return fault.code.with("%v", err)
		}
	}
	switch {
	case errors.Is(err, catalog.ErrBusy):
		return slowDown.with("There are too many requests at once. Try again.")
	case errors.Is(err, catalog.ErrChanged):
		return serviceUnavailable.with("The object was replaced or removed while it was being read. Try again.")
	case errors.Is(err, catalog.ErrUnavailable), errors.Is(err, librados.ErrClosed), errors.Is(err, context.Canceled):
		return serviceUnavailable.with("The cluster did not answer in time. A write may have happened all the same. Try again.")
	case errors.Is(err, librados.ErrOverQuota):
		return quotaExceeded.with("The pool has reached its quota. Delete something, or have the quota raised.")
	case errors.Is(err, librados.ErrNoSpace):
		return insufficientStorage.with("The cluster is full. Reading and deleting still work.")
	}
	return internalError.with("The gateway's log has the cause, under this request's ID.")
}

// badChecksum explains an error of package checksum.
func badChecksum(err error) error {
	if errors.Is(err, checksum.ErrUnsupported) {
		return notImplemented.with("%v", err)
	}
	return invalidRequest.with("%v", err)
}

// fail answers with an error, or breaks the connection if it is too late for that. S3 would put a
// late error into the body of its 200, which some clients take for success.
func (x *exchange) fail(err error) {
	e := explain(err)
	x.report(e, err)
	if x.begun {
		panic(http.ErrAbortHandler)
	}
	d := newDocument("Error")
	d.text("Code", e.Code)
	d.text("Message", e.Message)
	d.optional("BucketName", x.address.bucket)
	d.optional("Key", x.address.key)
	d.optional("Region", e.Region)
	d.text("Resource", x.in.URL.Path)
	d.text("RequestId", x.id)
	x.set("X-Amz-Bucket-Region", e.Region)
	x.refuse(e.Status, d)
}

func (x *exchange) report(e *sigv4.Error, cause error) {
	level := slog.LevelDebug
	_, gone := errors.AsType[clientGone](cause)
	switch {
	case gone || errors.Is(cause, context.Canceled):
	case e.Status == http.StatusInternalServerError:
		level = slog.LevelError
	case e.Status > http.StatusNotImplemented || x.begun:
		level = slog.LevelWarn
	}
	if x.g.log.Enabled(x.ctx, level) {
		// The query is left out, since that of a presigned URL is a credential.
		x.g.log.Log(x.ctx, level, "request failed", "id", x.id, "client", x.in.RemoteAddr, "method", x.in.Method,
			"bucket", x.address.bucket, "key", x.address.key, "code", e.Code, "err", cause)
	}
}
