// Package placement maps placement groups to OSDs. It is made of pure
// functions of a topology and a rule, in integer arithmetic, so every client
// and daemon computes the same answer without asking anyone.
package placement

// OSD is the number of a storage daemon. Numbers are never reused.
type OSD int32

// Topology is the hierarchy of OSDs and the rules that choose among them.
type Topology struct{}
