package s3

import (
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
)

func getBucketACL(x *exchange) error {
	if err := x.checkBucket(); err != nil {
		return err
	}
	return x.reply(describeAccess(x.access))
}

func putBucketACL(x *exchange) error {
	if err := x.checkBucket(); err != nil {
		return err
	}
	wanted, err := x.readAccess()
	if err != nil {
		return err
	}
	err = x.bucket.SetAccess(x.ctx, func(a *catalog.Access) error {
		a.Public, a.Grants = wanted.Public, wanted.Grants
		return nil
	})
	if err != nil {
		return err
	}
	return x.done(http.StatusOK)
}

// getObjectACL needs only READ, since s3cmd asks before every copy.
func getObjectACL(x *exchange) error {
	if _, err := x.bucket.Get(x.ctx, x.address.key); err != nil {
		return err
	}
	return x.reply(describeAccess(x.visibleAccess()))
}

// putObjectACL accepts only the ACL that the object has.
func putObjectACL(x *exchange) error {
	if _, err := x.bucket.Get(x.ctx, x.address.key); err != nil {
		return err
	}
	wanted, err := x.readAccess()
	if err != nil {
		return err
	}
	has := x.visibleAccess()
	if wanted.Public != has.Public || !maps.Equal(byKey(wanted.Grants), byKey(has.Grants)) {
		return notImplemented.with("An object has its bucket's ACL, and cannot be given another. Change the bucket's.")
	}
	return x.done(http.StatusOK)
}

// checkObjectACL judges the canned ACL of a new object. Tools send private unasked, so it only means
// "not public", and suits a shared bucket. In a public one it is refused: the object would be exposed.
func checkObjectACL(canned string, bucket catalog.Access) error {
	if canned == "" || canned == "bucket-owner-full-control" { // S3 takes that one wherever objects follow their bucket.
		return nil
	}
	switch a, err := cannedACL(canned); {
	case err != nil:
		return err
	case a.public && !bucket.Public:
		return notImplemented.with("An object has its bucket's ACL, and this bucket is not public. Make it so, or send no ACL.")
	case !a.public && bucket.Public:
		// Not public-read: rclone sends its ACL for new buckets too, and would make those public.
		return notImplemented.with("An object has its bucket's ACL, and anyone can read this bucket. Send the ACL bucket-owner-full-control, or none.")
	}
	return nil
}

// visibleAccess hides others' grants from a caller that may not read the bucket's ACL.
func (x *exchange) visibleAccess() catalog.Access {
	a := x.access
	if !a.Allows(x.caller(), catalog.ReadACL) {
		a.Grants = slices.DeleteFunc(slices.Clone(a.Grants), func(g catalog.Grant) bool { return g.Key != x.caller() })
	}
	return a
}

// readAccess reads an ACL for x.bucket from the headers or the body.
func (x *exchange) readAccess() (catalog.Access, error) {
	a, inHeaders, err := aclFromHeaders(x.in.Header)
	if err != nil {
		return catalog.Access{}, err
	}
	body, err := x.readBody(4*smallDocument, sigv4.BodyOptions{})
	switch {
	case err != nil:
	case inHeaders == (len(body) > 0):
		err = invalidRequest.with("The ACL must be in either the headers or the body.")
	case !inHeaders:
		a, err = aclFromXML(body)
	}
	if err != nil {
		return catalog.Access{}, err
	}
	return x.resolve(a, x.access)
}

// resolve gives the Access that follows old, with one grant for each key but the owner's.
func (x *exchange) resolve(a acl, old catalog.Access) (catalog.Access, error) {
	if a.owner != "" && !strings.EqualFold(a.owner, old.Owner) {
		return old, invalidArgument.with("The ACL names another owner than the bucket's.")
	}
	for i, g := range a.grants {
		var err error
		if a.grants[i].Key, err = x.grantee(g.Key, old); err != nil {
			return old, err
		}
	}
	merged := byKey(a.grants)
	delete(merged, old.Owner)
	next := catalog.Access{Owner: old.Owner, Public: a.public}
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		next.Grants = append(next.Grants, catalog.Grant{Key: key, Permission: merged[key]})
	}
	return next, nil
}

// grantee finds an access key's ID, which s3cmd sends in lower case. One that the bucket already has
// need not exist any more, so that a removed key does not block other changes.
func (x *exchange) grantee(id string, old catalog.Access) (string, error) {
	var err error
	for _, id := range []string{id, strings.ToUpper(id)} {
		if id == old.Owner || slices.ContainsFunc(old.Grants, func(g catalog.Grant) bool { return g.Key == id }) {
			return id, nil
		}
		if _, err = x.g.secret(x.ctx, id); !errors.Is(err, fs.ErrNotExist) {
			return id, err
		}
	}
	return "", invalidArgument.with("There is no access key with the ID %.64q.", id)
}

func byKey(grants []catalog.Grant) map[string]catalog.Permission {
	merged := map[string]catalog.Permission{}
	for _, g := range grants {
		merged[g.Key] |= g.Permission
	}
	return merged
}

func describeAccess(a catalog.Access) *document {
	d := newDocument("AccessControlPolicy")
	d.person("Owner", a.Owner)
	d.open("AccessControlList")
	grant := func(kind, element, grantee, permission string) {
		d.raw(`<Grant><Grantee xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="`, kind, `">`)
		d.text(element, grantee)
		if element == "ID" {
			d.text("DisplayName", grantee)
		}
		d.close("Grantee")
		d.text("Permission", permission)
		d.close("Grant")
	}
	for _, g := range append([]catalog.Grant{{Key: a.Owner, Permission: catalog.FullControl}}, a.Grants...) {
		for _, p := range permissions {
			if g.Permission&p.bits == p.bits {
				grant("CanonicalUser", "ID", g.Key, p.name)
				g.Permission &^= p.bits
			}
		}
	}
	if a.Public {
		grant("Group", "URI", allUsers, "READ")
	}
	d.close("AccessControlList")
	return d
}
