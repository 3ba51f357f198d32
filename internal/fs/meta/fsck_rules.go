package meta

import (
	"context"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/librados"
)

// suspect records a finding, which rests on its inode if it has one, and on some more keys.
func (c *checker) suspect(at stage, kind FaultKind, ino Ino, problem string, basis ...string) *finding {
	if ino != 0 {
		basis = append(basis, ino.in(inodeKeys))
	}
	slices.Sort(basis)
	f := &finding{Fault: Fault{Kind: kind, Ino: ino, Problem: problem}, stage: at, basis: slices.Compact(basis)}
	c.findings = append(c.findings, f)
	return f
}

func (f *finding) repair(remedy string, steps ...librados.WriteOption) *finding {
	f.Remedy, f.steps = remedy, steps
	return f
}

// edited returns the step that stores a changed inode.
func (sub *subject) edited(edit func(*Inode)) librados.WriteOption {
	n := *sub.inode
	edit(&n)
	n.Version++
	return librados.SetOmap(sub.ino.in(inodeKeys), n.encode())
}

func (sub *subject) is(typ uint32) bool { return sub.inode != nil && sub.inode.Type() == typ }

func (c *checker) strayKey(ino Ino, key, why string, basis ...string) {
	c.suspect(stageRest, StrayKey, ino, fmt.Sprintf("the key %.80q %s", key, why), append(basis, key)...).repair("remove it", librados.RemoveOmap(key))
}

func (c *checker) strayObject(ino Ino, name, why string, basis ...string) {
	f := c.suspect(stageRest, StrayObject, ino, fmt.Sprintf("the object %.80q %s", name, why), append(basis, formatKey)...)
	f.object, f.Remedy = name, "remove it"
	f.fix = func(ctx context.Context, _ *finding) error { return unlessAbsent(c.s.pool.Remove(ctx, name)) }
}

func (c *checker) judge() {
	inos := slices.Sorted(maps.Keys(c.subjects))
	c.judgeFrame(inos)
	for _, ino := range inos {
		sub := c.subjects[ino]
		if sub.inode == nil {
			c.judgeAbsent(sub)
		} else {
			c.judgeNames(sub)
			c.judgeInode(sub)
		}
		for _, key := range sub.entries {
			c.judgeEntry(sub, key)
		}
		c.judgeKeys(sub)
		c.judgeData(sub)
	}
	c.judgeCycles(inos)
}

func (c *checker) judgeFrame(inos []Ino) {
	if format := strconv.Itoa(formats.Files); string(c.values[formatKey]) != format {
		c.suspect(stageFrame, BadFormat, 0, "the format is missing or unreadable", formatKey).
			repair("set it to "+format, librados.SetOmap(formatKey, []byte(format)))
	}
	last := Root
	for _, ino := range inos {
		if c.has(ino, inodeKeys) || c.has(ino, garbageKeys) || c.evidentType(c.subjects[ino]) != 0 {
			last = ino
		}
	}
	if next, err := decodeNumber(c.values[nextKey]); err != nil || Ino(next) <= last || Ino(next) > maxIno+1 {
		c.suspect(stageFrame, BadNext, 0, fmt.Sprintf("the next inode number is unreadable, or not above %d", last), nextKey).
			repair("raise it", librados.SetOmap(nextKey, encodeNumber(last+1)))
	}
}

func (c *checker) judgeMount(e librados.Entry) {
	if _, err := decodeMount(e); err != nil {
		id := MountID(numberIn(e.Key))
		f := c.suspect(stageFrame, BadRecord, 0, fmt.Sprintf("the record of mount %016x is unreadable", uint64(id)), e.Key)
		f.Remedy, f.fix = "evict it", func(ctx context.Context, _ *finding) error { return c.s.Evict(ctx, id) }
	}
}

// evidentType tells from what is left of a file what it was, or gives 0 if that holds nothing.
func (c *checker) evidentType(sub *subject) uint32 {
	switch target := c.values[sub.ino.in(targetKeys)]; {
	case sub.ino == Root:
		return TypeDir
	case len(sub.objects) > 0 && (c.has(sub.ino, inodeKeys) || !c.has(sub.ino, garbageKeys)):
		return TypeFile // Even with entries, whose files can go to lost+found.
	case len(sub.entries) > 0:
		return TypeDir
	case len(target) > 0 && len(target) <= MaxTarget:
		return TypeSymlink
	}
	return 0
}

