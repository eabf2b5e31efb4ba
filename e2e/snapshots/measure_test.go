//go:build e2e

package snapshots_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

var (
	measure = flag.Bool("measure", false, "time snapshots")
	rounds  = flag.Int("rounds", 20, "how many snapshots of each database the benchmark takes and checks")
)

// makeFiles writes $2 files of 1 KiB, a hundred to a directory.
const makeFiles = `cd "$1"; for d in $(seq $(($2 / 100))); do mkdir $d; head -c 100K /dev/urandom | split -b 1K - $d/; done; sync -f .`

// These are the snapshot rows of docs/reference/performance.md.
func TestMeasureSnapshots(t *testing.T) {
	if !*measure {
		t.Skip("a benchmark; `make bench-snapshots` runs it")
	}
	runController(t)
	// In a subtest, so that the controller outlasts its teardown.
	t.Run("btrfs", measureSnapshots)
	for _, row := range []struct {
		name  string
		run   func(rig, trial)
		trial trial
	}{
		{"sqlite-xfs", rig.snapshotSQLite, trial{filesystem: "xfs", rounds: *rounds}},
		{"sqlite-ext4", rig.snapshotSQLite, trial{filesystem: "ext4", rounds: *rounds}},
		{"postgres-xfs-2GiB", rig.snapshotPostgres, trial{filesystem: "xfs", scale: 137, rounds: *rounds}},
		{"postgres-ext4-2GiB", rig.snapshotPostgres, trial{filesystem: "ext4", scale: 137, rounds: *rounds}},
		{"postgres-xfs-20GiB", rig.snapshotPostgres, trial{filesystem: "xfs", scale: 1370, rounds: min(*rounds, 5), onlyTimed: true}},
	} {
		t.Run(row.name, func(t *testing.T) { row.run(withCRDs(harness.Alone(t).Scenario), row.trial) })
	}
}

func measureSnapshots(t *testing.T) {
	r, node := withCRDs(harness.Alone(t).Scenario), harness.NoExecute
	// All is retained, and goes with the disk: removing a million files would take longer than the rest.
	r.LeavesData()
	class, base := r.btrfsClass(node, "4G", harness.Retain)
	retaining := r.snapshotClass("Retain", "wait")
	for _, files := range []string{"100", "100000"} {
		r.Sh(node, makeFiles, r.Provision("files-"+files, class, node).Path, files)
		var took timings
		for i := range 9 {
			took = append(took, r.timeSnapshot(fmt.Sprint("s", files, "-", i), "files-"+files, retaining))
		}
		t.Logf("%s files: %s", files, took)
		if found := r.Sh(node, `find "$1" -type f | wc -l`, base+"/.anynode/held/snapshot-"+r.uidOf("s"+files+"-0")); found != files {
			t.Errorf("the snapshot has %s files", found)
		}
	}
}

// timing is how one snapshot went.
type timing struct {
	ready  time.Duration
	pauses []time.Duration
	// hadError says that the snapshot-controller was quicker than anynode, and wrote an error of its own.
	hadError bool
}

type timings []timing

func (all timings) String() string {
	var ready, pauses []time.Duration
	withError := 0
	for _, t := range all {
		ready, pauses = append(ready, t.ready), append(pauses, t.pauses...)
		if t.hadError {
			withError++
		}
	}
	return fmt.Sprintf("%d snapshots, ready after %s; %d pauses, %s; %d showed an error on the way", len(all), spread(ready), len(pauses), spread(pauses), withError)
}

func spread(times []time.Duration) string {
	if slices.Sort(times); len(times) == 0 {
		return "no time"
	}
	return fmt.Sprintf("median %.2f s, longest %.2f s", times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
}

// timeSnapshot runs from the create request until a watch shows readyToUse.
func (r rig) timeSnapshot(name, claim, class string) (t timing) {
	config, err := harness.Config()
	r.Must(err)
	api := schema.GroupVersion{Group: "snapshot.storage.k8s.io", Version: "v1"}
	snapshots := dynamic.NewForConfigOrDie(config).Resource(api.WithResource("volumesnapshots")).Namespace(r.Namespace)
	changes, err := snapshots.Watch(r.Ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name, TimeoutSeconds: new(int64(300))})
	r.Must(err)
	defer changes.Stop()
	wanted := &unstructured.Unstructured{}
	r.Must(wanted.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": %q, "kind": "VolumeSnapshot", "metadata": {"name": %q},
		"spec": {"volumeSnapshotClassName": %q, "source": {"persistentVolumeClaimName": %q}}}`, api, name, class, claim)))
	began := time.Now()
	_, err = snapshots.Create(r.Ctx, wanted, metav1.CreateOptions{})
	r.Must(err)
	for change := range changes.ResultChan() {
		if seen, ok := change.Object.(*unstructured.Unstructured); ok {
			if message, found, _ := unstructured.NestedString(seen.Object, "status", "error", "message"); found {
				t.hadError = true
				r.T.Logf("after %.2f s, snapshot %s has the error: %s", time.Since(began).Seconds(), name, message)
			}
			if ready, _, _ := unstructured.NestedBool(seen.Object, "status", "readyToUse"); ready {
				t.ready = time.Since(began)
				return t
			}
		}
	}
	r.T.Fatalf("snapshot %s did not become ready", name)
	return t
}
