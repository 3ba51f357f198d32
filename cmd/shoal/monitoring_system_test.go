//go:build linux && system

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func promtool(l *testLab, stdin string, args ...string) {
	l.t.Helper()
	cmd := exec.CommandContext(l.ctx, "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		l.t.Errorf("promtool %q: %v\n%s", args, err, out)
	}
}

// prometheus is a server that scrapes a lab.
type prometheus struct {
	*testLab
	url string
}

// startPrometheus runs the shipped rules and the job of "shoal metrics", with only their times cut short.
func startPrometheus(l *testLab) prometheus {
	t, dir := l.t, l.t.TempDir()
	rules, err := os.ReadFile(filepath.Join(monitoringDir, "alerts.yml"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(strings.ReplaceAll(string(rules), "for: 1m\n", "for: 1s\n")), 0o600))
	config := filepath.Join(dir, "prometheus.yml")
	must(t, os.WriteFile(config, []byte(l.run("metrics")), 0o600))
	promtool(l, "", "check", "config", config)
	text := "global: {evaluation_interval: 500ms}\nrule_files: [alerts.yml]\n" + strings.ReplaceAll(l.run("metrics"), "15s", "1s")
	must(t, os.WriteFile(config, []byte(text), 0o600))

	log, err := os.Create(filepath.Join(l.dir, "log", "prometheus.log"))
	must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(l.ctx, "prometheus", "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", "127.0.0.1:0")
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	l.start(cmd)
	p := prometheus{testLab: l}
	eventually(t, "Prometheus to be ready", func() bool {
		m := regexp.MustCompile(`msg="Listening on" address=(127\.0\.0\.1:\d+)\n`).FindStringSubmatch(l.log("prometheus"))
		if m == nil {
			return false
		}
		p.url = "http://" + m[1]
		status, _ := l.fetch(p.url + "/-/ready")
		return status == http.StatusOK
	})
	return p
}

// query returns the values of an expression's series.
func (p prometheus) query(expr string) (values []string) {
	p.t.Helper()
	status, body := p.fetch(p.url + "/api/v1/query?query=" + url.QueryEscape(expr))
	if status != http.StatusOK {
		p.t.Fatalf("%s: %s", expr, body)
	}
	var rep struct {
		Data struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	must(p.t, json.Unmarshal([]byte(strings.NewReplacer(`"NaN"`, "0", `"+Inf"`, "0").Replace(body)), &rep))
	for _, r := range rep.Data.Result {
		values = append(values, r.Value[1].String())
	}
	return values
}

func (p prometheus) await(expr string, want ...string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s to be %v", expr, want), func() bool { return slices.Equal(p.query(expr), want) })
}

func TestSystemPrometheusScrapesALab(t *testing.T) {
	t.Parallel()
	l := startLab(t)
	p := startPrometheus(l)
	l.feed(strings.NewReader("data"), "put", "p/object", "-")
	promtool(l, "", "check", "rules", "--lint-fatal", filepath.Join(monitoringDir, "alerts.yml"))
	promtool(l, "", "test", "rules", filepath.Join(monitoringDir, "alerts_test.yml"))
	p.await("sum(up)", "6") // Though three monitors list each.
	p.await("count(up)", "6")
	p.await("sum(shoal_cluster_osd_up)", "3")
	p.await(`count(ALERTS{alertstate="firing", alertname!="ShoalNoLeader"})`)

	l.signal(syscall.SIGKILL, "osd.1")
	const alert = `ALERTS{alertname="ShoalOSDDown", alertstate="firing"}`
	p.await(strings.Replace(alert, "}", `, osd="1"}`, 1), "1")
	p.await(alert, "1")
	targets := l.targets(l.discovery()[0])
	delete(targets, "osd.1")
	for _, base := range targets {
		_, text := l.fetch(base + "/metrics")
		promtool(l, text, "check", "metrics")
	}

	_, panels := shippedQueries(t)
	variables := strings.NewReplacer(`cluster="$cluster"`, `cluster!=""`, "$__rate_interval", "1m")
	for _, expr := range panels {
		// One that ends in a filter shows only trouble.
		if expr = variables.Replace(expr); !strings.Contains(expr, "> 0") {
			eventually(t, "data for "+expr, func() bool { return len(p.query(expr)) > 0 })
		}
		p.query(expr)
	}

	// A leader that hangs gives no sign, and still the cluster is only ever there once.
	leader := l.scrapedLeader(targets)
	l.signal(syscall.SIGSTOP, leader)
	p.await("sum(shoal_cluster_mon_in_quorum)", "2")
	l.signal(syscall.SIGCONT, leader)
	p.await("count(last_over_time(shoal_cluster_health[1h]))", "1")

	l.run("lab", "start", l.dir, "osd.1") // On another port.
	p.await("sum(up)", "6")
	p.await("count(up)", "6")
	p.await(alert)
}
