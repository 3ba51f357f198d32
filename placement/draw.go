package placement

import (
	"math"
	"math/bits"
)

// Stored data depends on every bit that this file computes.

// A draw is an OSD's ticket for one PG: score = -ln(1 - hash/2^64) / weight.
// Scores are thus exponential with the weight as rate, so the lowest of any set
// belongs to an OSD with a probability in proportion to its weight.
//
// Distinct keys have distinct hashes, which makes the order of draws total.
type draw struct{ score, hash uint64 }

// noDraw loses to every real draw.
var noDraw = draw{math.MaxUint64, math.MaxUint64}

func (a draw) beats(b draw) bool {
	return a.score < b.score || a.score == b.score && a.hash < b.hash
}

const golden = 0x9e3779b97f4a7c15

// mix is SplitMix64's output function, a bijection.
func mix(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func seedOf(pool uint32, start uint64) uint64 { return mix(mix(^uint64(pool)*golden) ^ start) }

func mixKey(key uint32) uint64 { return mix((uint64(key) + 1) * golden) }

// hashOf is a bijection of key. It can be short because both inputs are mixed.
func hashOf(seed, key uint64) uint64 {
	z := (seed ^ key) * 0xbf58476d1ce4e5b9
	return (z ^ z>>32) * 0x94d049bb133111eb
}

// reciprocal turns the division by a weight into a multiplication.
func reciprocal(w Weight) uint64 { return math.MaxUint64 / uint64(w) }

func scoreOf(hash, reciprocal uint64) uint64 {
	score, _ := bits.Mul64(negLn(hash), reciprocal)
	return score
}

// scoreBound is never above scoreOf, because x <= -ln(1-x). It is tight for the
// small hashes that win.
func scoreBound(hash, reciprocal uint64) uint64 {
	bound, _ := bits.Mul64(hash>>(64-lnPoint), reciprocal)
	return bound
}

const (
	lnPoint    = 58 // Fraction bits of a logarithm. The largest is about 44.
	lnBits     = 10
	lnSegments = 1 << lnBits
)

// lnTable[i] is -ln(1 - i/2048), so its last entry is ln 2.
var lnTable = func() (table [lnSegments + 1]uint64) {
	// ln(a/(a-1)) = 2/q + 2/3q³ + 2/5q⁵ + ..., where q = 2a-1.
	const two = 2 << lnPoint
	for i := range uint64(lnSegments) {
		q := 2*(2*lnSegments-i) - 1
		table[i+1] = table[i] + two/q + two/(3*q*q*q) + two/(5*q*q*q*q*q)
	}
	return table
}()

// negLn is -ln(1 - x/2^64), interpolated in lnTable. It never falls as x rises,
// so of two OSDs of one weight the lower hash wins.
func negLn(x uint64) uint64 {
	// Each leading one halves 1-x. What follows them is below a half.
	halvings := bits.LeadingZeros64(^x)
	x <<= halvings
	i := x >> (63 - lnBits) % lnSegments
	part, _ := bits.Mul64(lnTable[i+1]-lnTable[i], x<<(1+lnBits))
	return uint64(halvings)*lnTable[lnSegments] + lnTable[i] + part
}
