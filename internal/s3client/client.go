// Package s3client connects Shoal's commands to any S3 store. It talks only to the
// endpoint that the user names: there is no default, and no metadata service is asked for a key.
package s3client

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/spf13/pflag"

	"github.com/shoal-storage/shoal/internal/textfile"
)

// Config says how to reach a store. An empty field is taken from the usual AWS_* variable.
// The key has no field and no flag, since any user of a host can read a command line.
type Config struct {
	Endpoint string // A URL without a path.
	Region   string
	CAFile   string // PEM certificates to trust in place of the system's.
	Profile  string // In the shared credentials file.

	// Attempts is how often a request may be sent. Zero leaves it to minio-go, and 1 means no retries.
	Attempts int
	// Connections is how many are kept open between requests, if more than a few are wanted.
	Connections int
}

// Register adds the flags --endpoint, --region, --ca-file and --profile.
func (c *Config) Register(flags *pflag.FlagSet) {
	flags.StringVar(&c.Endpoint, "endpoint", "", "the `URL` of the S3 store (default $AWS_ENDPOINT_URL)")
	flags.StringVar(&c.Region, "region", "", "the S3 store's region `NAME` (default $AWS_REGION, else "+defaultRegion+")")
	flags.StringVar(&c.CAFile, "ca-file", "", "trust the S3 store's certificate if it is signed by one in `FILE` (default $AWS_CA_BUNDLE)")
	flags.StringVar(&c.Profile, "profile", "", "take the S3 key from section `NAME` of ~/.aws/credentials (default $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY)")
}

const defaultRegion = "us-east-1"

// New makes a client, and sends nothing. minio.Core{Client: client} has the single requests.
// The client waits for an answer as long as the request's context lasts.
func New(c Config) (*minio.Client, error) {
	endpoint, err := parseEndpoint(cmp.Or(c.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")))
	if err != nil {
		return nil, err
	}
	key, err := findKey(c.Profile)
	if err != nil {
		return nil, err
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.MaxIdleConnsPerHost = max(transport.MaxIdleConnsPerHost, c.Connections)
	transport.MaxIdleConns = max(transport.MaxIdleConns, c.Connections)
	transport.ResponseHeaderTimeout = 0
	transport.DialContext = sendingInBulk(transport.DialContext)
	transport.ReadBufferSize, transport.WriteBufferSize = 16<<10, 16<<10 // A small object and its headers take one system call.
	// Below the idle limit of common servers, so that no request meets a connection that is just being closed.
	transport.IdleConnTimeout = 15 * time.Second
	if file := cmp.Or(c.CAFile, os.Getenv("AWS_CA_BUNDLE")); secure && file != "" {
		if transport.TLSClientConfig.RootCAs, err = readCA(file); err != nil {
			return nil, err
		}
	}
	var sender http.RoundTripper = transport
	if c.Attempts == 1 {
		sender = once{transport}
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds: key, Secure: secure, Transport: sender, MaxRetries: c.Attempts,
		Region: cmp.Or(c.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), defaultRegion),
	})
}

// parseEndpoint never repeats the text in an error, since it may hold a password.
func parseEndpoint(text string) (*url.URL, error) {
	if text == "" {
		return nil, errors.New("no S3 endpoint is given; name it with --endpoint or $AWS_ENDPOINT_URL")
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("the S3 endpoint is not a URL such as https://s3.example.com or http://127.0.0.1:8490")
	case u.User != nil:
		return nil, errors.New("the S3 endpoint cannot hold a key; set $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY")
	case u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the S3 endpoint must end after its host and port; the bucket goes in s3://BUCKET")
	}
	return u, nil
}

func readCA(file string) (*x509.CertPool, error) {
	pem, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the CA file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("the CA file %q has no certificate in PEM form", file)
	}
	return roots, nil
}
