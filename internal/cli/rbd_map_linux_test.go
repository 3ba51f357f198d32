package cli

import (
	"encoding/json"
	"testing"
)

func TestADeviceKeepsItsNamespace(t *testing.T) {
	for _, namespace := range []string{"", "tenant", "\xff"} {
		text, err := marshal(deviceLabel{Pool: "p", Namespace: []byte(namespace), Image: "disk"}, "")
		var m mapping
		if err == nil {
			err = json.Unmarshal(text, &m.label)
		}
		if err != nil || m.row().Namespace != namespace || !m.shows("p/disk", namespace) || m.shows("p/disk", "other") {
			t.Errorf("in namespace %q, the label %s gives %+v, %v", namespace, text, m.row(), err)
		}
	}
}