// judgeAbsent makes an inode anew for whatever content has lost its own.
func (c *checker) judgeAbsent(sub *subject) {
	key, typ := sub.ino.in(inodeKeys), c.evidentType(sub)
	kind, problem := NoInode, "its content is there, but its inode is not"
	if c.has(sub.ino, inodeKeys) {
		kind, problem = BadRecord, "its inode is unreadable"
	} else if typ == 0 {
		return
	}
	f := c.suspect(stageInodes, kind, sub.ino, problem, sub.ino.in(garbageKeys), sub.ino.in(targetKeys))
	now := time.Now()
	n := Inode{Version: 1, Mode: typ | 0o600, Nlink: 1, Atime: now, Mtime: now, Ctime: now}
	if root := c.subjects[Root].inode; root != nil {
		n.UID, n.GID = root.UID, root.GID
	}
	switch typ {
	case 0:
		f.repair("remove it, since it has no content", librados.RemoveOmap(key))
		return
	case TypeDir:
		if n.Mode |= 0o100; kind == NoInode && len(sub.entries) > 0 {
			f.basis = append(f.basis, sub.entries[0])
		}
	case TypeFile:
		last := sub.objects[len(sub.objects)-1]
		f.object, n.Size = DataObject(sub.ino, last.n), last.n*ObjectSize+last.size
		n.Used = min(n.Size, int64(len(sub.objects))*ObjectSize)
	case TypeSymlink:
		n.Mode |= 0o777
	}
	f.repair("make one, with the top directory's owner and a private mode", librados.SetOmap(key, n.encode()))
}

func (c *checker) judgeEntry(dir *subject, key string) {
	name := key[len(dir.ino.in(entryKeys)):]
	fault := func(kind FaultKind, ino Ino, problem string) *finding {
		f := c.suspect(stageNames, kind, ino, problem, key, dir.ino.in(inodeKeys))
		if path := c.pathOf(dir.ino); dir.ino == Root {
			f.Path = "/" + name
		} else if path != "" {
			f.Path = path + "/" + name
		}
		return f.repair("remove the name", librados.RemoveOmap(key))
	}
	to, err := decodeTarget(c.values[key])
	child := c.subjects[to.ino]
	switch {
	case err != nil || child == nil:
		fault(BadRecord, 0, "the name's record is unreadable")
	case checkName(name) != nil:
		fault(BadName, to.ino, fmt.Sprintf("%.80q is not a valid name", name))
	case dir.inode != nil && !dir.inode.IsDir():
		fault(BadName, to.ino, "the name is inside something that is not a directory")
	case child.inode == nil:
		if !c.has(to.ino, inodeKeys) {
			fault(NoInode, to.ino, "the name leads to no inode")
		}
	case child.inode.IsDir() && c.ownName(child) != (Link{dir.ino, name, to.ino}):
		fault(BadName, to.ino, "the directory has more than one name")
	case child.inode.Type() != to.typ:
		fault(BadType, to.ino, "the name and the inode differ on the type").
			repair("go by the inode", librados.SetOmap(key, target{to.ino, child.inode.Type()}.encode()))
	}
}

// ownName picks, of a directory's names, the one to keep. The root has none.
func (c *checker) ownName(dir *subject) Link {
	if dir.ino == Root || len(dir.names) == 0 {
		return Link{}
	}
	parent, _ := decodeNumber(c.values[dir.ino.in(parentKeys)]) // Without it, any will do.
	return dir.names[max(slices.IndexFunc(dir.names, func(l Link) bool { return l.Dir == Ino(parent) }), 0)]
}

// judgeNames compares an inode with the names that lead to it.
func (c *checker) judgeNames(sub *subject) {
	n, orphanKey := sub.inode, sub.ino.in(orphanKeys)
	_, err := decodeNumber(c.values[orphanKey])
	switch nameless := len(sub.names) == 0 && sub.ino != Root; {
	case nameless && sub.is(TypeFile) && n.Nlink == 0 && err == nil:
		c.report.Pending.Orphans++
		return
	case nameless:
		c.adopt(c.suspect(stageLost, Unreachable, sub.ino, "it has no name", orphanKey), sub)
		return
	case c.has(sub.ino, orphanKeys):
		c.suspect(stageRest, BadOrphan, sub.ino, "it has a name, and is listed as an orphan", orphanKey).repair("keep it", librados.RemoveOmap(orphanKey))
	}
	links := uint32(len(sub.names))
	switch n.Type() {
	case TypeDir:
		c.report.Directories++
		links = 2
		for _, key := range sub.entries {
			if to, err := decodeTarget(c.values[key]); err == nil && to.typ == TypeDir {
				links++
			}
		}
		key, want := sub.ino.in(parentKeys), max(c.ownName(sub).Dir, Root)
		if parent, err := decodeNumber(c.values[key]); err != nil || Ino(parent) != want {
			c.suspect(stageRest, BadParent, sub.ino, "its parent is not the directory that holds it", key).repair("correct that", librados.SetOmap(key, encodeNumber(want)))
		}
	case TypeFile:
		c.report.Files++
		c.report.Bytes += n.Size
	default:
		c.report.Others++
	}
	if n.Nlink != links {
		c.suspect(stageRest, BadLinks, sub.ino, fmt.Sprintf("its link count is %d, and should be %d", n.Nlink, links)).
			repair("correct the inode", sub.edited(func(n *Inode) { n.Nlink = links }))
	}
}

