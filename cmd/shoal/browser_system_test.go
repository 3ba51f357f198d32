//go:build linux && system

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

// browser is a tab of headless Chromium. Its test fails on a request to another
// origin, and on anything that is written to the console.
type browser struct {
	t   *testing.T
	ctx context.Context
	// close must come before the end of the server, which the page would complain of.
	close func()
}

func newBrowser(t *testing.T, ctx context.Context, origin string) *browser {
	path, err := exec.LookPath("chromium")
	must(t, err)
	// The defaults turn off background networking and sync, and as root the sandbox.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1440, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-domain-reliability", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.StartTimeout(patience))
	ctx, endProcess := chromedp.NewExecAllocator(context.WithoutCancel(ctx), options...)
	ctx, endTab := chromedp.NewContext(ctx)
	b := &browser{t: t, ctx: ctx}
	var reader sync.WaitGroup
	b.close = sync.OnceFunc(func() {
		if t.Failed() {
			b.screenshot("failure")
		}
		endTab()
		endProcess()
		reader.Wait()
	})
	t.Cleanup(b.close)
	must(t, chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(sent.Request.URL, origin+"/") {
			t.Errorf("the page asks for %s", sent.Request.URL)
		}
	}))
	messages := chromedp.Console(ctx)
	reader.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			t.Errorf("the console has: %v", m)
		}
	})
	return b
}

func act[T any](b *browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := act(b, chromedp.Steps(steps...))
	must(b.t, err)
}

func (b *browser) holds(expression string) bool {
	b.t.Helper()
	result, err := act(b, chromedp.Evaluate[bool]("Boolean("+expression+")"))
	must(b.t, err)
	return result
}

func (b *browser) check(what, expression string) {
	b.t.Helper()
	if !b.holds(expression) {
		b.t.Errorf("%s: not so: %s", what, expression)
	}
}

// await waits until an element is visible, and its text has all of these parts.
func (b *browser) await(selector string, parts ...string) {
	b.t.Helper()
	read := fmt.Sprintf(`(e => e?.checkVisibility() ? e.innerText : "(not shown)")(document.querySelector(%q))`, selector)
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		text, err := act(b, chromedp.Evaluate[string](read))
		must(b.t, err)
		found := true
		for _, part := range parts {
			found = found && strings.Contains(text, part)
		}
		if found {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("%s reads %q; want %q in it", selector, text, parts)
		}
	}
}

// screenshot leaves a picture that "go test -artifacts" keeps.
func (b *browser) screenshot(name string) {
	png, err := act(b, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), png, 0o644)
	}
	if err != nil {
		b.t.Errorf("screenshot: %v", err)
	}
}
