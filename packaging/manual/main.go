// Manual writes the man pages and the shells' completions into a folder, or the
// command reference into a file.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/cli"
)

func main() {
	log.SetFlags(0)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "-reference":
		err = os.WriteFile(args[1], referenceOf(cli.Tree()), 0o644)
	case len(args) == 3:
		err = write(args[0], edition{args[1], args[2]})
	default:
		err = errors.New("usage: manual DIR VERSION DATE, or manual -reference FILE")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func write(dir string, e edition) error {
	root, man, completions := cli.Tree(), filepath.Join(dir, "man1"), filepath.Join(dir, "completions")
	if err := errors.Join(os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	return errors.Join(
		writePages(man, root, e),
		root.GenBashCompletionFileV2(filepath.Join(completions, "shoal.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "shoal.zsh")),
		root.GenFishCompletionFile(filepath.Join(completions, "shoal.fish"), true))
}

func writePages(dir string, cmd *cobra.Command, e edition) error {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, err := z.Write(page(cmd, e))
	err = errors.Join(err, z.Close(), os.WriteFile(filepath.Join(dir, pageName(cmd)+".1.gz"), packed.Bytes(), 0o644))
	for _, sub := range subcommands(cmd) {
		err = errors.Join(err, writePages(dir, sub, e))
	}
	return err
}
