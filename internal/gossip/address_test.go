package gossip

import (
	"fmt"
	"strings"
	"testing"
)

func TestADaemonThatAdvertisesGossipsOnTheNextPort(t *testing.T) {
	for _, c := range [][3]string{
		{"127.0.0.1:4000", "", "127.0.0.1:0 127.0.0.1:0"},
		{"10.0.0.1:7410", "10.0.0.1:7410", "10.0.0.1:7411 10.0.0.1:7411"},
		{"[::]:7400", "[fd00::1]:8400", "[::]:7401 [fd00::1]:8401"},
		{"127.0.0.1:7400", "localhost:7400", "127.0.0.1:7401 127.0.0.1:7401"},
		{"10.0.0.1:7400", "localhost:7400", "10.0.0.1:7401 10.0.0.1:7401"},
		{"10.0.0.1:65535", "10.0.0.1:7400", "needs the ports after"},
	} {
		if got := fmt.Sprint(addresses(c[0], c[1])); !strings.Contains(got, c[2]) {
			t.Errorf("%q: got %s", c, got)
		}
	}
}
