// Package sigv4 authenticates S3 requests by AWS Signature Version 4, and checks their bodies.
// The presigned URL of an object may also be of Version 2.
//
// [Verifier.Verify] covers the request line and the headers. The body is only known to be the
// signer's once [Payload.Finish] or [Request.ReadAll] has succeeded. Every refusal is an [*Error].
package sigv4

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Secrets returns the secret of an access key, or fs.ErrNotExist if there is no such key.
type Secrets func(ctx context.Context, accessKeyID string) (string, error)

// Verifier checks signatures for one region. It is safe for concurrent use.
type Verifier struct {
	// HostedBucket, unless it is nil, gives the bucket that a Host header names, if any. Version 2
	// signs that in place of the header.
	HostedBucket func(host string) string

	region  string
	secrets Secrets
	keys    keyCache
}

// NewVerifier returns a Verifier that asks secrets at every request, so that it never outlives a
// key's removal.
func NewVerifier(region string, secrets Secrets) *Verifier {
	return &Verifier{region: region, secrets: secrets}
}

// Request is a request whose signature is good, or which has none.
type Request struct {
	AccessKeyID string // Empty for an anonymous request.
	// Query is the query as it was signed, with one value for each name. Handlers must read this and
	// not parse the URL again. The parameters that begin with x-amz- are no longer in it.
	Query url.Values

	http        *http.Request
	presigned   bool
	payloadHash string // A SHA-256 in hex, or the name of a form of payload.
	chain       chain  // Its key is nil without a signature of Version 4.
}

// Verify authenticates r, whose URL.Path and Host must be as they arrived. It reads none of the body.
// An error that is not an *Error is a failure to look up the key.
//
// It changes r.Header to mean what was signed: the lines of a signed header become one, and x-amz-*
// parameters of the query, which is where presigners put such headers, become headers.
func (v *Verifier) Verify(r *http.Request, now time.Time) (*Request, error) {
	query, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	c, signed, err := readClaim(r.Header, query)
	if err != nil {
		return nil, err
	}
	req := &Request{Query: query, http: r, presigned: c.presigned}
	if signed {
		if err := v.authenticate(req, &c, now); err != nil {
			return nil, err
		}
	}
	if err := moveToHeader(query, r.Header); err != nil {
		return nil, err
	}
	if query.Has(v2KeyParameter) {
		req.presigned = true
		if err := v.authenticateV2(req, now); err != nil {
			return nil, err
		}
	}
	if r.Header.Get("X-Amz-Security-Token") != "" {
		return nil, badRequest("InvalidToken", "Session tokens are not supported. Use an access key and its secret alone.")
	}
	req.payloadHash = payloadHash(r.Header, nil)
	return req, nil
}

func (v *Verifier) authenticate(req *Request, c *claim, now time.Time) error {
	r := req.http
	if c.region != v.region {
		err := c.malformed("the region '%.64s' is wrong; expecting '%s'", c.region, v.region)
		err.Region = v.region
		return err
	}
	if err := c.checkTime(now); err != nil {
		return err
	}
	if err := c.checkCoverage(r.Header); err != nil {
		return err
	}
	secret, err := v.secret(r.Context(), c.accessKeyID)
	if err != nil {
		return err
	}

	key, cached := v.keys.get(secret, c.day)
	if !cached {
		key = deriveKey(secret, c.day, v.region)
	}
	req.chain = chain{key: key, timestamp: c.timestamp, scope: c.scope, previous: c.signature}
	if !signedBy(key, r, req.Query, c) {
		return mismatch("request")
	}
	if !cached {
		// Only now, or anyone who knows a key's ID could fill the cache.
		v.keys.put(secret, c.day, key)
	}
	req.AccessKeyID = c.accessKeyID

	// "a,b" and the two lines "a" and "b" have one signature, and Header.Get would see only "a".
	for name, values := range r.Header {
		if len(values) > 1 && c.covers(name) {
			r.Header[name] = []string{strings.Join(values, ",")}
		}
	}
	return nil
}

func (v *Verifier) secret(ctx context.Context, accessKeyID string) (string, error) {
	secret, err := v.secrets(ctx, accessKeyID)
	if errors.Is(err, fs.ErrNotExist) {
		return "", forbidden("InvalidAccessKeyId", "There is no such access key.")
	} else if err != nil {
		return "", fmt.Errorf("look up access key: %w", err)
	}
	return secret, nil
}

// payloadHash is the last line of the canonical request.
func payloadHash(h http.Header, query url.Values) string {
	if hash := h.Get("X-Amz-Content-Sha256"); hash != "" {
		return hash
	}
	for name, values := range query {
		if strings.EqualFold(name, "X-Amz-Content-Sha256") && values[0] != "" {
			return values[0]
		}
	}
	return unsignedPayload
}

func isAmz(name string) bool { return len(name) >= 6 && strings.EqualFold(name[:6], "x-amz-") }

// moveToHeader empties the query of x-amz-* parameters.
func moveToHeader(query url.Values, h http.Header) error {
	for name := range query {
		if slices.Contains(presignParameters, name) {
			delete(query, name)
		} else if isAmz(name) {
			if err := moveParameter(query, name, h); err != nil {
				return err
			}
		}
	}
	return nil
}

func moveParameter(query url.Values, name string, h http.Header) error {
	values := query[name]
	delete(query, name)
	// Metadata is sent back in headers, so it has to be fit for one.
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(values[0]) {
		return badRequest("InvalidArgument", "The parameter %.64q is not a valid header.", name)
	}
	name = http.CanonicalHeaderKey(name)
	if old, ok := h[name]; ok && !slices.Equal(old, values) {
		return badRequest("InvalidArgument", "%.64q is given twice, with different values.", name)
	}
	h[name] = values
	return nil
}

// ContentEncoding is the header of that name without aws-chunked, which describes the transfer and
// must not be stored with the object.
func (r *Request) ContentEncoding() string {
	encodings := strings.Split(strings.Join(r.http.Header["Content-Encoding"], ","), ",")
	encodings = slices.DeleteFunc(encodings, func(e string) bool {
		return strings.EqualFold(strings.TrimSpace(e), "aws-chunked")
	})
	return strings.TrimSpace(strings.Join(encodings, ","))
}
