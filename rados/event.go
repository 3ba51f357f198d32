package rados

import "time"

// Event is an entry of the cluster's log.
type Event struct {
	Seq      uint64    `json:"seq"`      // Rises by one, and leaps when the monitors are recovered.
	Time     time.Time `json:"time"`     // By the monitors' clock.
	Severity Health    `json:"severity"` // HealthOK for plain news.
	Kind     string    `json:"kind"`     // Stable, for scripts: "osd_down".
	Subject  string    `json:"subject"`  // Such as "osd.3", a pool's or a check's name, or an admin's key.
	Message  string    `json:"message"`  // One printable line, which makes sense by itself.
	// Skipped counts the events of the same subject that came before this one and
	// were left out, since it changed too often.
	Skipped int `json:"skipped,omitempty"`
}
