package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var installCRDs sync.Once

// applyChartClass does what the next upgrade would, now that the CRDs are there, and leaves the controller running.
const applyChartClass = `
helm template "$2" "$1" -n "$3" --set snapshots.enabled=true --api-versions snapshot.storage.k8s.io/v1 -s templates/volumesnapshotclass.yaml |
  kubectl annotate --local -f - -o yaml meta.helm.sh/release-name="$2" meta.helm.sh/release-namespace="$3" |
  kubectl label --local -f - -o yaml app.kubernetes.io/managed-by=Helm |
  kubectl apply --server-side --force-conflicts --field-manager helm -f -`

// InstallSnapshotCRDs installs them and the chart's snapshot class, and leaves both in the cluster.
func (s *Scenario) InstallSnapshotCRDs() {
	s.T.Helper()
	installCRDs.Do(func() {
		s.Run(s.RepoPath("e2e/cluster/tools"), "snapshot-crds")
		crds := filepath.Join(os.Getenv("ANYNODE_CACHE"), "snapshot-crds") + "/"
		s.Run("kubectl", "apply", "--server-side", "-f", crds)
		s.Run("kubectl", "wait", "--for=condition=Established", "-f", crds)
		if out := s.Paste(applyChartClass, "", s.RepoPath(chart), Release, InstallNamespace); out.Status != 0 {
			s.T.Fatal(out.Stderr)
		}
	})
}

// RunSnapshotController runs the stock snapshot-controller on the host, until the test and its subtests have ended.
// Building it takes minutes.
func RunSnapshotController(t *testing.T) {
	t.Helper()
	if _, err := connect(); err != nil {
		t.Fatal(err)
	}
	// This only runs commands. A whole scenario would need a subtest to end in, which -run could leave out.
	s := &Scenario{T: t, Ctx: t.Context()}
	tools := exec.CommandContext(t.Context(), s.RepoPath("e2e/cluster/tools"), "snapshot-controller")
	if out, err := tools.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// It ends at once without the CRDs.
	s.InstallSnapshotCRDs()
	controller := exec.CommandContext(t.Context(), "snapshot-controller", "--kubeconfig", os.Getenv("KUBECONFIG"), "--kube-api-qps=100", "--kube-api-burst=200",
		// Otherwise it first waits 30 seconds for the CRDs of group snapshots.
		"--feature-gates=CSIVolumeGroupSnapshot=false")
	if err := controller.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = controller.Wait() }) // It has been killed.
}
