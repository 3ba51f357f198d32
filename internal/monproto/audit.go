package monproto

// AuditEntry is a rados.AuditEntry as it is stored and sent.
type AuditEntry struct {
	Seq    uint64 // From 1, without gaps.
	Time   int64  // Unix milliseconds, by the monitors' clock. With repeats, of the last.
	By     string // The caller's key, such as "admin.alice".
	Change string // Such as "set-pool pool=photos size=2".
	Failed bool   `msgpack:",omitempty"`
	Result string // "ok", perhaps with what was made, or the refusal.
	Count  int    // How many times in a row.
}
