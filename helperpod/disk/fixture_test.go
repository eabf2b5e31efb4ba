//go:build linux

package disk_test

import (
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const gi = 1 << 30

// machine is a node whose whole file tree lies in a temporary directory.
type machine struct {
	testing.TB
	root  string
	bases []task.Base
	// unseen and view are those of the requests.
	unseen []task.Base
	view   task.View
	// facts stand in for the kernel's, unless the map is nil. A base path without an entry is dead.
	facts map[string]*disk.Filesystem
	step  func(step string)
	// hung are the base paths that do not answer, and notAfter is that of the requests.
	hung     []string
	notAfter time.Time
	// conn leads to the other helper of a copy.
	conn io.ReadWriteCloser
}

// newMachine gives each base path a filesystem of its own, with 100Gi free.
func newMachine(t testing.TB, bases ...string) *machine {
	m := &machine{TB: t, root: t.TempDir(), facts: map[string]*disk.Filesystem{}}
	for _, base := range bases {
		m.addBase(base)
	}
	return m
}

func (m *machine) addBase(base string) {
	m.mkdir(base)
	m.bases = append(m.bases, task.Base{Path: base})
	if m.facts != nil {
		m.facts[base] = &disk.Filesystem{Device: base, Root: "/vols", Size: 100 * gi, Free: 100 * gi}
	}
}

// shareFilesystem puts the base paths side by side on the first one's filesystem.
func (m *machine) shareFilesystem(bases ...string) {
	for _, base := range bases {
		m.facts[base].Device, m.facts[base].Root = bases[0], base
	}
}

// other returns the same node for a second helper, which has no hook.
func (m *machine) other() *machine {
	other := *m
	other.step = nil
	return &other
}

// before runs do once, ahead of the first step that starts with prefix.
func (m *machine) before(prefix string, do func()) {
	reached := false
	m.step = func(step string) {
		if !reached && strings.HasPrefix(step, prefix) {
			reached = true
			do()
		}
	}
	m.Cleanup(func() {
		if !reached {
			m.Errorf("no step started with %q", prefix)
		}
	})
}

type crash struct{}

// survives says whether the helper got to its answer.
func (m *machine) survives(t task.Task) (survived bool) {
	defer func() {
		m.step = nil
		if r := recover(); r != nil && r != (crash{}) {
			panic(r)
		}
	}()
	m.run(t)
	return true
}

func (m *machine) crashBefore(prefix string, t task.Task) {
	m.before(prefix, func() { panic(crash{}) })
	m.survives(t)
}

func (m *machine) options() disk.Options {
	options := disk.Options{MountPath: func(i int) string { return m.at(m.bases[i].Mounted()) }, Step: m.step, NoSync: m.facts != nil}
	options.ReadOnlyPath = func(mount task.Mount) string { return m.at(mount.Host) }
	options.Connect = func(task.Peer) ([]io.ReadWriteCloser, error) { return []io.ReadWriteCloser{m.conn}, nil }
	if m.hung != nil {
		options.Hangs = func(i int) bool { return slices.Contains(m.hung, m.bases[i].Path) }
	}
	if m.facts != nil {
		options.Filesystem = func(i int) (disk.Filesystem, error) {
			if facts := m.facts[m.bases[i].Path]; facts != nil {
				return *facts, nil
			}
			return disk.Filesystem{}, fmt.Errorf("statfs %s: input/output error", m.bases[i].Path)
		}
	}
	return options
}

// run also holds every answer to the rules of the wire.
func (m *machine) run(tasks ...task.Task) task.Answer {
	m.Helper()
	request := task.Request{Version: task.Version, Bases: m.bases, Tasks: tasks, NotAfter: m.notAfter, Unseen: m.unseen, View: m.view}
	message, log, err := disk.Run(request, m.options()).Encode()
	m.check(err)
	answer, err := request.DecodeAnswer(message, log)
	m.check(err)
	for _, result := range answer.Results {
		for _, fault := range result.Faults {
			if m.facts != nil && strings.Contains(fault.Detail, m.root) {
				m.Errorf("a fault names the helper's own path: %s", fault.Detail)
			}
		}
	}
	return answer
}

func (m *machine) do(t task.Task) task.Result {
	m.Helper()
	result := m.run(t).Results[0]
	if !result.Done {
		m.Fatalf("the task failed: %+v", result.Faults)
	}
	return result
}

// refuses expects the task to fail for these causes, and to leave the node as it was.
func (m *machine) refuses(t task.Task, causes ...task.Cause) task.Fault {
	m.Helper()
	defer m.keeps("/")()
	return m.fails(t, causes...)
}

func (m *machine) fails(t task.Task, causes ...task.Cause) task.Fault {
	m.Helper()
	result := m.run(t).Results[0]
	if !slices.EqualFunc(result.Faults, causes, func(f task.Fault, c task.Cause) bool { return f.Cause == c }) {
		m.Fatalf("got %+v, want the causes %v", result, causes)
	}
	return result.Faults[0]
}

// order returns a Create of 1Gi that offers every base path.
func (m *machine) order(volume, dir string) *task.Create {
	create := &task.Create{
		Volume: volume, Claim: task.Claim{Namespace: "ns", Name: "claim-" + volume}, Dir: dir, Bytes: gi,
		Owner: uint32(os.Getuid()), Group: uint32(os.Getgid()), Mode: 0o777,
	}
	for _, base := range m.bases {
		create.Bases = append(create.Bases, base.Path)
	}
	return create
}

func (m *machine) create(create *task.Create) *task.Location {
	m.Helper()
	placement := m.do(task.Task{Create: create}).Placement
	return &task.Location{Volume: create.Volume, Base: create.Bases[placement.Base], Dir: create.Dir, Disk: placement.Disk}
}

// volume makes a volume on one base path, with these files in it.
func (m *machine) volume(name, base, dir string, files ...string) *task.Location {
	m.Helper()
	create := m.order(name, dir)
	create.Bases = []string{base}
	location := m.create(create)
	for _, file := range files {
		m.write(filepath.Join(base, dir, file), "data of "+file)
	}
	return location
}

func (m *machine) scan() []task.Volume {
	m.Helper()
	return m.do(task.Task{Scan: &task.Scan{Volumes: true}}).Volumes
}

func (m *machine) at(path string) string {
	return filepath.Join(m.root, path)
}

func (m *machine) check(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) mkdir(path string) {
	m.Helper()
	m.check(os.MkdirAll(m.at(path), 0o755))
}

func (m *machine) write(path, content string) {
	m.Helper()
	m.mkdir(filepath.Dir(path))
	m.check(os.WriteFile(m.at(path), []byte(content), 0o644))
}

// swapForSymlink moves a directory aside, and leaves a symlink to target in its place.
func (m *machine) swapForSymlink(path, target string) {
	m.Helper()
	m.check(os.Rename(m.at(path), m.at(path)+"-aside"))
	m.check(os.Symlink(m.at(target), m.at(path)))
}

func (m *machine) stat(path string) fs.FileInfo {
	m.Helper()
	info, err := os.Lstat(m.at(path))
	m.check(err)
	return info
}

// snapshot maps each name below path, and path itself, to its mode and content.
func (m *machine) snapshot(path string) map[string]string {
	m.Helper()
	files := map[string]string{}
	m.check(filepath.Walk(m.at(path), func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(name)
		}
		files[strings.TrimPrefix(name, m.at(path))] = fmt.Sprintf("%v %s", info.Mode(), content)
		return err
	}))
	return files
}

// keeps returns a function that fails the test if path has changed since.
func (m *machine) keeps(path string) func() {
	before := m.snapshot(path)
	return func() {
		m.Helper()
		if diff := cmp.Diff(before, m.snapshot(path)); diff != "" {
			m.Errorf("%s has changed:\n%s", path, diff)
		}
	}
}

// holds expects exactly these names in a base path, beside a bare ledger.
func (m *machine) holds(base string, want ...string) {
	m.Helper()
	var got []string
	for name := range m.snapshot(base) {
		if !slices.Contains([]string{"", "/.anynode", "/.anynode/id", "/.anynode/volumes", "/.anynode/tmp", "/.anynode/trash"}, name) {
			got = append(got, name[1:])
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		m.Errorf("%s holds %q, want %q", base, got, want)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
