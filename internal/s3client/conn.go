package s3client

import (
	"context"
	"io"
	"net"

	"github.com/shoal-storage/shoal/internal/buf"
)

// sendSize replaces the 32 KiB in which net/http sends a body, each with its own system
// call and wake-up of the server.
const sendSize = 512 << 10

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

func sendingInBulk(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return bulkConn{conn}, nil
	}
}

type bulkConn struct{ net.Conn }

func (c bulkConn) ReadFrom(r io.Reader) (int64, error) {
	b := buf.Get(sendSize)
	defer b.Release()
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, b.B)
}
