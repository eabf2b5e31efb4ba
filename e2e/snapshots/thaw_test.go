//go:build e2e

package snapshots_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// findFreezer defines isFrozen for the pod with the UID $1, on either version of cgroups.
const findFreezer = `
top=/sys/fs/cgroup control=cgroup.freeze
[[ -e $top/cgroup.controllers ]] || top=$top/freezer control=freezer.state
control=$(find $top -type d \( -name "pod$1" -o -name "*-pod${1//-/_}.slice" \) -print -quit 2>/dev/null || true)/$control
isFrozen() { local state; read -r state 2>/dev/null <"$control" && [[ $state == FROZEN || $state == 1 ]]; }
`

// catchPause stops the helper that has frozen the pod, so that the pause lasts. It prints
// the time, and the process ids of the helper and of its watchdog. Only they have the pod's UID in their arguments.
const catchPause = findFreezer + `
until helper=$(pgrep -f "^/anynode-helper \{.*\"pause\":\{\"pods\":\[\"$1") && watchdog=$(pgrep -f "^/anynode-helper --watchdog .*$1"); do
  ((SECONDS < 120)); sleep 0.02
done
until isFrozen; do ((SECONDS < 120)); sleep 0.002; done
kill -STOP "$helper"
echo "$EPOCHREALTIME $helper $watchdog"
isFrozen
`

// awaitThaw prints the seconds since $2.
const awaitThaw = findFreezer + `
while isFrozen; do ((SECONDS < 120)); sleep 0.02; done
awk "BEGIN { print $EPOCHREALTIME - $2 }"`

// pause is a pod that a clone has paused, and whose helper has been stopped.
type pause struct {
	rig
	cluster harness.Exclusive
	pod     *corev1.Pod
	base    string
	// since is a time as the node prints it, and the other two are process ids there.
	since, helper, watchdog string
}

func startPause(t *testing.T) pause {
	s, node := harness.Alone(t), harness.NoExecute
	p := pause{rig: rig{s.Scenario}, cluster: s, base: s.LoopDisk(node, "ext4", "ext4", "1G").Path}
	class := s.Class(harness.Parameter("paths", p.base))
	// The large file makes the pause long enough to be caught.
	p.pod = p.startCounter("counter", class, node, "echo >>large;", func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	})
	s.Sh(node, `head -c 200M /dev/zero >>"$1/large"`, p.awaitLargeFile("counter").Path)
	s.Claim("clone", class, cloneOf("counter"), harness.On(node))
	_, err := fmt.Sscan(s.Sh(node, catchPause, string(p.pod.UID)), &p.since, &p.helper, &p.watchdog)
	s.Must(err)
	return p
}

func (p pause) signal(name string, processes ...string) {
	p.T.Helper()
	p.Sh(p.pod.Spec.NodeName, `kill -"$@"`, append([]string{name}, processes...)...)
}

// expectThawed fails if the pod was frozen for longer than this, and then sees the clone made all the same.
func (p pause) expectThawed(limit time.Duration, then func()) {
	p.T.Helper()
	frozen, err := time.ParseDuration(p.Sh(p.pod.Spec.NodeName, awaitThaw, string(p.pod.UID), p.since) + "s")
	p.Must(err)
	if p.T.Logf("the pod ran again after %.1f s", frozen.Seconds()); frozen > limit {
		p.T.Errorf("that is more than %s", limit)
	}
	then()
	p.expectOneRound(p.AwaitBound("clone"))
	p.AwaitMetric("anynode_thaws_waiting", 0)
}

// The limits leave room for a starved machine.
func TestNoPodStaysFrozen(t *testing.T) {
	harness.Slow(t)
	const atTheLimit, byAThaw = 10 * time.Second, time.Minute
	nothing := func() {}
	for name, scenario := range map[string]func(*testing.T){
		"helper killed": func(t *testing.T) {
			p := startPause(t)
			p.signal("KILL", p.helper)
			p.expectThawed(atTheLimit, nothing)
		},
		"helper and controller stuck": func(t *testing.T) {
			p := startPause(t)
			resume := p.cluster.Freeze(p.Leader())
			p.expectThawed(atTheLimit, func() { resume(); p.signal("CONT", p.helper) })
		},
		"watchdog killed and disk hung": func(t *testing.T) {
			p := startPause(t)
			mend := p.Defer(func() { p.Sh(p.pod.Spec.NodeName, `fsfreeze --unfreeze "$1"`, p.base) })
			p.Sh(p.pod.Spec.NodeName, `kill -KILL "$2"; fsfreeze --freeze "$1"; kill -CONT "$3"`, p.base, p.watchdog, p.helper)
			p.expectThawed(atTheLimit, mend)
		},
		"helper and watchdog killed": func(t *testing.T) {
			p := startPause(t)
			p.signal("KILL", p.watchdog, p.helper)
			p.expectThawed(byAThaw, nothing)
		},
		"all three killed": func(t *testing.T) {
			p := startPause(t)
			leader := p.Leader()
			p.cluster.Freeze(leader)
			p.signal("KILL", p.watchdog, p.helper)
			p.cluster.Kill(leader)
			p.expectThawed(byAThaw, nothing)
		},
		"pod deleted": func(t *testing.T) {
			p := startPause(t)
			p.DeletePod("counter")
			p.expectThawed(byAThaw, func() { _, _ = p.TrySh(p.pod.Spec.NodeName, `kill -CONT "$1"`, p.helper) }) // It may have been replaced.
		},
		"node drained": func(t *testing.T) {
			p := startPause(t)
			p.cluster.Cordon(p.pod.Spec.NodeName)
			p.Run("kubectl", "drain", p.pod.Spec.NodeName, "--force", "--ignore-daemonsets", "--timeout=2m")
			p.expectThawed(byAThaw, nothing)
		},
	} {
		t.Run(name, scenario)
	}
}
