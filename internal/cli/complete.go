package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/librados"
)

const completionHelp = `Print a script for bash, zsh, fish or powershell. "shoal completion bash --help" says
where to put it.

It completes commands, flags, a lab's daemons, settings, and the names of OSDs, buckets,
rules, pools, objects, images and their snapshots. It waits at most 2 s for the cluster,
and leaves out names that a shell could expand.`

// Somebody is waiting at the keyboard, so completion gives what it has by then.
const (
	completionTime = 2 * time.Second
	maxCompletions = 500
)

// completeArgs completes an argument by its name in the Use line.
func (a *app) completeArgs(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var kind string
	if want := operands(cmd); len(args) < len(want) {
		kind = want[len(args)]
	} else if n := len(want); n > 0 && strings.HasSuffix(want[n-1], "...") {
		kind = want[n-1]
	}
	var words []string
	directive := cobra.ShellCompDirectiveNoFileComp
	switch kind {
	case "FILE|-", "[FILE|-]":
		return nil, cobra.ShellCompDirectiveDefault
	case "DIR":
		return nil, cobra.ShellCompDirectiveFilterDirs
	case "DAEMON":
		if layout, err := provision.Load(args[0]); err == nil {
			for _, d := range lab.Daemons(layout) {
				words = append(words, d.String())
			}
		}
	case "CAP":
		words = []string{poolprop.MaxIOPS, poolprop.MaxBandwidth}
	case "S3KEY":
		words = a.fromCluster(cmd.Context(), accessKeyNames)
	case "POOL/BUCKET":
		words = a.fromCluster(cmd.Context(), func(ctx context.Context, client *librados.Client) []string { return a.bucketNames(ctx, client, typed) })
		if !strings.Contains(typed, "/") {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
	case "on|off":
		words = []string{"on", "off"}
	case "SETTING":
		words = settingNames()
	case "PROPERTY", "[PROPERTY]":
		words = poolprop.Names()
	case "POOL", "POOL[/PREFIX]":
		words = a.clusterNames(cmd.Context(), typed, "")
	case "POOL/NAME":
		words = a.clusterNames(cmd.Context(), typed, "/")
		if !strings.Contains(typed, "/") {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
	default:
		if isImageOperand(kind) {
			words, directive = a.completeImage(cmd.Context(), kind, typed)
		} else {
			words = a.completeTopology(cmd.Context(), kind)
		}
	}
	return slices.DeleteFunc(words, func(w string) bool { return !strings.HasPrefix(w, typed) }), directive
}

func (a *app) fromCluster(ctx context.Context, list func(context.Context, *librados.Client) []string) []string {
	limit := completionTime
	if a.timeout != defaultTimeout {
		limit = a.timeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	client, err := librados.Connect(ctx, a.conf)
	if err != nil {
		return nil
	}
	defer client.Close()
	return list(ctx, client)
}

func (a *app) clusterNames(ctx context.Context, typed, suffix string) []string {
	return a.fromCluster(ctx, func(ctx context.Context, client *librados.Client) []string {
		return a.names(ctx, client, typed, suffix)
	})
}

// names lists the pools, each with a suffix, or the objects once a slash has been typed.
func (a *app) names(ctx context.Context, client *librados.Client, typed, suffix string) (words []string) {
	poolName, prefix, inPool := strings.Cut(typed, "/")
	if !inPool {
		for _, p := range clustermap.Of(client).Pools {
			words = append(words, p.Name+suffix)
		}
		return words
	}
	pool, err := client.Pool(ctx, poolName, librados.InNamespace(a.namespace))
	if err != nil {
		return nil
	}
	for name, err := range pool.List(ctx, librados.Prefix(prefix)) {
		if err != nil || len(words) == maxCompletions {
			break
		}
		if completable(name) {
			words = append(words, poolName+"/"+name)
		}
	}
	return words
}

// completable keeps out odd names: anyone can choose them, and shells differ in
// what they expand in a completion.
func completable(name string) bool {
	return isPlain(name) && !strings.ContainsAny(name, "$`\\\"';&|<>(){}*?[]!")
}
