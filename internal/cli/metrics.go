package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/monclient"
)

type jsonDiscovery struct {
	Discovery []string `json:"discovery"`
	Remote    bool     `json:"remote"`
}

func (a *app) metrics() *cobra.Command {
	var out jsonDoc[jsonDiscovery]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "metrics",
		Short: "Print the configuration with which Prometheus scrapes every daemon",
		Long: `Print a scrape job for Prometheus. It asks the monitors for its targets, so it stays
right as OSDs come and go. Daemons serve metrics only on loopback, until
"shoal config set remote_metrics on".

See docs/monitoring.md#prometheus.`,
		Example: "  shoal metrics > prometheus.yml\n  prometheus --config.file prometheus.yml",
		RunE: a.onMonitors(func(c call, mons *monclient.Client) error {
			found, err := mons.Discovery(c.ctx)
			if err != nil {
				return err
			}
			for _, id := range found.Unknown {
				notef("mon.%d is left out: it is not running, or its mon.conf has no metrics_port", id)
			}
			if len(found.URLs) == 0 {
				return errors.New("no monitor serves metrics; give each a metrics_port in its mon.conf, and restart it")
			}
			if a.json {
				return out.print(jsonDiscovery{found.URLs, found.Remote})
			}
			if !found.Remote {
				notef(`daemons serve metrics only to their own machine; "shoal config set remote_metrics on" opens them to the network`)
			}
			_, err = os.Stdout.WriteString(scrapeConfig(found.URLs))
			return err
		}),
	})
}

func scrapeConfig(urls []string) string {
	var b strings.Builder
	b.WriteString(`scrape_configs:
  - job_name: shoal
    scrape_interval: 15s
    honor_labels: true # The cluster's series stay the same whichever monitor leads.
    http_sd_configs:
`)
	for _, url := range urls {
		fmt.Fprintf(&b, "      - url: %s\n        refresh_interval: 15s\n", strconv.QuoteToASCII(url))
	}
	return b.String()
}
