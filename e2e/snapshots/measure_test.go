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
	"sigs.k8s.io/yaml"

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
	t.Run("early-errors", measureEarlyErrors)
	for _, row := range []struct {
		name  string
		run   func(rig, trial)
		trial trial
	}{
		{"sqlite-xfs", rig.snapshotSQLite, trial{filesystem: "xfs", rounds: *rounds}},
		{"sqlite-ext4", rig.snapshotSQLite, trial{filesystem: "ext4", rounds: *rounds}},
		{"postgres-xfs-2GiB", rig.snapshotPostgres, trial{filesystem: "xfs", gibibytes: 2, rounds: *rounds}},
		{"postgres-ext4-2GiB", rig.snapshotPostgres, trial{filesystem: "ext4", gibibytes: 2, rounds: *rounds}},
		{"postgres-xfs-20GiB", rig.snapshotPostgres, trial{filesystem: "xfs", gibibytes: 20, rounds: min(*rounds, 5), onlyTimed: true}},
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

// measureEarlyErrors counts how often the snapshot-controller writes an error of its own before anynode has answered.
// A snapshot that names no class needs one more write of anynode's first.
func measureEarlyErrors(t *testing.T) {
	r, node := withCRDs(harness.Alone(t).Scenario), harness.NoExecute
	class, _ := r.btrfsClass(node, "256M")
	r.Provision("data", class, node)
	// Either controller may have yet to find the CRDs.
	r.timeSnapshot("first", "data", "anynode")
	for kind, snapshotClass := range map[string]string{"named": "anynode", "default": "null"} {
		var took timings
		for began := time.Now(); time.Since(began) < 18*time.Second; {
			took = append(took, r.timeSnapshot(fmt.Sprint(kind, "-", len(took)), "data", snapshotClass))
		}
		t.Logf("with the %s class: %s", kind, took)
	}
}

// timing is how one snapshot went.
type timing struct {
	ready  time.Duration
	pauses []time.Duration
	// earlyError is what the snapshot-controller wrote, if it was quicker than anynode.
	earlyError string
}

type timings []timing

func (all timings) String() string {
	var ready, pauses []time.Duration
	withError, example := 0, ""
	for _, t := range all {
		ready, pauses = append(ready, t.ready), append(pauses, t.pauses...)
		if t.earlyError != "" {
			withError, example = withError+1, ", such as: "+t.earlyError
		}
	}
	return fmt.Sprintf("%d snapshots, ready after %s; %d pauses, %s; %d showed an error on the way%s",
		len(all), spread(ready), len(pauses), spread(pauses), withError, example)
}

func spread(times []time.Duration) string {
	if slices.Sort(times); len(times) == 0 {
		return "no time"
	}
	return fmt.Sprintf("median %.2f s, longest %.2f s", times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
}

// timeSnapshot runs from the create request until a watch shows readyToUse. The class may be "null", for the chart's.
func (r rig) timeSnapshot(name, claim, class string) (t timing) {
	config, err := harness.WatchConfig()
	r.Must(err)
	api := schema.GroupVersion{Group: "snapshot.storage.k8s.io", Version: "v1"}
	snapshots := dynamic.NewForConfigOrDie(config).Resource(api.WithResource("volumesnapshots")).Namespace(r.Namespace)
	changes, err := snapshots.Watch(r.Ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name, TimeoutSeconds: new(int64(300))})
	r.Must(err)
	defer changes.Stop()
	wanted := &unstructured.Unstructured{}
	r.Must(yaml.Unmarshal([]byte(snapshotManifest(name, claim, class)), wanted))
	began := time.Now()
	_, err = snapshots.Create(r.Ctx, wanted, metav1.CreateOptions{})
	r.Must(err)
	for change := range changes.ResultChan() {
		if seen, ok := change.Object.(*unstructured.Unstructured); ok {
			if message, found, _ := unstructured.NestedString(seen.Object, "status", "error", "message"); found {
				t.earlyError = message
			}
			if ready, _, _ := unstructured.NestedBool(seen.Object, "status", "readyToUse"); ready {
				t.ready = time.Since(began)
				return t
			}
		}
	}
	r.T.Fatalf("snapshot %s did not become ready; its last error was %q", name, t.earlyError)
	return t
}
