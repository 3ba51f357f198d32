package mon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/rados"
)

// formatsFile, in the store's folder, repeats the versions that the store holds.
// Badger changes files as it opens them, so it must not be the one to find out.
const (
	formatsFile = "FORMATS"
	formatsText = "store %d\nstate %d\n"
)

// claimStore refuses a store that a newer program has used, and changes nothing
// then. Otherwise it records this program's versions, before any is written.
func claimStore(path string) error {
	file, ours := filepath.Join(path, formatsFile), fmt.Sprintf(formatsText, formats.MonStore, formats.MonState)
	text, err := os.ReadFile(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil || string(text) == ours:
		return err
	default:
		var store, state int
		_, err := fmt.Sscanf(string(text), formatsText, &store, &state)
		if err != nil || store > formats.MonStore || state > formats.MonState || string(text) != fmt.Sprintf(formatsText, store, state) {
			return rados.Errorf(rados.Unsupported, "it has the formats %.80q, and this program reads %q; run a newer shoal", text, ours)
		}
	}
	return conf.WriteFile(file, []byte(ours))
}
