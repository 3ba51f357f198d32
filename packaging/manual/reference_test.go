package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/shoal-storage/shoal/internal/cli"
)

func TestTheReferenceIsCurrent(t *testing.T) {
	written, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(written, referenceOf(cli.Tree())) {
		t.Error(`docs/commands.md is not what the commands' help says; run "make reference"`)
	}
}

func TestHelpStaysTextInMarkdown(t *testing.T) {
	r := reference{root: cli.Tree()}
	got := r.prose("a|b <*> --size $HOME \"shoal osd\nrm 1\", docs/pools.md#quotas.")
	want := "a\\|b \\<\\*\\> `--size` `$HOME` [`shoal osd rm 1`](#shoal-osd-rm), [pools.md#quotas](pools.md#quotas)."
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