func (c *checker) judgeInode(sub *subject) {
	n, names := sub.inode, 0
	for _, key := range sub.xattrs {
		names += len(key) - len(sub.ino.in(xattrKeys)) + 1
	}
	if names = min(names, MaxXattrNames); n.XattrNames != names {
		c.suspect(stageRest, BadXattrs, sub.ino, fmt.Sprintf("the names of its xattrs take %d bytes, and its inode says %d", names, n.XattrNames)).
			repair("correct the inode", sub.edited(func(n *Inode) { n.XattrNames = names }))
	}
	if n.Used > n.Size {
		c.suspect(stageRest, BadSize, sub.ino, "it is said to use more than its size").repair("correct the inode", sub.edited(func(n *Inode) { n.Used = n.Size }))
	}
	key := sub.ino.in(targetKeys)
	switch size := int64(len(c.values[key])); {
	case !sub.is(TypeSymlink):
	case size == 0 || size > MaxTarget:
		c.suspect(stageInodes, BadSymlink, sub.ino, "the symlink has no valid target", key).repair("remove it", librados.RemoveOmap(sub.ino.in(inodeKeys)))
	case size != n.Size:
		c.suspect(stageRest, BadSymlink, sub.ino, "the symlink's size is not that of its target", key).
			repair("correct the inode", sub.edited(func(n *Inode) { n.Size = size }))
	}
}

// judgeKeys looks for keys that an inode of this type, or an absent one, cannot have.
func (c *checker) judgeKeys(sub *subject) {
	const why = "has no inode of the right type"
	ino, garbageKey := sub.ino, sub.ino.in(garbageKeys)
	if sub.inode == nil && c.has(ino, inodeKeys) {
		return
	}
	for _, rule := range []struct {
		keys string
		fits bool
	}{{parentKeys, sub.is(TypeDir)}, {targetKeys, sub.is(TypeSymlink)}, {untrimmedKeys, sub.is(TypeFile)}, {orphanKeys, sub.inode != nil}} {
		if !rule.fits && c.has(ino, rule.keys) {
			c.strayKey(ino, ino.in(rule.keys), why)
		}
	}
	if sub.inode == nil {
		for _, key := range sub.xattrs {
			c.strayKey(ino, key, why)
		}
	}
	// Locks may outlast their file: an evicted mount can still have it open.
	if key := ino.in(lockKeys); c.has(ino, lockKeys) {
		if _, err := decodeLocks(append([]byte{}, c.values[key]...)); err != nil {
			c.suspect(stageRest, BadRecord, ino, "the record of its locks is unreadable", key).repair("remove it", librados.RemoveOmap(key))
		}
	}
	switch record := c.values[garbageKey]; {
	case !c.has(ino, garbageKeys):
	case sub.inode != nil:
		c.suspect(stageFrame, BadGarbage, ino, "it is in use, and its data is listed as garbage", garbageKey).repair("keep it", librados.RemoveOmap(garbageKey))
	case len(record) != 1 || record[0] > onlyFirst || record[0] == onlyFirst && len(sub.marks) > 0:
		c.suspect(stageInodes, BadGarbage, ino, "its record as garbage is unreadable, or leaves out some data", append([]string{garbageKey}, sub.marks[:min(len(sub.marks), 1)]...)...).
			repair("have all its data freed", librados.SetOmap(garbageKey, []byte{anyMarked}))
	default:
		c.report.Pending.Garbage++
	}
}

