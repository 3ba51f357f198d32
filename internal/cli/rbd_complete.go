package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// completeImage completes an argument that stands for an image, part by part.
func (a *app) completeImage(ctx context.Context, kind, typed string) ([]string, cobra.ShellCompDirective) {
	const partial = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	spec := splitImage(typed)
	switch {
	case !strings.Contains(typed, "/"):
		return a.clusterNames(ctx, typed, "/"), partial
	case !strings.Contains(kind, "IMAGE"): // A new name.
		return nil, cobra.ShellCompDirectiveNoFileComp
	case strings.Contains(typed, "@"):
		return a.imageNames(ctx, spec, spec.at("").typed()+"@", "", snapshotNames), cobra.ShellCompDirectiveNoFileComp
	case strings.HasSuffix(kind, "@SNAP"):
		return a.imageNames(ctx, spec, spec.pool+"/", "@", liveNames), partial
	case strings.HasSuffix(kind, "|ID"):
		return a.imageNames(ctx, spec, spec.pool+"/", "", trashedNames), cobra.ShellCompDirectiveNoFileComp
	}
	return a.imageNames(ctx, spec, spec.pool+"/", "", liveNames), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeSnapshotFlag(cmd *cobra.Command, args []string, _ string) (words []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		words = a.imageNames(cmd.Context(), splitImage(args[0]), "", "", snapshotNames)
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

// A nameSource gives nothing if it fails, since completion has nowhere to say so.
type nameSource func(ctx context.Context, pool *librados.Pool, image string) []string

func (a *app) imageNames(ctx context.Context, spec imageSpec, prefix, suffix string, source nameSource) []string {
	return a.fromCluster(ctx, func(ctx context.Context, client *librados.Client) (words []string) {
		pool, err := client.Pool(ctx, spec.pool, librados.InNamespace(a.namespace))
		if err != nil {
			return nil
		}
		for _, name := range slices.DeleteFunc(source(ctx, pool, spec.image), func(name string) bool { return !completable(name) }) {
			words = append(words, prefix+name+suffix)
		}
		return words
	})
}

func liveNames(ctx context.Context, pool *librados.Pool, _ string) []string {
	names, _ := rbd.List(ctx, pool)
	return names
}

func snapshotNames(ctx context.Context, pool *librados.Pool, image string) (names []string) {
	info, _ := rbd.Stat(ctx, pool, image)
	for _, s := range info.Snapshots {
		names = append(names, s.Name)
	}
	return names
}

func trashedNames(ctx context.Context, pool *librados.Pool, _ string) (names []string) {
	trashed, _ := rbd.ListTrash(ctx, pool)
	for _, t := range trashed {
		names = append(names, t.Name, t.ID)
	}
	return names
}
