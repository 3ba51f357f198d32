package rules

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link        = regexp.MustCompile(`\]\(([^)]*)\)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(text string) map[string]bool {
	anchors := map[string]bool{}
	for _, h := range heading.FindAllStringSubmatch(text, -1) {
		first := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(link.ReplaceAllString(h[1], "")), ""), " ", "-")
		anchor := first
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprint(first, "-", n)
		}
		anchors[anchor] = true
	}
	return anchors
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	readme := filepath.Join(root, "README.md")
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	texts, anchors := map[string]string{}, map[string]map[string]bool{}
	for _, page := range append(pages, readme) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		texts[page] = fencedCode.ReplaceAllString(string(text), "")
		anchors[page] = anchorsOf(texts[page])
	}
	for page, text := range texts {
		if name := filepath.Base(page); page != readme && !strings.Contains(texts[readme], "(docs/"+name+")") {
			t.Errorf("the README does not list docs/%s", name)
		}
		for _, l := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(text, ""), -1) {
			if strings.Contains(l[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(l[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !anchors[target][anchor] {
				t.Errorf("%s links to %s, which does not exist", filepath.Base(page), l[1])
			}
		}
	}
}
