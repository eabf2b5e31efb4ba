//go:build e2e

package plugin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestPluginExplainsWhatBefellAVolumesNode(t *testing.T) {
	s := harness.Alone(t)
	const diskLabel = "e2e.anynode.io/disk"
	unlabel := s.Label(harness.Untainted, diskLabel, "a")
	class := s.Class()
	nodes := map[string]string{"cordoned": harness.Untainted, "impaired": harness.NoSchedule, "tainted": harness.NoExecute}
	for claim, node := range nodes {
		s.Claim(claim, class, harness.On(node))
	}
	s.Provision("relabelled", s.Class(harness.Parameter("nodeAffinityKey", diskLabel), harness.Retain), harness.Untainted)
	s.LeavesData()
	for claim := range nodes {
		s.AwaitBound(claim)
	}
	unlabel()
	s.Cordon(harness.Untainted)
	s.Taint(harness.NoSchedule, "NodeWithImpairedVolumes=true:NoSchedule")
	s.Taint(harness.NoExecute, "team=blue:NoSchedule")
	s.Apply(workloads(`
{apiVersion: v1, kind: Pod, metadata: {name: cordoned}, spec: {$TASK, volumes: [{name: a, persistentVolumeClaim: {claimName: cordoned}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: impaired}, spec: {$TASK, volumes: [{name: a, persistentVolumeClaim: {claimName: impaired}}],
  tolerations: [{key: test, operator: Exists}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: tainted}, spec: {$TASK, volumes: [{name: a, persistentVolumeClaim: {claimName: tainted}}],
  tolerations: [{key: dedicated, operator: Exists}]}}`))

	found := s.AwaitFindings(
		harness.Expect("pod/cordoned", "PassingTaint", "the node is cordoned", "kubectl uncordon"),
		harness.Expect("pod/impaired", "PassingTaint", "stuck attaching", "Do not tolerate"),
		harness.Expect("pod/tainted", "UntoleratedTaint", "the taint team=blue:NoSchedule on the node that holds its volume"),
		harness.Expect("pvc/relabelled", "NodeGone", diskLabel+"=a"),
	)
	if fixes := fmt.Sprint(found[0].Fix, found[1].Fix); strings.Contains(fixes, "tolerations") {
		t.Errorf("a passing taint is to be tolerated: %s", fixes)
	}
	s.ExpectPlugin(2, []string{"release", "relabelled", "--yes"}, "node "+harness.Untainted+" is alive")
	s.ApplyFix(found[:3]...)
	awaitStarted(s.Scenario, "cordoned", "impaired", "tainted")
}

func TestPluginExplainsAControllerOrHelperThatCannotRun(t *testing.T) {
	s := harness.Alone(t)
	class, image := s.Class(), s.Image()
	const rename = `ctr -n k8s.io images tag --force "$1" "$2"
		ctr -n k8s.io images label "$2" io.cri-containerd.pinned=pinned`
	for _, node := range []string{harness.NoSchedule, harness.NoExecute} {
		s.Sh(node, rename, image, image+"-hidden")
		s.Defer(func() { s.Sh(node, rename+`; ctr -n k8s.io images rm "$1"`, image+"-hidden", image) })
		s.Sh(node, `ctr -n k8s.io images rm "$1"`, image)
	}
	s.Sh(harness.NoSchedule, rename, harness.Busybox, image)
	s.Defer(func() { s.Sh(harness.NoSchedule, `ctr -n k8s.io images rm "$1"`, image) })
	const enforce = "pod-security.kubernetes.io/enforce"
	s.Defer(func() { s.Run("kubectl", "label", "namespace", harness.InstallNamespace, enforce+"-") })
	s.Run("kubectl", "label", "--overwrite", "namespace", harness.InstallNamespace, enforce+"=baseline")
	s.StopController()

	s.Claim("sound", class, harness.On(harness.Untainted))
	s.ApplyFix(s.AwaitFindings(harness.Expect("pvc/sound", "ControllerDown", "scaled to zero"))...)
	s.ApplyFix(s.AwaitFindings(harness.Expect("pvc/sound", "HelperRefused", "PodSecurity"))...)
	s.Claim("no-image", class, harness.On(harness.NoExecute))
	s.Claim("wrong-image", class, harness.On(harness.NoSchedule))
	s.AwaitBound("sound")
	s.AwaitFindings(
		harness.Expect("pvc/no-image", "HelperImage", image, harness.NoExecute),
		harness.Expect("pvc/wrong-image", "HelperCannotStart", "/anynode-helper", harness.NoSchedule),
	)
	s.DeleteClaim("no-image")
	s.DeleteClaim("wrong-image")
}

