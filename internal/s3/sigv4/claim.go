package sigv4

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	algorithm       = "AWS4-HMAC-SHA256"
	algorithmV4a    = "AWS4-ECDSA-P256-SHA256"
	timestampLayout = "20060102T150405Z"

	maxSkew   = 15 * time.Minute
	maxExpiry = 7 * 24 * time.Hour
	// maxSignedHeaders bounds the work of checkCoverage, which anyone can ask for.
	maxSignedHeaders = 500
)

var presignParameters = []string{
	"X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-SignedHeaders", "X-Amz-Signature",
}

// claim is what a request says about its signature.
type claim struct {
	presigned     bool
	accessKeyID   string
	scope         string // DAY/REGION/s3/aws4_request
	day, region   string
	signedHeaders string // Lower-case names, each once, between semicolons.
	signature     digest
	timestamp     string
	time          time.Time
	expiry        time.Duration // Only if presigned.
}

// readClaim finds the signature of Version 4 in the headers or the query. A part of one is an error, and
// never an anonymous request.
func readClaim(h http.Header, query url.Values) (c claim, signed bool, err error) {
	for _, name := range presignParameters {
		c.presigned = c.presigned || query.Has(name)
	}
	authorization := h["Authorization"]
	switch {
	case len(authorization) > 1, len(authorization) == 1 && c.presigned, query.Has(v2KeyParameter) && (len(authorization) == 1 || c.presigned):
		return c, false, badRequest("InvalidArgument", "A request may have only one signature: an Authorization header or a presigned URL.")
	case c.presigned:
		err = c.fromQuery(query)
	case len(authorization) == 1:
		err = c.fromHeader(authorization[0], h)
	default:
		return c, false, nil
	}
	return c, true, err
}

// refuseV2 uses S3's own words, since s3cmd knows them and changes to Version 4.
func refuseV2() *Error {
	return badRequest("InvalidRequest", "The authorization mechanism you have provided is not supported. Please use AWS4-HMAC-SHA256.")
}

func (c *claim) malformed(format string, args ...any) *Error {
	reason := fmt.Sprintf(format, args...)
	if c.presigned {
		return badRequest("AuthorizationQueryParametersError", "The presigned URL is malformed; %s", reason)
	}
	return badRequest("AuthorizationHeaderMalformed", "The authorization header is malformed; %s", reason)
}

func checkAlgorithm(name string) error {
	switch name {
	case algorithm:
		return nil
	case "AWS":
		return refuseV2()
	case algorithmV4a:
		return &Error{Code: "NotImplemented", Status: http.StatusNotImplemented, Message: "Signature Version 4A is not supported. Please use AWS4-HMAC-SHA256."}
	}
	// The name is not repeated: it could be a secret that was meant for another service.
	return badRequest("InvalidArgument", "Unsupported type of authorization. Please use AWS4-HMAC-SHA256.")
}

func (c *claim) fromHeader(authorization string, h http.Header) error {
	name, fields, _ := strings.Cut(authorization, " ")
	if err := checkAlgorithm(name); err != nil {
		return err
	}
	var credential, signature string
	for field := range strings.SplitSeq(fields, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		switch {
		case name == "Credential" && credential == "":
			credential = value
		case name == "SignedHeaders" && c.signedHeaders == "":
			c.signedHeaders = value
		case name == "Signature" && signature == "":
			signature = value
		default:
			return c.malformed("it needs Credential, SignedHeaders and Signature, once each")
		}
	}

	var err error
	if c.timestamp = h.Get("X-Amz-Date"); c.timestamp == "" {
		c.timestamp = h.Get("Date")
	}
	if c.time, err = time.Parse(timestampLayout, c.timestamp); err != nil {
		if c.time, err = http.ParseTime(c.timestamp); err != nil {
			if c.time, err = time.Parse(time.RFC1123Z, c.timestamp); err != nil {
				return forbidden("AccessDenied", "A signed request needs a valid x-amz-date or Date header.")
			}
		}
		c.timestamp = c.time.UTC().Format(timestampLayout)
	}
	if err := c.parse(credential, signature); err != nil {
		return err
	}
	if hash := h["X-Amz-Content-Sha256"]; len(hash) != 1 || hash[0] == "" {
		return badRequest("InvalidRequest", "A signed request needs one x-amz-content-sha256 header.")
	}
	return nil
}

