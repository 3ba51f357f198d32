package mon

import (
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

func TestAChangeOfMembersThatFoundRaftBusyCanBeRepeated(t *testing.T) {
	c := layOut(t, 1)
	dir := c.MonDir(0)
	check(t, Format(Config{Dir: dir}))
	s := ok(openStore(dir, c.keys(adminKey).Cluster(), 0, quiet))(t)
	defer func() { check(t, s.disk.close()) }()
	n := ok(newNode(s, nil, nil, quiet, func(*pb.Message) bool { return true }, defaultCompactEvery))(t)
	n.hurry()
	check(t, n.advance())

	for size := maxValue / 2; size > 0; size /= 2 {
		filler := ok(codec.Marshal(struct {
			Command monstate.Command
			Padding string
		}{monstate.Command{Fence: &monproto.Fence{Session: 1}}, strings.Repeat(".", size)}))(t)
		for n.raft.Propose(filler) == nil {
		}
	}
	add := monstate.Command{AddMon: &monproto.AddMon{Host: "new", Addr: "127.0.0.1:1", Public: clustermap.PublicKey{1}}}
	data := ok(codec.Marshal(&proposal{Command: add}))(t)
	wantError(t, n.proposeMembers(add, data), rados.Again, "busy")
	check(t, n.advance())
	check(t, n.proposeMembers(add, data))
	check(t, n.advance())
	if mons := n.state.Map().Mons; len(mons) != 2 {
		t.Errorf("Raft took the change, and the monitors are %+v", mons)
	}
}
