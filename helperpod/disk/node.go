//go:build linux

package disk

import (
	"cmp"
	"slices"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/freezer"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/fstab"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// lockPatience is far longer than a helper holds a lock, unless its disk hangs.
const lockPatience = time.Minute

// node is all the base paths of a request. They are locked together, and stay
// locked from one task to the next, so that a batch reads each ledger once.
type node struct {
	bases []*base
	// unseen and view are those of the request.
	unseen []task.Base
	view   task.View
	// roots are the places in a filesystem at which a ledger is looked for.
	roots []string
	// ledgers are those on all the node's disks. They are looked for only in the wide view.
	ledgers []foundLedger
	// stores are in the order that every helper locks them in.
	stores []*store
	locked bool
	// tasks and notAfter are those of the request.
	tasks    []task.Task
	notAfter time.Time
	options  Options
	fstab    fstab.Table
	pause    freezer.Pause
}

// store is a directory with its ledger. Base paths that lead to one directory share it.
type store struct {
	dir     *tree.Dir
	id      tree.ID
	measure func() (Filesystem, error)
	// err puts the store out of use for the rest of the run.
	err error
	// missing says that the base path does not exist. Dir is then the nearest directory above it, which err keeps every task from.
	missing bool
	// share is the first base path that leads here and is shared, or nil.
	share *base

	// Both are read anew whenever the lock is taken.
	fs     Filesystem
	ledger *ledger.Ledger
}

func openNode(request task.Request, options Options) *node {
	n := &node{notAfter: request.NotAfter, options: options, tasks: request.Tasks, unseen: request.Unseen, view: request.View, roots: rootsOf(request)}
	n.fstab = n.readFstab(request)
	if request.View == task.WideView {
		n.ledgers = n.findLedgers()
	}
	hung := probeAll(len(request.Bases), options.Hangs)
	for i, b := range request.Bases {
		s := &store{err: hangs(b.Path)}
		if !hung[i] {
			s = n.openStore(i, b, options)
		}
		known := slices.Concat(b.Known, disksOfTasks(request.Tasks, b.Path))
		n.bases = append(n.bases, &base{path: b.Path, known: known, sighting: b.Sighting, fromAbove: b.Above != "", store: s})
		if b.Shared && s.err == nil && s.share == nil {
			s.share = n.bases[i]
			s.dir.Share()
		}
	}
	slices.SortFunc(n.stores, func(a, b *store) int {
		return cmp.Or(cmp.Compare(a.sharePath(), b.sharePath()), cmp.Compare(a.id.Device, b.id.Device), cmp.Compare(a.id.Inode, b.id.Inode))
	})
	return n
}

// hidesRecords says whether the store may have records that cannot be read.
func (s *store) hidesRecords() bool { return s.err != nil && !s.missing }

// sharePath is the same on every node, as a share's device number is not.
func (s *store) sharePath() string {
	if s.share == nil {
		return ""
	}
	return s.share.path
}

func (n *node) openStore(index int, b task.Base, options Options) *store {
	dir, err := openNearest(options.MountPath(index), b, tree.Hooks{Step: options.Step, NoSync: options.NoSync})
	if err != nil {
		return &store{err: err}
	}
	s := &store{dir: dir, measure: measurer(dir, b)}
	if options.Filesystem != nil {
		s.measure = func() (Filesystem, error) { return options.Filesystem(index) }
	}
	if b.Above != "" && dir.Path(".") != b.Path {
		s.markMissing(b)
		n.stores = append(n.stores, s)
		return s
	}
	if s.id, err = dir.ID(); err != nil {
		dir.Close()
		return &store{err: err}
	}
	if i := slices.IndexFunc(n.stores, func(other *store) bool { return other.id == s.id }); i >= 0 {
		dir.Close()
		return n.stores[i]
	}
	n.stores = append(n.stores, s)
	return s
}

func (n *node) close() {
	n.pause.StopTimer()
	for _, s := range n.stores {
		s.dir.Close()
	}
}

// lock locks the directories themselves and not a file in them, so that it also
// covers a base path whose ledger another helper is about to make.
func (n *node) lock() {
	if n.locked {
		return
	}
	n.locked = true
	for _, s := range n.stores {
		if s.err == nil {
			s.fs, s.err = s.measure()
		}
		if s.err == nil {
			s.err = s.dir.Lock(lockPatience)
		}
		if s.err == nil {
			s.err = n.lockAcrossNodes(s)
		}
		if s.err == nil {
			s.ledger, s.err = ledger.Open(s.dir)
		}
	}
}

// load locks the node and reads all its records.
func (n *node) load() {
	n.lock()
	for _, s := range n.stores {
		if s.err == nil {
			s.err = s.ledger.Load()
		}
	}
}

// unlock lets other helpers in, ahead of work that may take long.
func (n *node) unlock() {
	n.locked = false
	for _, s := range n.stores {
		s.ledger = nil
		s.dir.Unlock()
	}
}

// base returns the base path of that name, or nil if the request does not mount it.
func (n *node) base(path string) *base {
	if i := slices.IndexFunc(n.bases, func(b *base) bool { return b.path == path }); i >= 0 {
		return n.bases[i]
	}
	return nil
}

func notMounted(path string) error {
	return refuse(task.DiskError, "%s is not mounted into the helper", path)
}
