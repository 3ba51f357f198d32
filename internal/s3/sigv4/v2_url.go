package sigv4

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Version 2 is taken only in the presigned URL of an object, which boto3 and s3cmd make unless they are told
// otherwise. It leaves most parameters unsigned, so a URL that has one of those is refused. So is that of a
// bucket, whose holder could drop the prefix of a listing.

const v2KeyParameter = "AWSAccessKeyId"

// v2Parameters are those that Version 2 signs, of all that an object takes.
var v2Parameters = strings.Fields(`acl partNumber tagging uploadId uploads versionId response-cache-control response-content-disposition
	response-content-encoding response-content-language response-content-type response-expires`)

// authenticateV2 needs the x-amz-* parameters to have become headers. It takes its own out of the query.
func (v *Verifier) authenticateV2(req *Request, now time.Time) error {
	r, query := req.http, req.Query
	id, expires, signature := query.Get(v2KeyParameter), query.Get("Expires"), query.Get("Signature")
	for _, name := range []string{v2KeyParameter, "Expires", "Signature"} {
		query.Del(name)
	}
	end, err := strconv.ParseUint(expires, 10, 63)
	if err != nil || id == "" || signature == "" {
		return forbidden("AccessDenied", "A URL of Signature Version 2 needs AWSAccessKeyId, Signature, and Expires in seconds since 1970.")
	}
	if now.Unix() > int64(end) {
		return forbidden("AccessDenied", "Request has expired")
	}
	for _, name := range []string{"content-md5", "content-type"} {
		if query.Has(name) {
			if err := moveParameter(query, name, r.Header); err != nil {
				return err
			}
		}
	}
	var bucket string // Unless it is in the path.
	if v.HostedBucket != nil {
		if bucket = v.HostedBucket(r.Host); bucket != "" {
			bucket = "/" + bucket
		}
	}
	parameters, covered := v2Query(query)
	if _, key, _ := strings.Cut(strings.TrimPrefix(bucket+r.URL.Path, "/"), "/"); key == "" || !covered {
		return refuseV2()
	}
	secret, err := v.secret(r.Context(), id)
	if err != nil {
		return err
	}
	head := r.Method + "\n" + joinedLines(r.Header, "Content-Md5") + "\n" + joinedLines(r.Header, "Content-Type") + "\n" + expires + "\n"
	for _, path := range []string{string(appendEscaped(nil, r.URL.Path, true)), r.URL.EscapedPath()} {
		mac := hmac.New(sha1.New, []byte(secret))
		mac.Write([]byte(head + v2Headers(r.Header) + bucket + path + parameters))
		if hmac.Equal([]byte(signature), base64.StdEncoding.AppendEncode(nil, mac.Sum(nil))) {
			req.AccessKeyID = id
			return nil
		}
	}
	return mismatch("request")
}

// v2Query gives the query as it is signed, and whether that fixes all of it. Values are signed
// unescaped, so one that seems to hold another parameter could have swallowed it.
func v2Query(query url.Values) (text string, covered bool) {
	separator := "?"
	for _, name := range slices.Sorted(maps.Keys(query)) {
		value := query.Get(name)
		swallowed := func(other string) bool { return strings.Contains(value, "&"+other) }
		if !slices.Contains(v2Parameters, name) || slices.ContainsFunc(v2Parameters, swallowed) {
			return "", false
		}
		if text, separator = text+separator+name, "&"; value != "" {
			text += "=" + value
		}
	}
	return text, true
}

// v2Headers gives the x-amz-* headers as they are signed, and leaves each with one line.
func v2Headers(h http.Header) string {
	values := map[string]string{}
	for name := range h {
		if isAmz(name) {
			values[strings.ToLower(name)] = joinedLines(h, name)
			h[name] = []string{joinedLines(h, name)}
		}
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text.WriteString(name + ":" + strings.TrimSpace(values[name]) + "\n")
	}
	return text.String()
}

func joinedLines(h http.Header, name string) string { return strings.Join(h[name], ",") }
