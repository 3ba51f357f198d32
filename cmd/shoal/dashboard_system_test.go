//go:build linux && system

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const markup = `<img src=x onerror=alert(1)>`

func TestSystemDashboard(t *testing.T) {
	l := startLab(t, "--mons", "1")
	l.run("rbd", "create", "p/"+markup+"\u202egnp", "--size", "1G")
	l.run("pool", "create", "שלום")
	l.run("wait")
	server, url := l.dashboard("--speedtest-step", "50ms")
	origin := "http://" + url.Host
	b := newBrowser(t, l.ctx, origin)
	defer b.close()

	b.do(chromedp.Navigate(origin))
	b.await("#notice", "needs its token")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url.String()))
	b.await("#verdict", "Healthy")
	b.check("the token has left the address bar", fmt.Sprintf("location.href === %q", origin+"/"))
	b.do(chromedp.Reload())
	b.await("#pulse", "Live")
	b.await("#osds", "osd.0", "osd.1", "osd.2")
	b.await("#monitors", "mon.0", "leader")
	b.await("#pools", "שלום", "MiB")
	b.await("#images", "p/"+markup+`\u{202e}gnp`, "1 GiB")
	b.await("#events", "pool p was created")

	b.do(chromedp.Focus(chromedp.CSS("#speedtest button")), chromedp.KeyEvent(kb.Enter))
	b.await("#speedtest", "Stop", "Running")
	b.await("#speedtest", "Done", "put 4 KiB", "get 4 KiB", "put 4 MiB", "get 4 MiB")
	b.check("the focus outlasts updates", `document.activeElement.matches("#speedtest button")`)
	if pools := l.run("pool", "ls"); strings.Contains(pools, "speedtest") {
		t.Errorf("the speed test has left its pool:\n%s", pools)
	}

	stopWriting := keepWriting(l)
	b.await("#top", fmt.Sprintf("(%d) on 127.0.0.1", os.Getpid()))
	b.check("throughput is plotted", `document.querySelector("#plot-bytes .line.second").getBBox().height > 0`)
	b.check("latency is plotted", `document.querySelector("#plot-latency .line.first").getBBox().width > 0`)

	l.signal(syscall.SIGKILL, "osd.1")
	b.await("#health", "Needs attention", "osd.1 is down", "What to do")
	b.await(`[data-osd="1"]`, "down")
	b.await("#tile-pgs", "degraded")
	b.await("#events", "osd.1 is down")
	b.screenshot("degraded")
	stopWriting()
	l.run("lab", "start", l.dir, "osd.1")
	b.await("#verdict", "Healthy")
	b.await(`[data-osd="1"]`, "up")

	const stale = `document.querySelector("#pools.stale") && document.title.includes("unknown")`
	l.signal(syscall.SIGSTOP, "mon.0")
	b.await("#alarm", "monitors are not answering", "s old")
	b.check("a silent cluster is not shown as live", stale)
	l.signal(syscall.SIGCONT, "mon.0")
	b.await("#pulse", "Live")

	must(t, server.Process.Signal(syscall.SIGSTOP))
	b.await("#alarm", "process is not answering", "s old")
	b.check("a silent dashboard is not shown as live", stale+` && !document.querySelector("[data-feed]:not(.stale)")`)
	must(t, server.Process.Signal(syscall.SIGCONT))
	b.await("#pulse", "Live")
	eventually(t, "every panel to be live", func() bool { return b.holds(`!document.querySelector(".stale")`) })

	checkCrowd(t, b)
}

// keepWriting puts a light load on pool p.
func keepWriting(l *testLab) (stop func()) {
	_, pool := l.connect("p")
	ctx, cancel := context.WithCancel(l.ctx)
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if err := pool.Put(ctx, fmt.Sprint(i%100), make([]byte, 64<<10)); err != nil && ctx.Err() == nil {
				l.t.Error(err)
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	stop = func() { cancel(); writer.Wait() }
	l.t.Cleanup(stop)
	return stop
}

// checkCrowd shows the page a large cluster with hostile names, on a phone.
func checkCrowd(t *testing.T, b *browser) {
	script, err := os.ReadFile("testdata/crowd.js")
	must(t, err)
	b.do(chromedp.Evaluate[chromedp.Void](string(script)), chromedp.EmulateViewport(360, 740))
	b.await("#tile-osds", "of 600 up")
	for _, panel := range []string{"#checks", "#osds", "#top", "#slow", "#pools", "#images", "#events", "#monitors"} {
		b.await(panel, "<img src=x onerror=", `\u{202e}`)
	}
	b.await("#recovery", "42% done", "10 min to go")
	b.check("names are text", `!document.querySelector("main img") && !document.body.innerText.includes("\u202e")`)
	b.check("the page fits a phone", `document.documentElement.scrollWidth <= innerWidth`)
	b.await("#osds .host", "417", "down")
	b.screenshot("crowd")

	b.do(chromedp.Focus(chromedp.CSS("#osds [type=checkbox]")), chromedp.KeyEvent(" "))
	b.check("only the OSD that is down is left", `[...document.querySelectorAll("[data-osd]")].map(e => e.dataset.osd).join() === "417"`)
	b.await("#images", "Show more (1,992 left)")
	b.do(chromedp.Focus(chromedp.CSS(`#images th.number button`)), chromedp.KeyEvent(kb.Enter))
	b.await("#images tbody tr", "alert(1999)")
	b.do(chromedp.SendKeys(chromedp.CSS("#pools [type=search]"), "(123)"))
	b.check("the filter finds one pool", `document.querySelectorAll("#pools tbody tr").length === 1`)
}

// In namespaces of its own, where nobody else can reach it and nothing outlives the shell.
func TestSystemDashboardBeyondLoopback(t *testing.T) {
	cmd := exec.CommandContext(testContext(t), "unshare", "--net", "--pid", "--kill-child", "sh", "-ec", `
		ip link set lo up
		shoal dev c --osds 1 --osd-size 256M >dev.log 2>&1 &
		until [ -e c/shoal.conf ]; do kill -0 $!; sleep 0.1; done
		mkfifo out
		shoal --conf c dashboard --listen 0.0.0.0:0 --host ops.test >out &
		head -1 out`)
	cmd.Dir = t.TempDir()
	out, err := cmd.CombinedOutput()
	if text := string(out); err != nil || !strings.Contains(text, "warning: 0.0.0.0 is not loopback") || !strings.Contains(text, "http://ops.test:") {
		t.Fatalf("%v: %s", err, out)
	}
}
