package s3client

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	scheme = "s3://"
	// maxPrefix leaves half of S3's longest key for the names below it.
	maxPrefix = 512
)

// Location is a folder in a bucket.
type Location struct {
	Bucket string
	Prefix string // Empty, or ends with a slash.
}

// IsLocation reports whether an argument is meant as a Location, well-formed or not.
func IsLocation(text string) bool { return strings.HasPrefix(text, scheme) }

// ParseLocation reads s3://BUCKET or s3://BUCKET/PREFIX. As in the AWS CLI, nothing in it is escaped.
func ParseLocation(text string) (Location, error) {
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(text, scheme), "/")
	if strings.Contains(bucket, "@") {
		return Location{}, fmt.Errorf("%sBUCKET cannot hold a key; set $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY", scheme)
	}
	if !IsLocation(text) || strings.Contains(bucket, ":") || s3utils.CheckValidBucketName(bucket) != nil {
		return Location{}, fmt.Errorf("%q is not s3://BUCKET or s3://BUCKET/PREFIX, with a bucket's name of 3 to 63 letters, digits, dots and dashes", text)
	}
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		prefix += "/"
	}
	if len(prefix) > maxPrefix || !utf8.ValidString(prefix) || strings.ContainsFunc(prefix, unicode.IsControl) {
		return Location{}, fmt.Errorf("the prefix of %q must be text of at most %d bytes, without control characters", text, maxPrefix)
	}
	return Location{bucket, prefix}, nil
}

func (l Location) String() string {
	if l.Prefix == "" {
		return scheme + l.Bucket
	}
	return scheme + l.Bucket + "/" + l.Prefix
}
