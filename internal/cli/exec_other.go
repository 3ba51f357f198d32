//go:build !unix

package cli

import "errors"

func execAgain(string) error {
	return errors.New("a daemon cannot restart itself on this system; start it again")
}
