package explain

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

func TestSecondPodOfAClaimThatIsNotSharedIsNotToldToMoveIt(t *testing.T) {
	for mode, want := range map[v1.PersistentVolumeAccessMode]struct {
		cause Cause
		texts []string
	}{
		v1.ReadWriteMany: {NotShared, []string{`shared: "true"`, "Pod first uses it", "!anynode move"}},
		v1.ReadWriteOnce: {NoNodeFits, nil},
	} {
		s := newStage()
		s.node("a")
		s.node("b")
		s.bound("data", "a")
		s.Claims[0].Spec.AccessModes = []v1.PersistentVolumeAccessMode{mode}
		first := s.pod("first", "data")
		first.Spec.NodeName, first.Status.Phase = "a", v1.PodRunning
		s.pod("second", "data").Spec.NodeSelector = map[string]string{v1.LabelHostname: "b"}
		expect(t, All(s.View, kubectl.Flags{}), []Cause{want.cause}, want.texts...)
	}
}
