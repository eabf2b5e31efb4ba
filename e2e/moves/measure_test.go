//go:build e2e

package moves_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
	"github.com/anynode-storage/anynode/e2e/internal/postgres"
)

var (
	measure      = flag.Bool("measure", false, "also time moves beside rsync")
	pgbenchScale = flag.Int("pgbench-scale", 75, "size of the timed database: with its WAL, 75 is 2 GiB")
	fillFactor   = flag.Int("pgbench-fillfactor", 100, "how full its pages are, in percent: 10 loads a large one in a tenth of the time")
	targetDisk   = flag.String("target-disk", "", "size of a loop disk for the target, such as 30G, if a large copy would take the system disk too near to full")
)

func benchmark(t *testing.T) *harness.Scenario {
	t.Helper()
	if !*measure {
		t.Skip("only measures; `make bench-moves` runs it")
	}
	return harness.Alone(t).Scenario
}

func timedClass(s *harness.Scenario) string {
	s.T.Helper()
	if *targetDisk == "" {
		return s.Class()
	}
	s.LoopDisk(target, path.Base(s.Base), "ext4", *targetDisk)
	return s.Class(harness.Parameter("requireMount", "false"))
}

func TestMeasureIdleVolume(t *testing.T) {
	for _, content := range []struct{ name, script string }{
		{"205 MiB in one file", `head -c 205M /dev/urandom >file`},
		{"2 GiB in one file", `head -c 2G /dev/urandom >file`},
		{"100,000 files of 4 KiB", `for i in {1..100}; do mkdir $i; head -c 4000K /dev/urandom | split -b 4K -a 3 - $i/; done`},
	} {
		t.Run(content.name, func(t *testing.T) {
			s := benchmark(t)
			w := deployOnSource(s, "idle", s.Class(), idle)
			dir := s.AwaitBound(w.Claim("data")).Path
			s.Sh(source, `cd "$1"; `+content.script+`; sync -f .`, dir)

			byRsync := startRsync(s)(dir)
			t.Logf("%s; rsync %.1f s", timeMove(s, w), byRsync.Seconds())
		})
	}
}

func TestMeasurePostgreSQLUnderLoad(t *testing.T) {
	s := benchmark(t)
	w := harness.Workload{Name: "db", Volumes: []string{postgres.Data}, Class: timedClass(s), Edits: []harness.PodEdit{s.ScheduleTo(source, target)}}
	claimOn(s, w, source)
	db := postgres.Start(s, w)
	db.Fill(*pgbenchScale, fmt.Sprint("--fillfactor=", *fillFactor), "--init-steps=dtgvp")
	load := db.StartLoad(100)
	dir := s.AwaitBound(w.Claim(postgres.Data)).Path

	copyByRsync := startRsync(s)
	began := time.Now()
	s.Run("kubectl", "-n", s.Namespace, "scale", "statefulset", w.Name, "--replicas=0")
	s.Await("the pod to stop", func() error { return harness.Gone(s.Pods().Get(s.Ctx, w.Pod(), metav1.GetOptions{})) })
	copyByRsync(dir)
	s.Run("kubectl", "-n", s.Namespace, "scale", "statefulset", w.Name, "--replicas=1")
	s.AwaitWorkload(w)
	byRsync := time.Since(began)
	// The disk may have no room for three copies.
	s.Sh(target, `rm -r "$1/copy"`, s.Root)

	load.AwaitProgress()
	took := timeMove(s, w)
	load.AwaitProgress()
	db.ExpectAll(load.Stop())
	t.Logf("%s: %s; pause with rsync %.1f s", s.Sh(target, `du -sh "$1" | cut -f1`, s.Base), took, byRsync.Seconds())
}

type moveTimes struct {
	// firstPass lasts from the creation of its receiver's pod until that is gone.
	firstPass time.Duration
	// untilEviction lasts from the request, and pause from the eviction until the next pod runs.
	untilEviction, pause time.Duration
	// expected and kept are the controller's words for the pause, before and after it. They leave out the pod's own start.
	expected, kept string
}

func (m moveTimes) String() string {
	return fmt.Sprintf("first pass %.1f s, until the eviction %.1f s, pause %.1f s (expected %s, kept %s)",
		m.firstPass.Seconds(), m.untilEviction.Seconds(), m.pause.Seconds(), m.expected, m.kept)
}

