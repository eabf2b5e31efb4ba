//go:build e2e

package snapshots_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestSnapshotThatIsCarriedShowsProgressKeepsTheLimitAndCanBeCancelled(t *testing.T) {
	harness.Slow(t)
	s, source, target := harness.Alone(t), harness.NoSchedule, harness.NoExecute
	r := withCRDs(s.Scenario)
	// At this rate the snapshot takes over four minutes, and progress is told every minute.
	const bytesPerSecond = 256 << 10
	liftLimit := limitBandwidth(s, bytesPerSecond)
	class := r.Class()
	data := r.Provision("data", class, source).Path
	r.Sh(source, `echo old >"$1/file" && head -c 64M /dev/urandom >"$1/large"`, data)
	r.snapshot("nightly", "data", "null")
	r.bindByHand("nightly")
	r.Sh(source, `echo new >"$1/file" && rm "$1/large"`, data)
	handle := "snapshot-" + r.uidOf("nightly")
	isOn := func(node string) bool {
		return slices.ContainsFunc(r.Tree(node, r.Base), func(path string) bool { return strings.Contains(path, handle) })
	}

	r.ExpectPlugin(0, []string{"evacuate", source, "--from-path", r.Base, "--to", target, "--yes", "--wait=false"}, "follows its claim")
	cancel := r.Defer(func() { r.ExpectPlugin(0, []string{"evacuate", source, "--from-path", r.Base, "--cancel"}) })
	partway := regexp.MustCompile(fmt.Sprintf(`Copying snapshot nightly from node %s to node %s: [1-9]\d* of 64 MiB`, source, target))
	r.Await("an event that tells how far the copy is", func() error {
		told := r.kubectl("get", "events", "--field-selector=involvedObject.name=nightly", "-o=jsonpath={.items[*].message}")
		if !partway.MatchString(told) {
			return fmt.Errorf("the events %q", told)
		}
		return nil
	})
	if limit := r.limitOfSender(handle); limit != bytesPerSecond {
		t.Errorf("the snapshot is sent at %d bytes a second, want %d", limit, bytesPerSecond)
	}
	if !isOn(source) || !isOn(target) {
		t.Fatalf("in mid-copy, %s has %q, and %s has %q", source, r.Tree(source, r.Base), target, r.Tree(target, r.Base))
	}

	cancel()
	r.Await("the unfinished copy to be removed", func() error {
		if isOn(target) {
			return fmt.Errorf("%q", r.Tree(target, r.Base))
		}
		return nil
	})
	r.AwaitNoHelper()
	liftLimit()
	r.expectRestored("nightly", class, source, "old")
}

// limitBandwidth goes past Helm, whose rollback would delete the snapshot class that the other scenarios use.
func limitBandwidth(s harness.Exclusive, bytesPerSecond int) (lift func()) {
	s.T.Helper()
	change := func(args ...string) {
		s.Run("kubectl", append(args, "deployment/"+harness.Release, "--namespace", harness.InstallNamespace)...)
	}
	change("patch", "--type=json", fmt.Sprintf(
		`--patch=[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--move-bandwidth-limit=%d"}]`, bytesPerSecond))
	lift = s.Defer(func() {
		change("rollout", "undo")
		s.AwaitController()
	})
	s.AwaitController()
	return lift
}

// limitOfSender returns the limit of the helper that sends a snapshot, or zero.
func (r rig) limitOfSender(handle string) int64 {
	r.T.Helper()
	for _, helper := range r.Helpers("copy") {
		request, err := task.DecodeRequest(helper.Spec.Containers[0].Args[0])
		r.Must(err)
		if pass := request.Tasks[0].Copy; pass.From != nil && helper.Annotations["anynode.io/copy-of"] == handle {
			return pass.BytesPerSecond
		}
	}
	return 0
}
