//go:build linux

package chaos

import (
	"context"
	"fmt"

	"github.com/shoal-storage/shoal/librados"
)

func listAll(ctx context.Context, pool *librados.Pool, opts ...librados.ListOption) (names []string, err error) {
	for name, err := range pool.List(ctx, opts...) {
		if err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, nil
}

// checkListing fails if a name comes twice, or if one that is wanted does not come.
func checkListing(names, wanted []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if seen[name] {
			return fmt.Errorf("%s is listed twice", name)
		}
		seen[name] = true
	}
	for _, name := range wanted {
		if !seen[name] {
			return fmt.Errorf("%s is not among the %d that are listed", name, len(names))
		}
	}
	return nil
}