func (c *claim) fromQuery(query url.Values) error {
	for _, name := range presignParameters {
		if query.Get(name) == "" {
			return c.malformed("it lacks %s", name)
		}
	}
	if err := checkAlgorithm(query.Get("X-Amz-Algorithm")); err != nil {
		return err
	}
	seconds, err := strconv.ParseUint(query.Get("X-Amz-Expires"), 10, 32)
	if c.expiry = time.Duration(seconds) * time.Second; err != nil || c.expiry > maxExpiry {
		return c.malformed("X-Amz-Expires must be a number of seconds up to 604800, which is a week")
	}
	c.timestamp = query.Get("X-Amz-Date")
	if c.time, err = time.Parse(timestampLayout, c.timestamp); err != nil {
		return c.malformed("X-Amz-Date must look like %s", timestampLayout)
	}
	c.signedHeaders = query.Get("X-Amz-SignedHeaders")
	return c.parse(query.Get("X-Amz-Credential"), query.Get("X-Amz-Signature"))
}

// parse reads what the two forms share.
func (c *claim) parse(credential, signature string) error {
	var rest string
	c.accessKeyID, c.scope, _ = strings.Cut(credential, "/")
	c.day, rest, _ = strings.Cut(c.scope, "/")
	c.region, rest, _ = strings.Cut(rest, "/")
	if c.accessKeyID == "" || rest != "s3/aws4_request" {
		return c.malformed("the credential must be ACCESS_KEY/YYYYMMDD/REGION/s3/aws4_request")
	}
	if c.day != c.timestamp[:8] {
		return c.malformed("the date of the credential is not that of the request")
	}
	if strings.Count(c.signedHeaders, ";") >= maxSignedHeaders {
		return c.malformed("more than %d headers are signed", maxSignedHeaders)
	}
	// Order rules out repeats, by which a small request could have a huge canonical form.
	previous := ""
	for name := range strings.SplitSeq(c.signedHeaders, ";") {
		if name <= previous || name != strings.ToLower(name) {
			return c.malformed("the signed headers must be in lower case and in order")
		}
		previous = name
	}
	var ok bool
	if c.signature, ok = parseDigest([]byte(signature)); !ok {
		return mismatch("request")
	}
	return nil
}

func parseDigest(text []byte) (d digest, ok bool) {
	if len(text) != hex.EncodedLen(len(d)) {
		return d, false
	}
	_, err := hex.Decode(d[:], text)
	return d, err == nil
}

func (c *claim) checkTime(now time.Time) error {
	early := c.time.After(now.Add(maxSkew))
	switch {
	case c.presigned && early:
		return forbidden("AccessDenied", "Request is not valid yet")
	case c.presigned && now.After(c.time.Add(c.expiry)):
		return forbidden("AccessDenied", "Request has expired")
	case !c.presigned && (early || c.time.Before(now.Add(-maxSkew))):
		return forbidden("RequestTimeTooSkewed", "The time of the request, %s, is more than 15 minutes from the server's, %s.",
			c.time.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	return nil
}

func (c *claim) covers(header string) bool {
	for name := range strings.SplitSeq(c.signedHeaders, ";") {
		if len(name) == len(header) && strings.EqualFold(name, header) {
			return true
		}
	}
	return false
}

// checkCoverage refuses a signature that leaves out a header which says what the request does.
// Otherwise a presigned upload could be turned into a copy of any object that the signer may read.
func (c *claim) checkCoverage(h http.Header) error {
	if !c.covers("host") {
		return forbidden("AccessDenied", "The Host header must be signed.")
	}
	for name := range h {
		// The hash of the payload has a line of its own in what is signed.
		if isAmz(name) && name != "X-Amz-Content-Sha256" && !c.covers(name) {
			return forbidden("AccessDenied", "The request has a header that is not signed: %.64s", strings.ToLower(name))
		}
	}
	return nil
}
