package s3

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
)

const (
	// writeStep is the most that a client must take within one deadline.
	writeStep = 512 << 10
	// smallBody is below what net/http itself skips of a body that was not read.
	smallBody = 128 << 10
)

// exchange is one request and its response.
type exchange struct {
	g   *Gateway
	id  string
	ctx context.Context
	// in is a copy, since net/http looks at the original's Body to tell whether "100 Continue" was sent.
	in   http.Request
	body patientBody
	w    http.ResponseWriter
	conn *http.ResponseController

	address address
	signed  *sigv4.Request
	bucket  catalog.Bucket
	access  catalog.Access // The bucket's, as it last admitted the caller.
	denial  error          // What to answer in place of AccessDenied, if it last did not.

	reserved int64 // Of g.documents.
	begun    bool  // The status has been sent, and cannot be taken back.
}

func newExchange(g *Gateway, w http.ResponseWriter, r *http.Request, id string) *exchange {
	x := &exchange{g: g, id: id, ctx: r.Context(), in: *r, w: w, conn: http.NewResponseController(w)}
	if r.ContentLength != 0 {
		x.body = patientBody{ReadCloser: r.Body, x: x}
		x.in.Body = &x.body
		// This bounds net/http's draining of a body that is refused.
		x.awaitRead()
	}
	if strings.EqualFold(x.header("Expect"), "100-continue") {
		x.awaitWrite()
		// net/http sends this at the first read. For an empty body it never would, after which
		// botocore misreads the connection's next response.
		if r.ContentLength == 0 {
			w.WriteHeader(http.StatusContinue)
		}
	}
	x.set("X-Amz-Request-Id", id)
	return x
}

func (x *exchange) release() {
	if x.reserved > 0 {
		x.g.documents.Release(x.reserved)
		x.reserved = 0
	}
}

func (x *exchange) caller() string            { return x.signed.AccessKeyID }
func (x *exchange) param(name string) string  { return x.signed.Query.Get(name) }
func (x *exchange) header(name string) string { return joined(x.in.Header, name) }

// set gives a response header exactly that name, unless the value is empty.
func (x *exchange) set(name, value string) {
	if value != "" {
		x.w.Header()[name] = []string{value}
	}
}

// Setting a deadline fails only on a connection that is closed, or under a server that has none.
func (x *exchange) awaitRead()  { _ = x.conn.SetReadDeadline(time.Now().Add(x.g.limits.client)) }
func (x *exchange) awaitWrite() { _ = x.conn.SetWriteDeadline(time.Now().Add(x.g.limits.client)) }

// patientBody gives each read its own deadline, so a body may take any time while it keeps coming.
type patientBody struct {
	io.ReadCloser
	x   *exchange
	err error
}

func (b *patientBody) Read(p []byte) (n int, err error) {
	// After the end, net/http reads on to notice a hang-up, and would take a deadline for one.
	if b.err == nil {
		b.x.awaitRead()
		n, b.err = b.ReadCloser.Read(p)
	}
	return n, b.err
}

// begin sends the status and the headers.
func (x *exchange) begin(status int) {
	x.begun = true
	x.awaitWrite()
	x.w.WriteHeader(status)
}

// Write sends some of the response's body.
func (x *exchange) Write(p []byte) (total int, err error) {
	for total < len(p) {
		x.awaitWrite()
		n, err := x.w.Write(p[total:min(total+writeStep, len(p))])
		if total += n; err != nil {
			return total, clientGone{err}
		}
	}
	return total, nil
}

// clientGone is a failure to send, which is no fault of the gateway's.
type clientGone struct{ error }

// done answers with a status alone.
func (x *exchange) done(status int) error {
	x.begin(status)
	return nil
}

// reply answers with a document.
func (x *exchange) reply(d *document) error { return x.send(http.StatusOK, d) }

func (x *exchange) send(status int, d *document) error {
	body := d.finish()
	if x.begun {
		body = body[len(xmlDeclaration):]
	} else {
		x.set("Content-Type", "application/xml")
		x.set("Content-Length", strconv.Itoa(len(body)))
		x.begin(status)
	}
	_, err := x.Write(body)
	return err
}

// refuse sends an error, and then skips what is still coming of a large body, for a while. Closing at once
// would reset the connection, and a client that sends all before it reads, as Python's do, would never see why.
func (x *exchange) refuse(status int, d *document) {
	unread := x.body.ReadCloser != nil && x.body.err == nil && (x.in.ContentLength < 0 || x.in.ContentLength > smallBody)
	linger := unread && x.conn.EnableFullDuplex() == nil
	if linger {
		x.set("Connection", "close")
	}
	if x.send(status, d) == nil && linger && x.conn.Flush() == nil {
		x.release()
		x.awaitRead()
		_, _ = io.Copy(io.Discard, x.body.ReadCloser) // However it ends, the connection is closed next.
	}
}

// keepWaiting runs work that may take longer than a client waits, and that does not touch the response.
// If it does take long, the client gets a 200 and then spaces, as from S3, and reply supplies the document.
func (x *exchange) keepWaiting(work func() error) error {
	finished, quiet := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(x.g.limits.heartbeat, func() {
		defer close(quiet)
		x.set("Content-Type", "application/xml")
		x.begin(http.StatusOK)
		for text := xmlDeclaration; ; text = " " {
			if _, err := io.WriteString(x, text); err != nil || x.conn.Flush() != nil {
				return
			}
			select {
			case <-finished:
				return
			case <-time.After(x.g.limits.heartbeat):
			}
		}
	})
	defer func() {
		if close(finished); !timer.Stop() {
			<-quiet
		}
	}()
	return work()
}