// hideFromKubelet restarts the kubelet in a mount namespace of its own, in which an empty filesystem covers $1.
const hideFromKubelet = `
pid=$(pidof kubelet)
mapfile -d '' command <"/proc/$pid/cmdline"
touch /run/hold-kubelet
kill "$pid"
while [[ -e /proc/$pid ]]; do sleep 0.1; done
unshare --mount --propagation unchanged bash -c 'mount --make-private "$1" && mount -t tmpfs tmpfs "$1" && shift && exec "$@"' \
  - "$1" "${command[@]}" </dev/null >>/var/log/kubelet.log 2>&1 &`

func TestPluginExplainsAKubeletThatCannotSeeTheVolume(t *testing.T) {
	s := harness.Alone(t)
	node := harness.NoExecute
	disk := s.Tmpfs(node, "disk", "size=16m")
	volume := s.Provision("data", s.Class(harness.Parameter("paths", disk.Path)), node)
	s.Defer(func() {
		s.Sh(node, `rm -f /run/hold-kubelet; pid=$(pidof kubelet) || exit 0; kill "$pid"`)
		s.RunPod("kubelet-is-back", "true", s.ScheduleTo(node))
	})
	s.Sh(node, hideFromKubelet, disk.Path)

	consume(s.Scenario, "data", node)
	s.AwaitFindings(harness.Expect("pod/data", "PathNotVisible", volume.Path, "runs in a container", "extraMounts", "/var/mnt"))
	s.ExpectPlugin(0, []string{"volumes", "--usage", "-o", "wide"}, volume.Path, "Bound")
	s.Sh(node, `nsenter --mount --target "$(pidof kubelet)" umount "$1"`, disk.Path)
	awaitStarted(s.Scenario, "data")
}

func TestPluginChecksEachNodeBeforeAndAfterInstalling(t *testing.T) {
	s := harness.Alone(t)
	s.Tmpfs(harness.NoExecute, "volumes", "ro,size=16m")
	// Looking for the install in this namespace finds none.
	before := []string{"check", "--install-namespace", s.Namespace}
	s.ExpectPlugin(2, before, "not installed", "--helper-image")

	var rows []struct {
		Node, Path, Filesystem, State string
		Taints                        []string
	}
	s.PluginJSON(&rows, append(before, "--helper-image", s.Image(), "--paths", s.Base)...)
	results := map[string]string{}
	for _, row := range rows {
		if row.Path == s.Base {
			results[row.Node] = fmt.Sprint(row.Taints, " ", row.State)
		}
	}
	if len(results) != len(s.Nodes()) || results[harness.NoSchedule] != "[test=true:NoSchedule] ok" ||
		!strings.Contains(results[harness.NoExecute], "read-only") {
		t.Errorf("got %q, want every node tried, and the read-only disk found", results)
	}

	s.ExpectPlugin(0, []string{"check", harness.NoSchedule}, "/var/lib/anynode", "ok")
	s.Class(harness.Parameter("requireMount", "true"))
	t.Log(s.ExpectPlugin(1, []string{"check", harness.NoSchedule}, "no disk is mounted").Stdout)
}

func TestPluginRemovesItsHelperWhenInterrupted(t *testing.T) {
	s := harness.Alone(t)
	s.Provision("data", s.Class(), harness.Untainted)
	s.HoldLock(harness.Untainted, s.Base)
	out := s.Paste(`
		helpers() { kubectl get pods -n "$1" -l anynode.io/helper=plugin --no-headers; }
		kubectl anynode disks "$2" & plugin=$!
		until helpers "$1" | grep -q Running; do kill -0 $plugin; sleep 0.2; done
		kill $plugin
		wait $plugin || echo "status $?"
		helpers "$1" | grep -v Terminating || true`, "", harness.InstallNamespace, harness.Untainted)
	if out.Stdout != "status 2\n" {
		t.Errorf("want status 2 and no helper, got %+v", out)
	}
}
