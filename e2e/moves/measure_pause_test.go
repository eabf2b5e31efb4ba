//go:build e2e

package moves_test

import (
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

var busyMiB = flag.Int("busy-mib", 3000, "size of the file whose blocks change during a timed move")

const (
	// scribble changes ten blocks of the file each second, once that is there.
	scribble = `trap exit TERM
while :; do
  [ ! -e /data/file ] || dd if=/dev/urandom of=/data/file bs=8k count=1 seek=$(( (RANDOM * 32768 + RANDOM) %% %d )) conv=notrunc status=none
  sleep 0.1
done`
	// uncache drops the files below a directory from the cache, which all nodes share with the host.
	uncache = `find "$1" -type f -exec dd if={} iflag=nocache count=0 status=none ';' || true`
)

func TestMeasureBusyFile(t *testing.T) {
	for _, cache := range []string{"warm", "cold"} {
		t.Run(cache, func(t *testing.T) {
			s := benchmark(t)
			w := deployOnSource(s, "busy", timedClass(s), fmt.Sprintf(scribble, *busyMiB<<7))
			dir := s.AwaitBound(w.Claim("data")).Path
			s.Sh(source, `cd "$1"; head -c "$2M" /dev/urandom >new; chmod 666 new; mv new file; sync -f .`, dir, fmt.Sprint(*busyMiB))
			restart := timeRestart(s, w)

			s.Sh(source, uncache, dir)
			began := time.Now()
			s.Sh(source, `cat "$1/file" >/dev/null`, dir)
			read := time.Since(began)

			if age := s.Sh(source, `echo $(( $(date +%s) - $(stat -c %Y "$1/file") ))`, dir); age != "0" && age != "1" {
				t.Fatalf("the file was last written %s s ago", age)
			}
			var meanwhile sync.WaitGroup
			defer meanwhile.Wait()
			if cache == "cold" {
				meanwhile.Go(func() { uncacheAtEviction(s, w) })
			}
			took := timeMove(s, w)
			t.Logf("%d MiB: %s; a plain restart %.1f s, one cold read %.1f s", *busyMiB, took, restart.Seconds(), read.Seconds())
		})
	}
}

// uncacheAtEviction undoes what the earlier passes have done for the last, in the time that the pod takes to stop.
func uncacheAtEviction(s *harness.Scenario, w harness.Workload) {
	timeOf(s, s.Namespace, named(w), func(_ watch.EventType, pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	s.Sh(source, uncache, s.Base)
	s.Sh(target, uncache, s.Base)
}

func named(w harness.Workload) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "metadata.name=" + w.Pod()}
}

func deployOnSource(s *harness.Scenario, name, class, script string) harness.Workload {
	s.T.Helper()
	w := harness.Workload{
		Name: name, Script: script, Volumes: []string{"data"}, Class: class,
		Edits: []harness.PodEdit{harness.Graceful, s.ScheduleTo(source, target)},
	}
	claimOn(s, w, source)
	s.Deploy(w)
	s.AwaitWorkload(w, source)
	return w
}

// timeRestart lasts from the deletion of the pod until the next one runs, as a move's pause does.
func timeRestart(s *harness.Scenario, w harness.Workload) time.Duration {
	s.T.Helper()
	first := s.AwaitWorkload(w)
	s.Must(s.Pods().Delete(s.Ctx, w.Pod(), metav1.DeleteOptions{}))
	deleted := time.Now()
	back := timeOf(s, s.Namespace, named(w), func(_ watch.EventType, pod *corev1.Pod) bool {
		return pod.UID != first.UID && pod.Status.Phase == corev1.PodRunning
	})
	return back.Sub(deleted)
}
