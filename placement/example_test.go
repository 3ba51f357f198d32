package placement_test

import (
	"fmt"
	"log"

	"github.com/shoal-storage/shoal/placement"
)

func Example() {
	topology := placement.Default()
	for id, host := range []string{"ash", "ash", "elm", "elm", "oak", "oak"} {
		var err error
		topology, err = topology.WithOSD(placement.OSD(id), host, "ssd", placement.WeightOf(4<<40))
		if err != nil {
			log.Fatal(err)
		}
	}
	for _, copies := range []int{3, 4} {
		placer, err := topology.Placer(placement.DefaultRule, copies, nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(len(placer.Place(nil, 1, 0)), placer.Check())
	}
	// Output:
	// 3 <nil>
	// 3 rule "replicated_rule" cannot place 4 copies: it needs 4 hosts under "default" and finds 3 in use; add OSDs in more failure domains, or use fewer copies
}
