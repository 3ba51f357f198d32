//go:build !unix

package nbd

import (
	"context"
	"errors"
	"syscall"
)

// Winsock's numbers.
const (
	connectionReset   = syscall.Errno(10054)
	connectionRefused = syscall.Errno(10061)
)

func isRefused(err error) bool { return errors.Is(err, connectionRefused) }

func isReset(err error) bool { return errors.Is(err, connectionReset) }

// keepPrivate has nothing to set: the socket takes the access list of its folder.
func keepPrivate(_, _ string, _ syscall.RawConn) error { return nil }

func lockFolder(context.Context, string) (unlock func()) { return func() {} }
