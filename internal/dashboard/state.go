package dashboard

import (
	"net/http"
	"strconv"

	"github.com/shoal-storage/shoal/rados"
)

// state is all that the page shows. It comes from memory, so that a page can tell
// a silent cluster from a silent dashboard.
type state struct {
	Cluster   reading[cluster]       `json:"cluster"`
	Load      reading[rados.Top]     `json:"load"`
	Slow      reading[rados.SlowOps] `json:"slow"`
	Images    reading[catalog]       `json:"images"`
	Events    reading[[]rados.Event] `json:"events"`
	History   []point                `json:"history"`
	Now       float64                `json:"now"`
	Speedtest speedtestView          `json:"speedtest"`
}

// serveState leaves out what the page has: its query gives a serial for each feed, and for the history.
func (s *Server) serveState(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	have := func(name string) uint64 {
		serial, err := strconv.ParseUint(query.Get(name), 10, 64)
		if err != nil {
			return 0
		}
		return serial
	}
	from := s.sampler
	from.want()
	writeJSON(w, state{
		Cluster: from.cluster.read(have("cluster")), Load: from.load.read(have("load")), Slow: from.slow.read(have("slow")),
		Images: from.images.read(have("images")), Events: from.events.read(have("events")),
		History: from.history.after(have("history")), Now: from.history.now(), Speedtest: s.speedtest.view(),
	})
}
