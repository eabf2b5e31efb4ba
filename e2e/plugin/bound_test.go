//go:build e2e

package plugin_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestPluginExplainsWhatKeepsPodsFromABoundVolume(t *testing.T) {
	s, node := harness.Shared(t), harness.Untainted
	disk := s.Tmpfs(node, "disk", "size=16m")
	class := s.Class(harness.Parameter("paths", disk.Path), harness.Parameter("overcommit", "1"))
	s.Claim("deleted", class, harness.On(node))
	s.Claim("grown", class, harness.On(node))
	s.Claim("exclusive", class, harness.On(node), func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	})
	deleted := s.AwaitBound("deleted")
	s.AwaitBound("grown")
	s.Pod("holder", "sleep 1h", harness.Mount("deleted", "/data"), func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": "db"} })
	s.Apply(workloads(`
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {$SERVER, volumes: [{name: a, persistentVolumeClaim: {claimName: exclusive}}]}}}}`))
	awaitStarted(s, "holder", "web")
	s.ExpectPlugin(0, []string{"explain", "pvc/deleted"}, "OK ", deleted.Path)

	kubectl := func(args ...string) { s.Run("kubectl", append(args, "-n", s.Namespace)...) }
	kubectl("delete", "pvc", "deleted", "--wait=false")
	kubectl("patch", "pvc", "grown", "-p", `{"spec":{"resources":{"requests":{"storage":"1Gi"}}}}`)
	kubectl("rollout", "restart", "deployment/web")
	s.Pod("successor", "true", harness.Mount("deleted", "/data"))
	s.Pod("greedy", "true", harness.Mount("grown", "/data"), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1000")}
	})
	s.Pod("shy", "true", harness.Mount("grown", "/data"), func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, TopologyKey: corev1.LabelHostname},
		}}}
	})

	found := s.AwaitFindings(
		harness.Expect("pod/successor", "ClaimTerminating", "Pod holder holds", "kubectl anynode undelete"),
		harness.Expect("pod/web-", "ClaimInUse", "rolling update", "Recreate"),
		harness.Expect("pvc/grown", "ResizeRefused", disk.Path, "kubectl anynode move"),
		harness.Expect("pod/greedy", "NodeRuledOut", "short of cpu", node),
		harness.Expect("pod/shy", "NodeRuledOut", "beside pod holder", node),
	)
	t.Log(s.ExpectPlugin(1, []string{"explain"}).Stdout)
	// The fix for the deleted claim asks before it stops the pod, and must have saved the data by then.
	s.ExpectPlugin(2, []string{"undelete", "deleted"}, "not confirmed", "stays kept")
	s.ApplyFix(found[1])
	kubectl("rollout", "status", "deployment/web")
	s.DeletePod("holder")
	s.Await("the claim to go", func() error { return harness.Gone(s.Claims().Get(s.Ctx, "deleted", metav1.GetOptions{})) })
	if policy := s.GetPV(deleted.PV.Name).Spec.PersistentVolumeReclaimPolicy; policy != corev1.PersistentVolumeReclaimRetain || !s.Exists(node, deleted.Path) {
		t.Errorf("the fix did not save the data; the policy is %s", policy)
	}
	s.Run("kubectl", "patch", "pv", deleted.PV.Name, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
}

func TestPluginMarksAFullDiskAndLooksOnlyWhereAClassMayBe(t *testing.T) {
	s, node := harness.Shared(t), harness.NoSchedule
	disk := s.Tmpfs(node, "disk", "size=16m")
	onNode := func(class *storagev1.StorageClass) {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelHostname, Values: []string{node}}},
		}}
	}
	volume := s.Provision("data", s.Class(harness.Parameter("paths", disk.Path), onNode), node)
	s.Class(harness.Parameter("paths", s.Root+"/nodisk"), harness.Parameter("requireMount", "true"), onNode)
	s.Sh(node, `head -c 15M /dev/zero >"$1/file"`, volume.Path)

	table := s.ExpectPlugin(1, []string{"volumes", "--usage", "--node", node}, "1500%", "OverSize").Stdout
	table += s.ExpectPlugin(1, []string{"disks", node, harness.Untainted}, disk.Path+" is 93% full", "no disk is mounted at "+s.Root+"/nodisk").Stdout
	for line := range strings.Lines(table) {
		if isNote := strings.Contains(line, ": "); !isNote && len(line) > 101 {
			t.Errorf("this row is wider than 100 columns: %s", line)
		}
	}
	if s.Exists(harness.Untainted, disk.Path) {
		t.Errorf("disks made %s on a node that its class excludes", disk.Path)
	}
}

