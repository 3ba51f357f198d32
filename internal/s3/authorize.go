package s3

import "github.com/shoal-storage/shoal/internal/s3/catalog"

// need is what an operation requires of its caller.
type need uint8

const (
	needKey need = iota // Any access key. The operation is not on an existing bucket.
	needAny             // Any permission on the bucket.
	needRead
	needWrite
	needReadACL
	needWriteACL
	needOwner
)

func (n need) metBy(a catalog.Access, caller string) bool {
	switch n {
	case needAny:
		return needRead.metBy(a, caller) || needWrite.metBy(a, caller) || needReadACL.metBy(a, caller) || needWriteACL.metBy(a, caller)
	case needRead:
		return a.Allows(caller, catalog.Read)
	case needWrite:
		return a.Allows(caller, catalog.Write)
	case needReadACL:
		return a.Allows(caller, catalog.ReadACL)
	case needWriteACL:
		return a.Allows(caller, catalog.WriteACL)
	}
	return caller != "" && caller == a.Owner
}

// admits also holds the bucket to the owner that the caller expects, if any.
func (x *exchange) admits(a catalog.Access, n need, ownerHeader string) bool {
	expected := x.header(ownerHeader)
	return n.metBy(a, x.caller()) && (expected == "" || expected == a.Owner)
}

const expectedOwner = "X-Amz-Expected-Bucket-Owner"

// authorize sets x.bucket, whose every call checks that the caller may do op. It is for one goroutine.
func (x *exchange) authorize(op *operation) error {
	if x.caller() == "" && op.needs != needRead && op.needs != needAny {
		return accessDenied.with("%s needs a signed request.", op.name)
	}
	var canned string
	if op.traits&makesObject != 0 {
		canned = x.header("X-Amz-Acl")
	}
	x.bucket = x.g.catalog.Bucket(x.address.bucket, func(a catalog.Access) bool {
		x.denial = nil
		if !x.admits(a, op.needs, expectedOwner) {
			return false
		}
		x.access, x.denial = a, checkObjectACL(canned, a)
		return x.denial == nil
	})
	return nil
}

// checkBucket is for operations that would otherwise read a body, or answer, before any call of x.bucket.
func (x *exchange) checkBucket() error {
	_, err := x.bucket.Info(x.ctx)
	return err
}
