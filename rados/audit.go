package rados

import "time"

// AuditEntry records a change that an admin or a host asked for.
type AuditEntry struct {
	Seq    uint64    `json:"seq"`    // From 1, without gaps.
	Time   time.Time `json:"time"`   // By the monitors' clock. With repeats, of the last.
	By     string    `json:"by"`     // The caller's key, such as "admin.alice".
	Change string    `json:"change"` // Such as "set-pool pool=photos size=2".
	OK     bool      `json:"ok"`     // It was made, and not refused.
	Result string    `json:"result"` // "ok", perhaps with what was made, or the refusal.
	Count  int       `json:"count"`  // How many times in a row.
}
