//go:build e2e

package faults_test

import (
	"fmt"
	"path"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// swapForLinks turns directories into links to the witness and back, for ever. The
// links lead there from where a helper sees them: in the volume, and in the trash.
const swapForLinks = `
cd /data
for d in $(seq 20); do mkdir $d; (cd $d; touch $(seq 300)); ln -s /base/0/%[1]s link-$d; done
ln -s ../%[1]s beside; ln -s ../../../%[1]s from-trash; ln -s /base/0/%[1]s absolute
touch ready
set +e
while true; do
  for d in $(seq 20); do mv -T $d away-$d && mv -T link-$d $d; done
  for d in $(seq 20); do mv -T $d link-$d && mv -T away-$d $d; done
done 2>/dev/null`

func TestPodSwappingDirectoriesForSymlinksCannotSteerACloneOrADelete(t *testing.T) {
	s := harness.Shared(t)
	st := newStage(s, harness.Untainted, s.Base)
	// The last pass copies thousands of renamed files. On a busy machine that overruns the default pause, and the next try waits a minute.
	source := st.filled("source", s.Class(harness.Parameter("maxPause", "30s"), onNodes(st.node)))
	s.Pod("swapper", fmt.Sprintf(swapForLinks, path.Base(st.witness.Path)), harness.Mount(source.Claim, "/data"))
	s.AwaitPod("swapper", corev1.PodRunning)
	s.Await("the swapping to start", func() error {
		_, err := s.TrySh(st.node, `test -e "$1/ready"`, source.Path)
		return err
	})

	s.Claim("copy", st.class, cloneOf(source.Claim))
	copied := s.AwaitBound("copy")
	if stolen := s.Sh(st.node, `find "$1" -name precious`, copied.Path); stolen != "" {
		t.Errorf("the clone has files of another volume: %s", stolen)
	}
	s.Sh(st.node, `test -L "$1/beside" -a -L "$1/absolute"`, copied.Path)

	// Whoever may edit the claim can have it deleted under the running pod.
	s.DeleteClaim(source.Claim)
	_, err := s.Claims().Patch(s.Ctx, source.Claim, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	s.Must(err)
	s.AwaitDeleted(source)
	s.AwaitPod("swapper", corev1.PodRunning)
	s.DeletePod("swapper")
	st.audit()
}
