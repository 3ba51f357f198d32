package s3

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type routeKey struct {
	method string
	on     scope
	copies bool
}

// routes has the operations and the probes. The plain operation comes last in each list.
var routes = func() map[routeKey][]*operation {
	all := slices.Clone(operations)
	for _, f := range unbuilt {
		if f.probe != nil {
			all = append(all, operation{name: "this probe", method: http.MethodGet, on: onBucket, selector: f.params[0], needs: needAny, serve: f.probe})
		}
	}
	slices.SortStableFunc(all, func(a, b operation) int { return strings.Compare(b.selector, a.selector) })
	routes := map[routeKey][]*operation{}
	for i, op := range all {
		key := routeKey{op.method, op.on, op.traits&copies != 0}
		routes[key] = append(routes[key], &all[i])
	}
	return routes
}()

// acceptedHeaders has the names in canonical form.
var acceptedHeaders = func() map[string]bool {
	accepted := map[string]bool{}
	for _, name := range slices.Concat(builtHeaders, idleHeaders) {
		accepted[http.CanonicalHeaderKey(name)] = true
	}
	return accepted
}()

// route finds the operation, and makes sure that it will honour all of the request.
func route(method string, on scope, query url.Values, header http.Header) (*operation, error) {
	_, copying := header["X-Amz-Copy-Source"]
	for _, op := range routes[routeKey{method, on, copying}] {
		if op.selector != "" && !query.Has(op.selector) {
			continue
		}
		if err := op.checkParams(query); err != nil {
			return nil, err
		}
		return op, op.checkHeaders(header)
	}
	for name := range query {
		if f := featureOfParam(name); f != nil {
			return nil, f.refusal("?" + name)
		}
	}
	switch {
	case copying:
		return nil, invalidRequest.with("Only the PUT of an object or a part takes x-amz-copy-source.")
	case method == http.MethodOptions:
		return nil, notImplemented.with("Not implemented: CORS.")
	case method == http.MethodPost && len(query) > 0:
		return nil, notImplemented.with("No POST with these parameters is implemented.")
	case method == http.MethodPost && on == onBucket:
		return nil, notImplemented.with("Not implemented: uploads from HTML forms. Use a presigned PUT.")
	}
	return nil, methodNotAllowed.with("The method %.20q cannot be used on this resource.", method)
}

func (op *operation) checkParams(query url.Values) error {
	for name, values := range query {
		// SDKs name the operation in x-id.
		if name == "x-id" || name != "" && name == op.selector || slices.Contains(op.params, name) {
			continue
		}
		if f := featureOfParam(name); f != nil && (op.on != onObject || !selects(name)) {
			return f.refusal("?" + name)
		}
		if op.traits&ignoresOther == 0 || values[0] == "" || selects(name) {
			return notImplemented.with("The parameter %.64q is not implemented for %s.", name, op.name)
		}
	}
	if query.Has("versionId") {
		return checkVersion(query.Get("versionId"))
	}
	return nil
}

func selects(param string) bool {
	return slices.ContainsFunc(operations, func(op operation) bool { return op.selector == param })
}

func (op *operation) checkHeaders(header http.Header) error {
	writes := op.method != http.MethodGet && op.method != http.MethodHead
	for name := range header {
		var ok bool
		switch {
		case acceptedHeaders[name], strings.HasPrefix(name, metaHeaders):
			ok = true
		case grantHeaders[name] != 0:
			ok = op.traits&takesGrants != 0
		case strings.HasPrefix(name, "X-Amz-"):
			usual, has := defaultHeaders[strings.ToLower(name)]
			ok = has && strings.EqualFold(joined(header, name), usual)
		case name == "If-Match":
			ok = !writes || op.traits&ifMatch != 0
		case name == "If-None-Match":
			ok = !writes || op.traits&ifNoneMatch != 0 && unquote(joined(header, name)) == "*"
		case name == "If-Modified-Since", name == "If-Unmodified-Since", name == "Range", name == "Content-Range":
			ok = !writes
		default:
			ok = true
		}
		if ok {
			continue
		}
		name = strings.ToLower(name)
		if f := featureOfHeader(name); f != nil {
			return f.refusal(name)
		}
		return notImplemented.with("The header %.64q is not implemented for %s, or not with that value.", name, op.name)
	}
	return nil
}

func featureOfParam(name string) *feature {
	for i, f := range unbuilt {
		if slices.Contains(f.params, name) {
			return &unbuilt[i]
		}
	}
	return nil
}

func featureOfHeader(name string) *feature {
	for i, f := range unbuilt {
		for _, pattern := range f.headers {
			if start, open := strings.CutSuffix(pattern, "*"); name == start || open && strings.HasPrefix(name, start) {
				return &unbuilt[i]
			}
		}
	}
	return nil
}

func (f *feature) refusal(askedBy string) error {
	return notImplemented.with("Not implemented: %s, which %.64q asks for.", f.name, askedBy)
}
