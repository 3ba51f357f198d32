// Package chaos holds the tests that mistreat a cluster of real processes: with
// signals, with partitions and with overload. It also measures how long writes
// stall when an OSD fails. The package has nothing but tests, which need Linux.
//
//	go test ./internal/chaos                                   overload, splits and merges, briefly
//	go test -tags system -run TestSystem ./internal/chaos      signals, partitions (root), and splits and merges among signals
//	go test -tags soak -timeout 2h ./internal/chaos            30 minutes of signals, 15 with splits and merges, and 5 of overload
//	make bench-stalls
//
// After the package's name, -duration changes the length of a run and -seed
// repeats its faults, though not how they fall among the ops. A run that fails
// names a folder in which it has left every daemon's log and the list of faults;
// with -keep, so does one that passes.
package chaos
