package catalog

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestBucketNames(t *testing.T) {
	e := newEnv(t)
	for _, name := range []string{"ab", "Abc", "a_b", "-ab", "ab-", "a..b", "a.-b", "10.0.0.1", "a/b", "aé1", "ab\n", strings.Repeat("a", 64)} {
		e.fails(e.c.CreateBucket(e.ctx, name, Access{}), ErrBucketName)
	}
	e.fails(e.c.CreateBucket(e.ctx, bucketName, Access{Owner: "alice"}), ErrBucketOwned)
	e.fails(e.c.CreateBucket(e.ctx, bucketName, Access{Owner: "bob"}), ErrBucketExists)
	e.must(e.c.CreateBucket(e.ctx, "1.2-3.x", Access{}))
	for query, want := range map[[2]string]string{{}: "1.2-3.x photos ", {"ph", ""}: "photos ", {"", "1.2-3.x"}: "photos ", {"1", "2"}: ""} {
		got := ""
		for info, err := range e.c.Buckets(e.ctx, query[0], query[1]) {
			e.must(err)
			got += info.Name + " "
		}
		if got != want {
			t.Errorf("%q lists %q", query, got)
		}
	}
}

func TestAnotherGatewayObeysAChangeAtOnce(t *testing.T) {
	e := newEnv(t)
	bob := e.open(Options{Passive: true}, nil).Bucket(bucketName, func(a Access) bool { return a.Allows("bob", Write) })
	put := func() error { return errOf(bob.Put(e.ctx, "k", bodyOf(nil), Attrs{}, nil)) }
	share := func(grants ...Grant) {
		e.must(e.b.SetAccess(e.ctx, func(a *Access) error { a.Grants, a.Public = grants, true; return nil }))
	}
	e.fails(put(), ErrDenied)
	share(Grant{"bob", Write})
	e.must(put())
	share(Grant{"bob", Read})
	e.fails(put(), ErrDenied)
	share(Grant{"bob", Write})
	e.must(put())

	e.fails(e.b.Remove(e.ctx), ErrNotEmpty)
	e.must(e.b.Delete(e.ctx, "k", nil))
	e.upload("unfinished", random(1, 100))
	e.must(e.b.Remove(e.ctx))
	e.must(e.c.CreateBucket(e.ctx, bucketName, Access{Owner: "carol"}))
	e.fails(put(), ErrDenied)
	e.emptyAll()
	e.fails(put(), ErrNoBucket)
}

func TestAPutAndItsBucketsDeletionNeverBothSucceed(t *testing.T) {
	e := newEnv(t)
	other := e.open(Options{Passive: true}, nil).Bucket(bucketName, nil)
	// The put runs just before each write of the deletion, and just after the last.
	for _, at := range []int{1, 2 + newShards, 3 + newShards} {
		for _, size := range []int{1, maxInline + 1} {
			e.must(ignoring(ErrBucketOwned, e.c.CreateBucket(e.ctx, bucketName, Access{Owner: "alice"})))
			e.must(other.Delete(e.ctx, "k", nil))
			if testing.Short() && size > 1 {
				continue
			}
			var put error
			race := func() { _, put = other.Put(e.ctx, "k", bodyOf(random(1, size)), Attrs{}, nil) }
			writes := make(chan struct{}, 100)
			remover := e.open(Options{Passive: true}, func(send func() error) error {
				if writes <- struct{}{}; len(writes) == at && at < 3+newShards {
					race()
				}
				return send()
			})
			removal := remover.Bucket(bucketName, nil).Remove(e.ctx)
			if at == 3+newShards {
				race()
				e.must(removal)
				e.fails(put, ErrNoBucket)
				continue
			}
			e.must(put)
			e.fails(removal, ErrNotEmpty)
			e.holds("k", random(1, size))
		}
	}
	e.emptyAll()
}

func TestOneOfManyMakesABucketAndOneDeletesIt(t *testing.T) {
	e := newEnv(t)
	race := func(lost error, try func(c *Catalog, i int) error) {
		var g errgroup.Group
		errs := make([]error, 4)
		for i := range errs {
			c := e.open(Options{Passive: true}, nil)
			g.Go(func() error { errs[i] = try(c, i); return ignoring(lost, errs[i]) })
		}
		e.must(g.Wait())
		losers := 0
		for _, err := range errs {
			if errors.Is(err, lost) {
				losers++
			}
		}
		if losers != len(errs)-1 {
			t.Fatalf("the answers are %v", errs)
		}
	}
	race(ErrBucketExists, func(c *Catalog, i int) error { return c.CreateBucket(e.ctx, "prize", Access{Owner: fmt.Sprint(i)}) })
	race(ErrNoBucket, func(c *Catalog, _ int) error { return c.Bucket("prize", nil).Remove(e.ctx) })
	e.emptyAll()
}