// judgeData compares a file's size, marks and objects.
func (c *checker) judgeData(sub *subject) {
	ino, garbageKey := sub.ino, sub.ino.in(garbageKeys)
	isGarbage := !c.has(ino, inodeKeys) && c.has(ino, garbageKeys)
	if !sub.is(TypeFile) && !isGarbage {
		if sub.inode == nil && c.evidentType(sub) != 0 {
			return // It gets an inode first.
		}
		if sub.inode != nil && c.evidentType(sub) == TypeFile && !c.has(ino, parentKeys) && !c.has(ino, targetKeys) {
			last := sub.objects[len(sub.objects)-1]
			c.suspect(stageFrame, BadType, ino, "it has data, and is not a regular file").repair("make it one", sub.edited(func(n *Inode) {
				n.Mode, n.Size = n.Mode&^TypeMask|TypeFile, max(n.Size, last.n*ObjectSize+last.size)
			})).object = DataObject(ino, last.n)
			return
		}
		for _, key := range sub.marks {
			c.strayKey(ino, key, "has no inode of the right type", garbageKey)
		}
		for _, o := range sub.objects {
			c.strayObject(ino, DataObject(ino, o.n), "belongs to something that is not a regular file")
		}
		return
	}
	for objects := sub.objects; len(objects) > 0; {
		group, present := objects[0].n/MarkGroup, uint64(0)
		for ; len(objects) > 0 && objects[0].n/MarkGroup == group; objects = objects[1:] {
			if n := objects[0].n; n > 0 {
				present |= 1 << (n % MarkGroup)
			}
		}
		key := markKey(ino, group)
		marks, _ := decodeNumber(c.values[key]) // An absent record has none, and an unreadable one is replaced.
		if missing := present &^ marks; missing != 0 {
			name := DataObject(ino, group*MarkGroup+int64(bits.TrailingZeros64(missing)))
			c.suspect(stageNames, BadMarks, ino, fmt.Sprintf("its object %s is not marked, so it would never be freed", name), key, garbageKey).
				repair("mark it", librados.SetOmap(key, encodeNumber(marks|present))).object = name
		}
	}
	for _, key := range sub.marks {
		if _, err := decodeNumber(c.values[key]); err != nil {
			c.suspect(stageInodes, BadRecord, ino, "a record of its marks is unreadable", key).repair("make it anew from the objects", librados.RemoveOmap(key))
		}
	}
	if !isGarbage {
		c.judgeEnd(sub)
	}
}

// judgeEnd looks for what lies past a file's size, and that nobody would remove.
func (c *checker) judgeEnd(sub *subject) {
	ino, size, untrimmedKey := sub.ino, sub.inode.Size, sub.ino.in(untrimmedKeys)
	if c.has(ino, untrimmedKeys) {
		c.report.Pending.Untrimmed++
		return
	}
	const remedy = "have the next mount trim it"
	trim := librados.SetOmap(untrimmedKey, []byte{})
	for _, key := range sub.marks {
		marks, err := decodeNumber(c.values[key])
		if last := int64(numberIn(key))*MarkGroup + int64(bits.Len64(marks)) - 1; err == nil && marks != 0 && last > 0 && last*ObjectSize >= size {
			c.suspect(stageRest, BadMarks, ino, "it has marks past its end", key, untrimmedKey).repair(remedy, trim)
			return
		}
	}
	for _, o := range sub.objects {
		switch from := max(size-o.n*ObjectSize, 0); {
		case o.size <= from:
		case sub.inode.Writer != 0: // That is at work, or whoever takes its lease trims first.
			c.report.Pending.Untrimmed++
			return
		default:
			f := c.suspect(stageRest, PastEnd, ino, "it has data past its end, and no writer", untrimmedKey).repair(remedy, trim)
			f.object, f.dataFrom = DataObject(ino, o.n), &from
		}
	}
}

// judgeCycles follows each directory's names upwards.
func (c *checker) judgeCycles(inos []Ino) {
	walkOf := map[Ino]Ino{}
	for _, start := range inos {
		var path []string
		sub := c.subjects[start]
		for ; sub != nil && sub.is(TypeDir) && walkOf[sub.ino] == 0; sub = c.subjects[c.ownName(sub).Dir] {
			walkOf[sub.ino] = start
			path = append(path, sub.ino.in(inodeKeys))
		}
		if sub != nil && walkOf[sub.ino] == start {
			ring := path[slices.Index(path, sub.ino.in(inodeKeys)):]
			c.adopt(c.suspect(stageLost, Cycle, sub.ino, "the directory is its own ancestor", ring...), sub)
		}
	}
}
