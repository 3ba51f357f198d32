package s3

import (
	"net"
	"net/url"
	"strings"
)

// scope is the kind of thing that a request is about.
type scope uint8

const (
	onService scope = iota
	onBucket
	onObject
)

// address is what a request or a copy's source names.
type address struct{ bucket, key string }

func (a address) scope() scope {
	switch {
	case a.key != "":
		return onObject
	case a.bucket != "":
		return onBucket
	}
	return onService
}

// parseAddress takes the bucket from host if that lies under one of domains, and
// otherwise from the decoded path. The path is never cleaned: "a//b" and "../b" are keys.
// The domains are in lower case, the longest first.
func parseAddress(host, path string, domains []string) (address, error) {
	rest, rooted := strings.CutPrefix(path, "/")
	if !rooted && path != "" {
		return address{}, invalidURI.with("The path does not start with a slash.")
	}
	a := address{bucket: hostedBucket(host, domains), key: rest}
	if a.bucket == "" {
		a.bucket, a.key, _ = strings.Cut(rest, "/")
		if a.bucket == "" && rest != "" {
			return address{}, invalidURI.with("The path has no bucket before the key.")
		}
	}
	return a, nil
}

func hostedBucket(host string, domains []string) string {
	if len(domains) == 0 {
		return ""
	}
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = normalDomain(host)
	for _, domain := range domains {
		if host == domain {
			return ""
		}
		if before, ok := strings.CutSuffix(host, domain); ok && strings.HasSuffix(before, ".") {
			return before[:len(before)-1]
		}
	}
	return ""
}

func normalDomain(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// parseCopySource reads x-amz-copy-source: an escaped bucket/key, perhaps with a version.
func parseCopySource(value string) (address, error) {
	path, version, versioned := strings.Cut(value, "?versionId=")
	if versioned {
		if err := checkVersion(version); err != nil {
			return address{}, err
		}
	}
	path, err := url.PathUnescape(path)
	bucket, key, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if err != nil || bucket == "" || key == "" {
		return address{}, invalidArgument.with("x-amz-copy-source must be a URL-encoded bucket/key.")
	}
	return address{bucket, key}, nil
}

// checkVersion accepts the one version that an object in an unversioned bucket has.
func checkVersion(id string) error {
	if id != "null" {
		return notImplemented.with("Versioning is not implemented: the only version ID is null.")
	}
	return nil
}