func TestPluginExplainsARunningPodOnANodeThatIsDown(t *testing.T) {
	harness.Slow(t)
	s, node := harness.Alone(t), harness.NoSchedule
	s.Provision("data", s.Class(), node)
	s.Pod("db", "sleep 1h", harness.Mount("data", "/data"), s.ScheduleTo(node), func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
	s.AwaitPod("db", corev1.PodRunning)
	s.StopKubelet(node)
	s.AwaitTaint(node, corev1.TaintNodeUnreachable, true)
	texts := []string{"PROBLEM  Node " + node, "down since", "kubectl anynode release"}
	t.Log(s.ExpectPlugin(1, []string{"explain", "pod/db"}, texts...).Stdout)
	s.Must(s.Pods().Delete(s.Ctx, "db", metav1.DeleteOptions{}))
	s.ExpectPlugin(1, []string{"explain", "pod/db"}, texts...)
	s.ExpectPlugin(1, []string{"volumes", "--usage"}, "NodeDown")
	s.ExpectPlugin(1, []string{"disks", node}, "NodeDown")
}

func TestPluginBlamesRanchersConfigMapAndNotItsClass(t *testing.T) {
	harness.Slow(t)
	s, node := harness.Alone(t), harness.Untainted
	kubectl := func(namespace string, args ...string) { s.Run("kubectl", append(args, "-n", namespace)...) }
	kubectl(s.Namespace, "create", "configmap", "local-path-config", "--from-literal=setup=zfs create tank/volume",
		`--from-literal=config.json={"nodePathMap":[{"node":"DEFAULT_PATH_FOR_NON_LISTED_NODES","paths":["`+s.Base+`"]}]}`)
	s.Claim("rancher", s.Class(func(class *storagev1.StorageClass) {
		class.Provisioner, class.Parameters = "rancher.io/local-path", nil
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, "anynode.io/takeover-namespace", s.Namespace)
	}), harness.On(node))
	s.Defer(func() {
		kubectl(harness.InstallNamespace, "delete", "configmap", "anynode-takeover", "--ignore-not-found")
	})
	s.Reconfigure("--set", "takeover.provisioner=rancher.io/local-path")
	s.AwaitFindings(harness.Expect("pvc/rancher", "SettingsRefused", "kubectl edit configmap/local-path-config -n "+s.Namespace))
	t.Log(s.ExpectPlugin(1, []string{"explain"}).Stdout)
}

func TestPluginExplainsAControllerThatIsDeniedItsLease(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	// The rule that names the Lease lets the controller read and renew it.
	role, err := s.Client.RbacV1().Roles(harness.InstallNamespace).Get(s.Ctx, harness.Release, metav1.GetOptions{})
	s.Must(err)
	rename := func(name string) {
		for i, rule := range role.Rules {
			if rule.Resources[0] == "leases" && len(rule.ResourceNames) > 0 {
				s.Run("kubectl", "patch", "role", role.Name, "-n", role.Namespace, "--type=json",
					"-p", fmt.Sprintf(`[{"op":"add","path":"/rules/%d/resourceNames","value":[%q]}]`, i, name))
			}
		}
	}
	restore := s.Defer(func() {
		rename("local.anynode.io")
		s.AwaitController()
	})
	leader := s.Leader()
	rename("another")
	// A leader is not Ready from the first denial, and still serves claims until its term ends and it exits.
	s.Await("the controller to have exited and to be not Ready", func() error {
		pod, err := s.Client.CoreV1().Pods(leader.Namespace).Get(s.Ctx, leader.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if now := pod.Status.ContainerStatuses[0]; now.Ready || now.RestartCount == leader.Status.ContainerStatuses[0].RestartCount {
			return fmt.Errorf("ready=%t after %d restarts", now.Ready, now.RestartCount)
		}
		return nil
	})
	s.Claim("waiting", s.Class(), harness.On(harness.Untainted))
	s.AwaitFindings(harness.Expect("pvc/waiting", "LeaseDenied", "is forbidden"))
	t.Log(s.ExpectPlugin(1, []string{"explain"}).Stdout)
	restore()
	s.AwaitBound("waiting")
}
