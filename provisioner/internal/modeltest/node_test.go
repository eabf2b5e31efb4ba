//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing/synctest"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

var (
	nodeNames = []string{"n1", "n2", "n3"}
	basePaths = []string{"/mnt/a/vols", "/mnt/b/vols"}
)

type node struct {
	kubeletDown bool
	bays        map[string]*bay
}

func (n *node) snapshot() *node {
	copied := &node{bays: map[string]*bay{}}
	for base, b := range n.bays {
		copied.bays[base] = new(*b)
	}
	return copied
}

// bayAt returns the bay that has this base path or mount point, or nil.
func (n *node) bayAt(hostPath string) *bay {
	for base, b := range n.bays {
		if hostPath == base || !b.isShare && hostPath == filepath.Dir(base) {
			return b
		}
	}
	return nil
}

// drives returns all that the node's bays hold or have held, and what lies under them.
func (n *node) drives() (dirs []string) {
	for _, b := range n.bays {
		found, _ := filepath.Glob(filepath.Join(b.dir, "*", "vols"))
		dirs = append(dirs, found...)
	}
	return dirs
}

type diskState string

const (
	healthy     diskState = "healthy"
	unmounted   diskState = "unmounted"
	failing     diskState = "failing"
	unmountable diskState = "unmountable"
	hung        diskState = "hung"
)

// bay is the place of one drive in a node. Each drive that it has held is a directory, with the base path in it.
type bay struct {
	dir, base string
	drive     int
	state     diskState
	size      int64
	// isShare says that the bays of all nodes have this directory in common.
	isShare bool
}

func (b *bay) driveDir() string { return filepath.Join(b.dir, fmt.Sprint("drive-", b.drive), "vols") }

// systemDir is what lies under the mount point.
func (b *bay) systemDir() string { return filepath.Join(b.dir, "system", "vols") }

// visibleDir is what a helper finds at the base path.
func (b *bay) visibleDir() string {
	if b.state == unmounted {
		return b.systemDir()
	}
	return b.driveDir()
}

func (b *bay) hasBasePath() bool {
	_, err := os.Stat(b.visibleDir())
	return err == nil
}

// mountedFor is the directory that the kubelet mounts for the base path.
func (b *bay) mountedFor(base task.Base) string {
	if base.Above != "" {
		return filepath.Dir(b.visibleDir())
	}
	return b.visibleDir()
}

func (b *bay) filesystem() (disk.Filesystem, error) {
	if b.isShare && b.state == unmounted {
		// The mount point is on a local disk other than the system's, which is the harder case.
		return disk.Filesystem{Device: "data", Type: "ext4", Root: "/share", Size: b.size, Free: b.size}, nil
	}
	switch b.state {
	case failing:
		return disk.Filesystem{}, errors.New("input/output error")
	case unmounted:
		return disk.Filesystem{Device: "system", Root: b.base, System: true, Size: b.size, Free: b.size}, nil
	}
	filesystem := disk.Filesystem{Device: b.driveDir(), Root: "/vols", Size: b.size, Free: b.size}
	if b.isShare {
		filesystem.Type = "nfs4"
	}
	return filesystem, nil
}

func (w *world) addNode(name string) {
	n := &node{bays: map[string]*bay{}}
	for i, base := range basePaths {
		n.bays[base] = &bay{dir: filepath.Join(w.root, name, fmt.Sprint("bay-", i)), base: base, state: healthy, size: 10 << 30}
	}
	w.nodes[name] = n
	w.setMounts(name, 1)
	w.must(os.MkdirAll(w.hostPath(name, "/etc"), 0o755))
	w.registerNode(name)
}

func (w *world) registerNode(name string) {
	_, err := w.admin.CoreV1().Nodes().Create(w.t.Context(), &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name + ".example"}},
		Status: v1.NodeStatus{
			Conditions:  []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("110")},
		},
	}, metav1.CreateOptions{})
	w.must(err)
	// Or the controller could hear of a claim for the node first.
	synctest.Wait()
}

func (w *world) deleteNode(name string) {
	w.note("node %s is deleted", name)
	w.must(w.admin.CoreV1().Nodes().Delete(w.t.Context(), name, metav1.DeleteOptions{}))
}

// node returns nil if the node is not registered.
func (w *world) node(name string) *v1.Node {
	node, err := w.admin.CoreV1().Nodes().Get(w.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return node
}

func (w *world) editNode(name string, edit func(*v1.Node)) {
	if node := w.node(name); node != nil {
		edit(node)
		_, err := w.admin.CoreV1().Nodes().Update(w.t.Context(), node, metav1.UpdateOptions{})
		w.must(err)
		synctest.Wait()
	}
}

func (w *world) setTaints(name string, keys ...string) {
	w.note("node %s has the taints %v", name, keys)
	w.editNode(name, func(node *v1.Node) {
		node.Spec.Taints = nil
		for _, key := range keys {
			node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Value: "yes", Effect: v1.TaintEffectNoExecute})
		}
	})
}

func (w *world) setDisk(node, base string, state diskState) {
	w.note("%s on %s is %s", base, node, state)
	w.nodes[node].bays[base].state = state
}

func (w *world) swapDrive(node, base string) {
	w.note("%s on %s gets a new drive", base, node)
	w.nodes[node].bays[base].drive++
}

// volumeDirs lists what a directory holds beside the ledger.
func volumeDirs(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var found []string
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return slices.DeleteFunc(found, func(name string) bool { return name == ".anynode" })
}
