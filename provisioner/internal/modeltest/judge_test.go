//go:build linux

package modeltest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// ledger is what the test knows to be true, whatever the controller believes.
// The API server's judges use it too, so a step that has woken the controller takes the server's lock.
type ledger struct {
	// made has the real directory of each volume, by its name and disk.
	made map[placed]string
	// precious has the directories whose data must not change, by volume.
	precious map[string]string
	// awaitingClaim has the restored PVs whose claim is not back yet.
	awaitingClaim sets.Set[string]
	// retained has the directories whose PV a person set to Retain, perhaps after a delete had begun.
	retained sets.Set[string]
	// dropped has the directories whose PV was dropped by right.
	dropped sets.Set[string]
	// hidden has the directories that only the next scan can find, as docs/design.md admits.
	hidden sets.Set[string]
	// absences and lastDir are by volume, and outlive its PV.
	absences map[string]absence
	lastDir  map[string]string
	// lastImpaired is when the controller last was dead, cut off or behind.
	lastImpaired time.Time
}

type placed struct{ volume, disk string }

func newLedger() ledger {
	return ledger{
		made: map[placed]string{}, precious: map[string]string{}, absences: map[string]absence{}, lastDir: map[string]string{},
		awaitingClaim: sets.New[string](), retained: sets.New[string](), dropped: sets.New[string](), hidden: sets.New[string](),
	}
}

func (w *world) recordCreates(node *node, request task.Request, answer task.Answer) {
	for i, result := range answer.Results {
		if create := request.Tasks[i].Create; create != nil && result.Done {
			base := node.bays[create.Bases[result.Placement.Base]].visibleDir()
			w.made[placed{create.Volume, result.Placement.Disk.ID}] = filepath.Join(base, create.LocationAt(*result.Placement).Dir)
		}
	}
}

func (w *world) dirOf(pv *v1.PersistentVolume) string {
	return w.made[placed{pv.Name, pv.Annotations[names.DiskID]}]
}

// dirAtPathOf is what a pod would get now. It is not dirOf if another drive has been mounted there since.
func (w *world) dirAtPathOf(pv *v1.PersistentVolume) string {
	for base, b := range w.nodes[cmp.Or(pv.Annotations[names.Node], w.nodeOfDir(w.dirOf(pv)))].bays {
		if dir, found := strings.CutPrefix(volume.PathOf(pv), base); found {
			return b.visibleDir() + dir
		}
	}
	return ""
}

func (w *world) nodeOfDir(dir string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(dir, w.root+"/"), "/")
	return name
}

func (w *world) canary() string { return filepath.Join(w.root, "outside", "canary") }

func (w *world) plantCanary() {
	w.must(errors.Join(os.Mkdir(filepath.Dir(w.canary()), 0o755), os.WriteFile(w.canary(), []byte("alive"), 0o600)))
}

// writeData is the workload. It also leaves a way out of the volume, for a delete to fall for.
func (w *world) writeData(pv *v1.PersistentVolume) {
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	if _, written := w.precious[pv.Name]; written || w.isOfApp(pv) {
		return
	}
	dir := w.dirOf(pv)
	w.precious[pv.Name] = dir
	w.must(errors.Join(
		os.WriteFile(filepath.Join(dir, "data"), []byte(pv.Name), 0o600),
		os.Symlink(filepath.Dir(w.canary()), filepath.Join(dir, "link-"+pv.Name)),
	))
}

func (w *world) judgeVolume(pv *v1.PersistentVolume) {
	if _, native := pv.Annotations[names.DiskID]; native && w.dirOf(pv) == "" {
		w.t.Errorf("PV %s was made, and no helper has made its directory", pv.Name)
	}
}

// judgeDisks runs after every helper.
func (w *world) judgeDisks() {
	for name, dir := range w.precious {
		if data, err := os.ReadFile(filepath.Join(dir, "data")); string(data) != name {
			w.t.Errorf("the data of %s is now %q (%v)", name, data, err)
		}
	}
	if data, err := os.ReadFile(w.canary()); string(data) != "alive" || len(volumeDirs(filepath.Dir(w.canary()))) != 1 {
		w.t.Errorf("something outside the base paths was touched (%v)", err)
	}
}

