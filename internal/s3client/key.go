package s3client

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"

	"github.com/shoal-storage/shoal/internal/textfile"
)

var errNoKey = errors.New("no S3 key is given; set $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY, or put them in ~/.aws/credentials")

// findKey looks where the AWS CLI does, and in its order, but only for a key that is written
// down. minio-go's own reader would also run programs and call a sign-on service.
func findKey(profile string) (*credentials.Credentials, error) {
	if id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"); profile == "" && id+secret != "" {
		if id == "" || secret == "" {
			return nil, errors.New("only one of $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY is set; set both")
		}
		return credentials.NewStaticV4(id, secret, os.Getenv("AWS_SESSION_TOKEN")), nil
	}
	path := os.Getenv("AWS_SHARED_CREDENTIALS_FILE")
	if path == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, errNoKey
		}
		path = filepath.Join(home, ".aws", "credentials")
	}
	profile = cmp.Or(profile, os.Getenv("AWS_PROFILE"))
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) && profile == "" {
		return nil, errNoKey
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the S3 key: %w", err)
	}
	file, err := ini.LoadSources(ini.LoadOptions{SpaceBeforeInlineComment: true, InsensitiveKeys: true}, text)
	if err != nil { // It quotes the line, which may be the secret.
		return nil, fmt.Errorf("cannot read the S3 key: %q has a line that is neither [PROFILE] nor NAME = VALUE", path)
	}
	section := file.Section(cmp.Or(profile, "default"))
	id, secret := section.Key("aws_access_key_id").Value(), section.Key("aws_secret_access_key").Value()
	if id == "" || secret == "" {
		return nil, fmt.Errorf("profile %q of %q needs both aws_access_key_id and aws_secret_access_key", section.Name(), path)
	}
	return credentials.NewStaticV4(id, secret, section.Key("aws_session_token").Value()), nil
}
