package monstate

import "github.com/shoal-storage/shoal/rados"

// setPGs returns pool, bound for 1<<bits PGs. Reshape takes it there in steps.
func setPGs(pool rados.Pool, bits uint8) rados.Pool {
	if pool.PendingBits = int8(bits) - int8(pool.PGBits); pool.PendingBits >= 0 {
		pool.MergeEpoch = 0
	}
	return pool
}