// unsettled says what is left to do, once nothing goes wrong any more.
func (w *world) unsettled() error {
	var problems []error
	for _, claim := range w.claims() {
		problems = append(problems,
			complain(claim.Status.Phase != v1.ClaimBound, "claim %s is not Bound", claim.Name),
			complain(claim.DeletionTimestamp != nil, "claim %s is still being deleted", claim.Name))
		if pv := w.volume(claim.Spec.VolumeName); pv != nil && w.isInABay(w.dirOf(pv)) {
			problems = append(problems, complain(!claim.Status.Capacity.Storage().Equal(*claim.Spec.Resources.Requests.Storage()),
				"claim %s has not grown", claim.Name))
		}
	}
	for _, pv := range w.volumes() {
		due := pv.Status.Phase != v1.VolumeBound && pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete
		problems = append(problems, complain(due, "PV %s is not deleted", pv.Name))
	}
	return errors.Join(append(problems, complain(len(w.pods()) > 0, "a helper is left"), complain(len(w.later) > 0, "more is due"))...)
}

func (w *world) mountedDirs() []string {
	var dirs []string
	for _, node := range w.nodes {
		for _, b := range node.bays {
			dirs = append(dirs, b.visibleDir())
		}
	}
	return dirs
}

func (w *world) isInABay(dir string) bool {
	return slices.ContainsFunc(w.mountedDirs(), func(mounted string) bool { return task.Within(dir, mounted) })
}

// leaks looks on the mounted drives for volumes that have no PV, though nobody
// chose to keep them and they were not given up by right.
func (w *world) leaks() error {
	var problems []error
	for _, dir := range w.strays(w.mountedDirs()) {
		problems = append(problems, complain(!w.hidden.Has(dir) && !w.isReportedClone(dir), "%s has no PV", dir))
	}
	return errors.Join(problems...)
}

// isReportedClone is for a clone that was finished as its claim went. It holds data, so it is reported and left alone.
func (w *world) isReportedClone(dir string) bool {
	data, err := os.ReadFile(filepath.Join(dir, "data"))
	_, hadPV := os.Lstat(filepath.Join(dir, "link-"+volumeNames.FindString(dir)))
	return err == nil && len(data) > 0 && hadPV != nil && strings.Contains(w.eventsOn(w.nodeOfDir(dir)), "without a PV are left alone")
}

// mayHideStrays is for a fault after which nothing tells the controller to look at these drives.
func (w *world) mayHideStrays(drives ...string) {
	w.hidden.Insert(w.strays(drives)...)
}

func (w *world) strays(drives []string) (found []string) {
	w.api.mu.Lock()
	accounted := w.retained.Union(w.dropped)
	w.api.mu.Unlock()
	for _, pv := range w.volumes() {
		accounted.Insert(w.dirOf(&pv), w.dirAtPathOf(&pv))
	}
	// A claim that has lost its PV keeps every directory of that name, a late helper's too.
	awaited := sets.New[string]()
	for _, claim := range w.claims() {
		if w.volume(claim.Spec.VolumeName) == nil {
			awaited.Insert(claim.Spec.VolumeName)
		}
	}
	for at, dir := range w.made {
		if w.precious[at.volume] == dir || awaited.Has(at.volume) {
			accounted.Insert(dir)
		}
	}
	for _, mounted := range drives {
		_ = filepath.WalkDir(mounted, func(dir string, entry fs.DirEntry, _ error) error {
			switch {
			case dir == mounted, entry.Name() == claimNamespace, entry.Name() == task.PrivateDir:
				return nil
			case entry.Name() != task.LedgerDir && !accounted.Has(dir):
				found = append(found, dir)
			}
			return fs.SkipDir
		})
	}
	return found
}
