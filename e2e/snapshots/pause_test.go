//go:build e2e

package snapshots_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// countInEightFiles appends a counter to each file in turn. At any one instant, they differ by at most one round.
const countInEightFiles = `cd /data; n=0; while :; do n=$((n+1)); for f in 1 2 3 4 5 6 7 8; do echo $n >>count$f; done; %s usleep 2000; done`

// startCounter starts a pod that does so in the claim of its name, and runs each round the further commands.
func (r rig) startCounter(name, class, node, commands string, edits ...harness.PodEdit) *corev1.Pod {
	r.T.Helper()
	r.Claim(name, class)
	r.Pod(name, fmt.Sprintf(countInEightFiles, commands), append(edits, harness.Mount(name, "/data"), r.ScheduleTo(node))...)
	return r.AwaitPod(name, corev1.PodRunning)
}

func (r rig) expectOneRound(copied harness.Volume) {
	r.T.Helper()
	var rounds []int
	for last := range strings.FieldsSeq(r.Sh(copied.Node, `tail -qn1 "$1"/count?`, copied.Path)) {
		round, err := strconv.Atoi(last)
		r.Must(err)
		rounds = append(rounds, round)
	}
	if slices.Reverse(rounds); len(rounds) != 8 || !slices.IsSorted(rounds) || rounds[7]-rounds[0] > 1 {
		r.T.Errorf("the files of %s end with the rounds %v, from the last to the first", copied.Path, rounds)
	}
}

func cloneOf(source string) harness.ClaimEdit {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source}
	}
}

var pauseLength = regexp.MustCompile(`was paused for ([0-9.]+) s`)

// pauses returns the length of each pause for this snapshot or clone, by its events.
func (r rig) pauses(name string) (lengths []time.Duration) {
	events := r.kubectl("get", "events", "--field-selector=reason=Paused,involvedObject.kind!=Pod,involvedObject.name="+name, "-o=jsonpath={.items[*].message}")
	for _, match := range pauseLength.FindAllStringSubmatch(events, -1) {
		length, err := time.ParseDuration(match[1] + "s")
		r.Must(err)
		lengths = append(lengths, length)
	}
	return lengths
}

func TestSnapshotAndCloneOfAWritingPodAreOfOneInstant(t *testing.T) {
	r, node := start(t), harness.NoExecute
	class := r.Class(harness.Parameter("paths", r.LoopDisk(node, "ext4", "ext4", "256M").Path))
	r.startCounter("counter", class, node, "", func(pod *corev1.Pod) {
		probe := corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}
		pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{ProbeHandler: probe, PeriodSeconds: 2, TimeoutSeconds: 10}
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	})
	// A pass that sees no write needs no pause. These files make each pass outlast many
	// rounds, and the request above keeps the counter running on a busy machine.
	r.Sh(node, `cd "$1" && seq 3000 | xargs touch`, r.AwaitBound("counter").Path)

	r.snapshot("nightly", "counter", "null")
	r.bindByHand("nightly")
	r.AwaitPodEvent("counter", "was paused for", "VolumeSnapshot nightly")
	r.Claim("restored", class, from("nightly"), harness.On(node))

	r.Claim("clone", r.Class(), cloneOf("counter"))
	r.RunPod("reader", "true", harness.Mount("clone", "/data"), r.ScheduleTo(harness.NoSchedule))
	r.AwaitClaimEvent("clone", "was paused for")
	r.expectOneRound(r.AwaitBound("restored"))
	r.expectOneRound(r.AwaitBound("clone"))

	r.AwaitPod("counter", corev1.PodRunning)
	if count := r.Scrape()["anynode_pause_seconds_count"]; count < 2 {
		t.Errorf("the metric has %v pauses", count)
	}
}

// hopelessSnapshotFailsForGood has a file that takes far longer to read than the pod may be paused.
func hopelessSnapshotFailsForGood(r rig) {
	node := harness.Untainted
	base := r.LoopDisk(node, "ext4", "ext4", "4G").Path
	r.startCounter("counter", r.Class(harness.Parameter("paths", base)), node, "echo >>large;")
	r.Sh(node, `head -c 1500M /dev/zero >>"$1/large"`, r.awaitLargeFile("counter").Path)
	r.snapshot("nightly", "counter", r.snapshotClassWith("hasty", "Delete", "{maxPause: 200ms, deadline: 30s}"))
	r.awaitWaiting("nightly", "XFS or btrfs")
	if failure := r.kubectl("get", "volumesnapshot", "nightly", "-o=jsonpath={.status.error}"); failure != "" {
		r.T.Errorf("its wait is shown as the error %s", failure)
	}
	r.await("volumesnapshot/nightly", ".status.error.message", "failed for good")
	r.AwaitMetric(fmt.Sprintf(`anynode_snapshot_failed{namespace=%q,persistentvolumeclaim="counter",volumesnapshot="nightly"}`, r.Namespace), 1)
	r.AwaitTree(node, base+"/.anynode/tmp", nil)
	r.T.Logf("pauses: %v", r.pauses("nightly"))
}

func (r rig) awaitLargeFile(claim string) harness.Volume {
	volume := r.AwaitBound(claim)
	r.Await("the pod to make its large file", func() error {
		_, err := r.TrySh(volume.Node, `test -e "$1/large"`, volume.Path)
		return err
	})
	return volume
}

// twentyAtOnceLeaveRoom asks for more than twice as many snapshots as fit.
func twentyAtOnceLeaveRoom(r rig) {
	node := harness.NoSchedule
	base := r.LoopDisk(node, "ext4", "ext4", "128M").Path
	r.Sh(node, `head -c 12M /dev/urandom >"$1/file"`, r.Provision("data", r.Class(harness.Parameter("paths", base)), node).Path)
	for i := range 20 {
		r.snapshot(fmt.Sprint("s", i), "data", "null")
	}
	r.Await("each snapshot to be ready or refused", func() error {
		if free, _ := strconv.Atoi(r.Sh(node, `df -k --output=avail "$1" | tail -1 | tr -d ' '`, base)); free < 4<<10 {
			r.T.Fatalf("the disk has %d KiB free", free)
		}
		states := r.kubectl(append([]string{"get", "volumesnapshotcontents", `-o=jsonpath={range .items[*]}{.status.readyToUse}{.metadata.annotations.anynode\.io/waiting}{end}`}, r.contents()...)...)
		if ready, refused := strings.Count(states, "true"), strings.Count(states, "[NoRoom]"); ready < 5 || ready+refused < 20 {
			return fmt.Errorf("%d are ready, and %d refused", ready, refused)
		}
		return nil
	})
}
