package balance

import "github.com/shoal-storage/shoal/internal/clustermap"

// Settled returns a map of a later epoch that is m with all the moves that a
// cluster would make. before is nil, or the settled map from which a change led to m.
func Settled(m, before *clustermap.Map) (*clustermap.Map, error) {
	for in := (Input{Before: before}); ; in = (Input{Resume: true}) {
		plan, inc := Plan(m, in), &clustermap.Increment{Epoch: m.Epoch + 1}
		plan.AddTo(inc)
		var err error
		if m, err = m.Apply(inc); err != nil || !plan.Unfinished {
			return m, err
		}
	}
}
