package s3client

import (
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

var errDropped = errors.New("the server closed the connection without an answer")

// once reports a failure that net/http would hide: when a connection that was
// used before ends without an answer, it sends a GET or a HEAD again on another.
type once struct{ http.RoundTripper }

func (o once) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return o.RoundTripper.RoundTrip(r)
	}
	var sent atomic.Int32
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{WroteHeaders: func() { sent.Add(1) }})
	response, err := o.RoundTripper.RoundTrip(r.WithContext(ctx))
	if err == nil && sent.Load() > 1 {
		_ = response.Body.Close() // Nothing more is wanted of it.
		return nil, errDropped
	}
	return response, err
}
