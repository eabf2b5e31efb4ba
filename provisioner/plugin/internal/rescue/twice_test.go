package rescue_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/rescue"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

func TestVolumeThatGoesWhileTheNodesAreScannedIsNoOrphan(t *testing.T) {
	scanWith := func(node string, volumes ...string) survey.Scan {
		scan := survey.Scan{Node: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}}
		for _, name := range volumes {
			scan.Volumes = append(scan.Volumes, task.Volume{Location: task.Location{Volume: name}})
		}
		return scan
	}
	scans := []survey.Scan{scanWith("n1"), scanWith("n2", "deleted", "orphan")}
	orphans, err := rescue.LookTwice(scans, func(nodes []string) ([]survey.Scan, error) {
		if !slices.Equal(nodes, []string{"n2"}) {
			t.Errorf("%v are scanned again", nodes)
		}
		return []survey.Scan{scanWith("n2", "orphan", "deleted-later")}, nil
	}, func() ([]rescue.Directory, error) { return rescue.Directories(scans), nil })
	if err != nil || len(orphans) != 1 || orphans[0].Volume != "orphan" {
		t.Errorf("got %+v and %v", orphans, err)
	}
}
