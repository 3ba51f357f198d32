//go:build linux && soak

package main

import "testing"

func TestSoakS3ThroughKills(t *testing.T) { s3ThroughKills(t, 6) }
