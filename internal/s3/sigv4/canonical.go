package sigv4

import (
	"crypto/sha256"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const maxParameters = 500

// parseQuery differs from url.ParseQuery where that would let the handlers read something other
// than what was signed. It drops nothing, so a semicolon is plain text. It refuses a repeated name,
// because the signature does not fix which value comes first.
func parseQuery(raw string) (url.Values, error) {
	query := url.Values{}
	for pair := range strings.SplitSeq(raw, "&") {
		if pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(name)
		if err == nil {
			value, err = url.QueryUnescape(value)
		}
		switch {
		case err != nil:
			return nil, badRequest("InvalidURI", "The query cannot be decoded: %v", err)
		case query.Has(name):
			return nil, badRequest("InvalidArgument", "The parameter %.64q is given twice.", name)
		case len(query) == maxParameters:
			return nil, badRequest("InvalidArgument", "The query has more than %d parameters.", maxParameters)
		}
		query[name] = []string{value}
	}
	return query, nil
}

// signedBy reports whether the claim's signature is key's signature of the request.
func signedBy(key *signingKey, r *http.Request, query url.Values, c *claim) bool {
	var space [1024]byte
	check := func(path []byte) bool {
		text := append(append(space[:0], r.Method...), '\n')
		text = append(append(text, path...), '\n')
		text = append(appendQuery(text, query), '\n')
		text = append(appendHeaders(text, r, c.signedHeaders), '\n')
		text = append(append(text, c.signedHeaders...), '\n')
		text = append(text, payloadHash(r.Header, query)...)
		return key.signed(c.signature, algorithm, c.timestamp, c.scope, sha256.Sum256(text))
	}
	var pathSpace [256]byte
	path := appendEscaped(pathSpace[:0], r.URL.Path, true)
	if len(path) == 0 {
		path = append(path, '/')
	}
	if check(path) {
		return true
	}
	// Some signers, such as curl's, sign the path as they spell it. Either spelling decodes to
	// URL.Path and to nothing else, so no signature is good for a second object.
	sent := r.URL.RawPath
	if sent == "" {
		sent = r.URL.EscapedPath()
	}
	decoded, err := url.PathUnescape(sent)
	return err == nil && decoded == r.URL.Path && sent != string(path) && check([]byte(sent))
}

func appendEscaped(b []byte, s string, keepSlash bool) []byte {
	const digits = "0123456789ABCDEF"
	for _, c := range []byte(s) {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9',
			c == '-', c == '_', c == '.', c == '~', c == '/' && keepSlash:
			b = append(b, c)
		default:
			b = append(b, '%', digits[c>>4], digits[c&15])
		}
	}
	return b
}

func appendQuery(b []byte, query url.Values) []byte {
	type parameter struct{ escapedName, value string }
	parameters := make([]parameter, 0, 12)
	for name, values := range query {
		if name == "X-Amz-Signature" {
			continue
		}
		var space [64]byte
		if escaped := appendEscaped(space[:0], name, false); len(escaped) != len(name) {
			name = string(escaped)
		}
		parameters = append(parameters, parameter{name, values[0]})
	}
	slices.SortFunc(parameters, func(p, q parameter) int { return strings.Compare(p.escapedName, q.escapedName) })
	for i, p := range parameters {
		if i > 0 {
			b = append(b, '&')
		}
		b = appendEscaped(append(append(b, p.escapedName...), '='), p.value, false)
	}
	return b
}

func appendHeaders(b []byte, r *http.Request, signed string) []byte {
	for name := range strings.SplitSeq(signed, ";") {
		b = append(append(b, name...), ':')
		values := headerLines(r.Header, name)
		if values == nil || name == "host" {
			b = append(b, movedHeader(r, name)...)
		} else {
			for i, value := range values {
				if i > 0 {
					b = append(b, ',')
				}
				b = appendTrimmed(b, value)
			}
		}
		b = append(b, '\n')
	}
	return b
}

// headerLines is h.Values for a name in lower case, without the allocation.
func headerLines(h http.Header, name string) []string {
	key := append(make([]byte, 0, 64), name...)
	for i, c := range key {
		if 'a' <= c && c <= 'z' && (i == 0 || key[i-1] == '-') {
			key[i] -= 'a' - 'A'
		}
	}
	return h[string(key)]
}

// movedHeader restores a header that net/http takes out of Request.Header.
func movedHeader(r *http.Request, name string) string {
	switch name {
	case "host":
		return r.Host
	case "content-length":
		if r.ContentLength >= 0 {
			return strconv.FormatInt(r.ContentLength, 10)
		}
	case "transfer-encoding":
		return strings.Join(r.TransferEncoding, ",")
	case "expect":
		// HTTP/2 and proxies consume it. It has no other value.
		return "100-continue"
	case "trailer":
		// Order and case are lost. Signers write it as they do x-amz-trailer.
		return strings.ToLower(strings.Join(slices.Sorted(maps.Keys(r.Trailer)), ","))
	}
	return ""
}

// appendTrimmed appends a value without its outer blanks, and with one space for each inner run.
func appendTrimmed(b []byte, value string) []byte {
	start, gap := len(b), false
	for _, c := range []byte(value) {
		if c == ' ' || c == '\t' {
			gap = len(b) > start
			continue
		}
		if gap {
			b, gap = append(b, ' '), false
		}
		b = append(b, c)
	}
	return b
}
