package harness

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
)

// Volume is a bound claim, and where its data is.
type Volume struct {
	Claim string
	PV    *corev1.PersistentVolume
	Node  string
	// Path is the volume's directory on Node.
	Path string
}

// Provision creates a claim on a node, with no pod, and waits until it is bound.
func (s *Scenario) Provision(claim, class, node string, edits ...ClaimEdit) Volume {
	s.T.Helper()
	s.Claim(claim, class, append([]ClaimEdit{On(node)}, edits...)...)
	return s.AwaitBound(claim)
}

// AwaitBound waits until a claim is bound. Its PV's affinity must match exactly one node, unless it is shared.
func (s *Scenario) AwaitBound(name string) Volume {
	s.T.Helper()
	volume := Volume{Claim: name}
	s.Await("claim "+name+" to be bound", func() error {
		claim, err := s.Claims().Get(s.Ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("phase %s", claim.Status.Phase)
		}
		volume.PV, err = s.Client.CoreV1().PersistentVolumes().Get(s.Ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		return err
	})
	volume.Node, volume.Path = s.nodeOf(volume.PV), pathOf(volume.PV)
	return volume
}

// Delete deletes a volume's claim, which no pod may use, and waits until the volume is gone.
func (s *Scenario) Delete(volume Volume) {
	s.T.Helper()
	s.DeleteClaim(volume.Claim)
	s.AwaitDeleted(volume)
}

// AwaitDeleted waits until a volume's PV is gone. Its directory must be gone by then.
func (s *Scenario) AwaitDeleted(volume Volume) {
	s.T.Helper()
	s.Await("PV "+volume.PV.Name+" to be deleted", func() error {
		return Gone(s.Client.CoreV1().PersistentVolumes().Get(s.Ctx, volume.PV.Name, metav1.GetOptions{}))
	})
	if s.Exists(volume.Node, volume.Path) {
		s.T.Fatalf("PV %s is gone, and %s is still on %s", volume.PV.Name, volume.Path, volume.Node)
	}
}

// GetPV reads a PV.
func (s *Scenario) GetPV(name string) *corev1.PersistentVolume {
	s.T.Helper()
	pv, err := s.Client.CoreV1().PersistentVolumes().Get(s.Ctx, name, metav1.GetOptions{})
	s.Must(err)
	return pv
}

func (s *Scenario) nodeOf(pv *corev1.PersistentVolume) string {
	s.T.Helper()
	if pv.Annotations["anynode.io/shared"] != "" {
		return pv.Annotations["anynode.io/node"]
	}
	var matches []string
	for _, node := range s.Nodes() {
		if volumehelpers.CheckNodeAffinity(pv, node.Labels) == nil {
			matches = append(matches, node.Name)
		}
	}
	if len(matches) != 1 {
		s.T.Fatalf("the affinity of PV %s matches the nodes %v, want exactly one", pv.Name, matches)
	}
	return matches[0]
}

func pathOf(pv *corev1.PersistentVolume) string {
	if pv.Spec.HostPath != nil {
		return pv.Spec.HostPath.Path
	}
	return pv.Spec.Local.Path
}
