package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/shoal-storage/shoal/internal/s3client"
)

func TestUploadsAreFoundHoweverKeysAreListed(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	for listed, own := range map[string]bool{"a +%/shoal-bench/x": true, "a%20%2B%25/shoal-bench/x": true, "elsewhere/x": false} {
		aborted := make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				aborted <- r.URL.Path
				w.WriteHeader(http.StatusNoContent)
			} else {
				fmt.Fprintf(w, "<Result><Upload><Key>%s</Key><UploadId>1</UploadId></Upload></Result>", listed)
			}
		}))
		b, err := OpenBucket(t.Context(), s3client.Config{Endpoint: server.URL}, s3client.Location{Bucket: "photos", Prefix: "a +%/"}, func() {})
		if err != nil {
			t.Fatal(err)
		}
		err = b.abortAll(t.Context(), "", func(context.Context, string) (bool, error) { return true, nil })
		server.Close()
		close(aborted)
		if path := <-aborted; own && (err != nil || path != "/photos/a +%/shoal-bench/x") || !own && (err == nil || path != "") {
			t.Errorf("%s: aborted %q, with the error %v", listed, path, err)
		}
	}
}
