package hostaddr

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestTheDefaultRouteChoosesAmongInterfaces(t *testing.T) {
	const (
		local = "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\n" + "docker0\t000011AC\t00000000\t0001\t0\t0\t0\t0000FFFF\n"
		v4    = local + "eth0\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\n"
		none  = "00000000000000000000000000000000"
		v6    = none + " 00 " + none + " 00 " + none + " ffffffff 1 0 00200200 lo\n" + none + " 00 " + none + " 00 " + none + " 400 1 0 3 eth1\n"
	)
	all := []candidate{{"docker0", netip.MustParseAddr("172.17.0.1")}, {"eth0", netip.MustParseAddr("10.0.0.5")}, {"eth1", netip.MustParseAddr("fd00::5")}}
	for _, c := range []struct {
		links        int
		v4, v6, want string
	}{
		{3, v4, v6, "10.0.0.5"},
		{3, local, v6, "fd00::5"},
		{1, "", "", "172.17.0.1"},
		{2, local, "", "(172.17.0.1 on docker0, 10.0.0.5 on eth0) and no default route"},
		{0, v4, v6, "no address"},
	} {
		if got := fmt.Sprint(choose(all[:c.links], defaultLinks(c.v4, c.v6))); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
