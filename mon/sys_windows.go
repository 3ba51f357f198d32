package mon

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

const errRefused = windows.WSAECONNREFUSED

func freeBytes(dir string) (free uint64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	}
	return free, err
}

// lockStore takes the lock that Badger takes, or gives errInUse. Badger opens that file without sharing it.
func lockStore(dir string) (unlock func(), err error) {
	f, err := os.OpenFile(filepath.Join(dir, "LOCK"), os.O_RDWR|os.O_CREATE, 0o600)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, errInUse
	} else if err != nil {
		return nil, err
	}
	return func() { _ = f.Close() }, nil
}