func timeMove(s *harness.Scenario, w harness.Workload) moveTimes {
	s.T.Helper()
	first, pv := s.AwaitWorkload(w, source), s.GetClaim(w.Claim("data")).Spec.VolumeName
	receivers := metav1.ListOptions{LabelSelector: "anynode.io/job", FieldSelector: "spec.nodeName=" + target}
	workload := named(w)
	s.Run("kubectl", "annotate", "pv", pv, "anynode.io/move-to="+target)

	requested := time.Now()
	copying := timeOf(s, harness.InstallNamespace, receivers, func(watch.EventType, *corev1.Pod) bool { return true })
	copied := timeOf(s, harness.InstallNamespace, receivers, func(change watch.EventType, _ *corev1.Pod) bool { return change == watch.Deleted })
	evicted := timeOf(s, s.Namespace, workload, func(_ watch.EventType, pod *corev1.Pod) bool {
		return pod.UID != first.UID || pod.DeletionTimestamp != nil
	})
	back := timeOf(s, s.Namespace, workload, func(_ watch.EventType, pod *corev1.Pod) bool {
		return pod.UID != first.UID && pod.Status.Phase == corev1.PodRunning
	})
	s.AwaitWorkload(w, target)
	figureAfter := func(words string) string {
		_, rest, _ := strings.Cut(s.AwaitClaimEvent(w.Claim("data"), words), words)
		figure, _, _ := strings.Cut(rest, ". ")
		return figure
	}
	return moveTimes{
		firstPass: copied.Sub(copying), untilEviction: evicted.Sub(requested), pause: back.Sub(evicted),
		expected: figureAfter("last changes, for about "), kept: figureAfter("after a pause of "),
	}
}

// timeOf returns when a watch first shows a pod as wanted. The watch begins with the pods that exist.
func timeOf(s *harness.Scenario, namespace string, which metav1.ListOptions, wanted func(watch.EventType, *corev1.Pod) bool) time.Time {
	s.T.Helper()
	config, err := harness.WatchConfig()
	s.Must(err)
	ctx, cancel := context.WithTimeout(s.Ctx, 10*time.Minute)
	defer cancel()
	changes, err := typedcorev1.NewForConfigOrDie(config).Pods(namespace).Watch(ctx, which)
	s.Must(err)
	_, err = watchtools.UntilWithoutRetry(ctx, changes, func(event watch.Event) (bool, error) {
		pod, isPod := event.Object.(*corev1.Pod)
		return isPod && wanted(event.Type, pod), nil
	})
	s.Must(err)
	return time.Now()
}

// The nodes have no rsync, so they get the host's, with its libraries.
const (
	packRsync = `mkdir "$1"; cp "$(command -v rsync)" $(ldd "$(command -v rsync)" | grep -o '/[^ ]*') "$1"`
	rsync     = `"$1"/ld-* --library-path "$1" "$1/rsync"`
)

// startRsync starts a daemon on the target node, which does not encrypt. copyTo sends it a directory of the source node, and syncs that.
func startRsync(s *harness.Scenario) (copyTo func(dir string) time.Duration) {
	s.T.Helper()
	packed, programs, copied := s.T.TempDir()+"/rsync", s.Root+"/rsync", s.Root+"/copy"
	s.Run(s.RepoPath("e2e/cluster/tools"), "rsync")
	s.Run("bash", "-ec", packRsync, "-", packed)
	for _, node := range []string{source, target} {
		s.Sh(node, `mkdir -p "$1"`, s.Root)
		s.Run(os.Getenv("ANYNODE_ENGINE"), "cp", packed, node+":"+programs)
	}
	address := s.GetNode(target).Status.Addresses[0].Address
	s.WriteFile(target, programs+"/config", strings.Join([]string{
		"address = " + address, "pid file = " + programs + "/pid", "[copy]", "path = " + copied, "read only = no", "uid = 0", "gid = 0", "use chroot = yes", "",
	}, "\n"))
	s.Sh(target, `mkdir "$2"; `+rsync+` --daemon --config="$1/config" </dev/null; until [[ -s $1/pid ]]; do sleep 0.1; done`, programs, copied)
	s.Defer(func() { s.Sh(target, `kill "$(cat "$1/pid")"`, programs) })

	return func(dir string) time.Duration {
		began := time.Now()
		s.Sh(source, rsync+` -aHAXS --numeric-ids "$2/" "$3"`, programs, dir, fmt.Sprintf("rsync://%s/copy/", address))
		s.Sh(target, `sync -f "$1"`, copied)
		return time.Since(began)
	}
}
