package survey

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"k8s.io/client-go/rest"

	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

func TestMissingCRDsAreAProblemOnlyWithSnapshotsOn(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	api := snapshot.Client{SnapshotV1Interface: snapshotclient.NewForConfigOrDie(&rest.Config{Host: server.URL})}

	if err := new(Survey).CheckSnapshots(t.Context(), api); err != nil {
		t.Errorf("with snapshots off: %v", err)
	}
	on := Survey{Install: install.Install{Snapshots: true}}
	if err := on.CheckSnapshots(t.Context(), api); err == nil || !strings.Contains(err.Error(), "lacks the VolumeSnapshot CRDs") {
		t.Errorf("with snapshots on: %v", err)
	}
}
