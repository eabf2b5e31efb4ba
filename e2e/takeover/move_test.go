//go:build e2e

package takeover_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestMovedVolumeOfAReplacedProvisionerIsAnynodes(t *testing.T) {
	harness.Slow(t)
	o, from, to := newOldInstall(t, "microk8s.io/hostpath"), harness.NoSchedule, harness.NoExecute
	o.deploy("hostpath-provisioner", 0, corev1.EnvVar{Name: "PV_DIR", Value: o.Base})
	class := o.class(nil, nil)
	identity := map[string]string{"hostPathProvisionerIdentity": from}
	old := []harness.Volume{
		o.volume("current", class, from, oldShape{path: o.Base + "/ns-current-PV", term: onHostname(from), annotations: identity}),
		o.volume("early", class, from, oldShape{path: o.Base + "/ns-early-PV", annotations: identity}),
	}
	uncertain := o.volume("uncertain", class, from, oldShape{path: o.Base + "/ns-uncertain-PV"})
	o.takeOver()
	o.AwaitSeenBound(append(old, uncertain)...)
	o.LeavesData()

	o.ExpectPlugin(2, []string{"move", uncertain.Claim, "--to", to, "--yes"}, "cannot tell where the data")
	o.ExpectPlugin(0, []string{"move", "current", "early", "--to", to, "--yes"})
	for _, before := range old {
		moved := o.AwaitBound(before.Claim)
		if by := moved.PV.Annotations["pv.kubernetes.io/provisioned-by"]; moved.Node != to || by != harness.Provisioner {
			t.Errorf("claim %s is on %s, and provisioned by %s", moved.Claim, moved.Node, by)
		}
		if data := o.ReadFile(to, moved.Path+"/file"); data != before.Claim || o.Exists(from, before.Path) {
			t.Errorf("the copy holds %q, or the original can still be mounted", data)
		}
		o.Delete(moved)
	}
	o.AwaitTree(to, o.Base, nil)
}
