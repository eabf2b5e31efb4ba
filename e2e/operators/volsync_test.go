//go:build e2e && operators

package operators_test

import (
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

const (
	// volSyncName is that of each cycle's snapshot, claim and mover.
	volSyncName = "volsync-db-src"
	// volSyncCleanup is the label by which VolSync deletes them.
	volSyncCleanup = "volsync.backube/cleanup"
)

// volSync makes the requests that VolSync's restic mover makes with copyMethod Snapshot. VolSync itself does not run.
type volSync struct {
	*harness.Scenario
	class  string
	source harness.Volume
}

func TestVolSyncCyclesCopyARunningClaimAndLeaveNothing(t *testing.T) {
	harness.RunSnapshotController(t)
	s := harness.Alone(t).Scenario
	v := volSync{Scenario: s, class: s.Class(harness.Parameter("keepDeleted", "1d"))}
	s.Claim("data", v.class, harness.Size("100Mi"))
	s.Pod("db", "i=0; while :; do i=$((i+1)); echo $i >>/data/log; sleep 0.1; done", harness.Mount("data", "/data"), s.ScheduleTo(harness.NoExecute))
	s.AwaitPod("db", corev1.PodRunning)
	v.source = s.AwaitBound("data")
	s.Claim("cache", v.class)

	// The second cycle has the same names, and a cache that ties its mover to a node.
	v.cycle()
	v.cycle()
	s.AwaitPod("db", corev1.PodRunning)
	s.Run("kubectl", "annotate", "storageclass", v.class, "parameters.anynode.io/keepDeleted=none")
}

func (v volSync) cycle() {
	v.T.Helper()
	least := v.sourceLines()
	v.Apply(fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s, labels: {%s: db}},
  spec: {source: {persistentVolumeClaimName: data}}}`, volSyncName, volSyncCleanup))
	v.kubectl("wait", "volumesnapshot/"+volSyncName, "--for=jsonpath={.status.readyToUse}=true", "--timeout=4m")
	most := v.sourceLines()

	size := v.kubectl("get", "volumesnapshot", volSyncName, "-o=jsonpath={.status.restoreSize}")
	v.Claim(volSyncName, v.class, harness.Size(size), filledFromSnapshot(volSyncName), func(claim *corev1.PersistentVolumeClaim) {
		claim.Labels = map[string]string{volSyncCleanup: "db"}
	})
	// The mover gets tolerations only from a pod that uses the same claim, so it has none here.
	v.Pod(volSyncName, `lines=$(wc -l </data/log); seq "$lines" | cmp - /data/log; echo "$lines"`,
		harness.Mount(volSyncName, "/data"), harness.Mount("cache", "/cache"))
	v.AwaitPod(volSyncName, corev1.PodSucceeded)
	if copied := v.number(v.Log(volSyncName)); copied < least || copied > most {
		v.T.Errorf("the copy has %d lines, and the source had from %d to %d while its snapshot was taken", copied, least, most)
	}

	temporary := v.AwaitBound(volSyncName)
	v.kubectl("delete", "persistentvolumeclaims,volumesnapshots", "--selector", volSyncCleanup, "--wait=false")
	v.DeletePod(volSyncName)
	v.AwaitDeleted(temporary)
	v.kubectl("wait", "volumesnapshot/"+volSyncName, "--for=delete", "--timeout=4m")
}

func (v volSync) sourceLines() int {
	v.T.Helper()
	return v.number(v.Sh(v.source.Node, `wc -l <"$1/log"`, v.source.Path))
}

func (v volSync) number(text string) int {
	v.T.Helper()
	n, err := strconv.Atoi(text)
	v.Must(err)
	return n
}

func (v volSync) kubectl(args ...string) string {
	v.T.Helper()
	return v.Run("kubectl", append([]string{"--namespace", v.Namespace}, args...)...)
}
