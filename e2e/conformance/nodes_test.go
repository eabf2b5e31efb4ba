package conformance_test

import (
	"context"
	"os"
	"os/exec"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/test/e2e/framework"
)

const basePath = "/var/lib/e2e/conformance"

// The nodes that e2e/cluster/nodes.yaml taints, and what a pod needs to run there.
var (
	taintedNodes = []string{os.Getenv("ANYNODE_CLUSTER") + "-worker2", os.Getenv("ANYNODE_CLUSTER") + "-worker3"}
	tolerations  = []corev1.Toleration{
		{Key: "test", Value: "true", Effect: corev1.TaintEffectNoSchedule},
		{Key: "dedicated", Value: "storage", Effect: corev1.TaintEffectNoExecute},
	}
)

func onNode(ctx context.Context, node, script string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, os.Getenv("ANYNODE_ENGINE"), append([]string{"exec", node, "bash", "-c", script, "bash"}, args...)...)
}

// listLeftovers prints what the base path $1 holds besides an empty ledger.
const listLeftovers = `[[ ! -d $1 ]] || find "$1" -mindepth 1 \( ! -path '*/.anynode*' -o -path '*/.anynode/*/*' \) ! -path '*/.anynode/ended/*' -print -prune`

// expectNothingLeft adds what the suites cannot see: that each volume and snapshot has left its disk.
func expectNothingLeft(ctx context.Context) {
	client, err := framework.LoadClientset()
	framework.ExpectNoError(err)
	gomega.Eventually(ctx, func(g gomega.Gomega) {
		pvs, err := client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
		g.Expect(err).To(gomega.Succeed())
		for _, pv := range pvs.Items {
			if pv.Spec.Local != nil {
				g.Expect(pv.Spec.Local.Path).NotTo(gomega.HavePrefix(basePath+"/"), "PV %s is left", pv.Name)
			}
		}
		for _, node := range taintedNodes {
			left, err := onNode(ctx, node, listLeftovers, basePath).CombinedOutput()
			g.Expect(string(left)).To(gomega.BeEmpty(), "files are left on %s", node)
			g.Expect(err).To(gomega.Succeed())
		}
	}).WithTimeout(3 * time.Minute).Should(gomega.Succeed())
}

func wipeNodes(ctx context.Context) {
	for _, node := range taintedNodes {
		out, err := onNode(ctx, node, `rm -rf --one-file-system "$1"`, basePath).CombinedOutput()
		framework.ExpectNoError(err, "on %s: %s", node, out)
	}
}
