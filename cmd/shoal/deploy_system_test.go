//go:build linux && system

package main

import "testing"

func TestSystemSmoke(t *testing.T) {
	_, hosts := threeHosts(t)
	hosts[0].put("p/a")
	hosts[2].verify("p/a")
	t.Log(hosts[1].sh("shoal status; shoal node status; shoal disk ls; shoal token ls; ls -laR /var/lib/shoal /etc/shoal; ss -ltunp; cat /var/lib/shoal/log/*; head -4 /etc/shoal/shoal.conf"))
}
