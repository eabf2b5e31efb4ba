package conformance_test

import (
	"context"
	"strings"

	"github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/test/e2e/framework"
	e2evolume "k8s.io/kubernetes/test/e2e/framework/volume"
	storageframework "k8s.io/kubernetes/test/e2e/storage/framework"
	storageutils "k8s.io/kubernetes/test/e2e/storage/utils"
	"k8s.io/utils/ptr"
)

const provisioner = "local.anynode.io"

// driver describes anynode to one suite.
type driver struct {
	info storageframework.DriverInfo
}

// The suites skip their specs, without an error, for a driver that lacks one of these.
var (
	_ storageframework.DynamicPVTestDriver     = (*driver)(nil)
	_ storageframework.SnapshottableTestDriver = (*driver)(nil)
)

func newDriver(suite string) *driver {
	info := storageframework.DriverInfo{
		Name:               "anynode",
		MaxFileSize:        storageframework.FileSizeMedium,
		SupportedSizeRange: e2evolume.SizeRange{Min: "1Mi"},
		// A directory has no type of its own. Some specs come only with a named one, and it changes nothing in the class.
		SupportedFsType:                 sets.NewString("", "ext4"),
		SupportedMountOption:            sets.NewString("noatime"),
		TopologyKeys:                    []string{corev1.LabelHostname},
		StressTestOptions:               &storageframework.StressTestOptions{NumPods: 4, NumRestarts: 2},
		VolumeSnapshotStressTestOptions: &storageframework.VolumeSnapshotStressTestOptions{NumPods: 3, NumSnapshots: 3},
		Capabilities: map[storageframework.Capability]bool{
			storageframework.CapCapacity:                       true,
			storageframework.CapControllerExpansion:            true,
			storageframework.CapExec:                           true,
			storageframework.CapFSResizeFromSourceNotSupported: true,
			storageframework.CapFsGroup:                        true,
			storageframework.CapMultiPODs:                      true,
			storageframework.CapOfflineExpansion:               true,
			storageframework.CapOnlineExpansion:                true,
			storageframework.CapPVCDataSource:                  true,
			storageframework.CapPersistence:                    true,
			storageframework.CapReadOnlyMany:                   true,
			storageframework.CapReadWriteOncePod:               true,
			storageframework.CapSingleNodeVolume:               true,
			storageframework.CapSnapshotDataSource:             true,
			storageframework.CapTopology:                       true,
		},
	}
	switch suite {
	case "volumeMode":
		// It looks for mounts by the kubelet's name for the plugin. With that name, another suite would skip the populator.
		info.InTreePluginName = "kubernetes.io/local-volume"
	case "ephemeral":
		// With a topology it would skip Immediate binding, for fear that the pod cannot follow its volume.
		info.TopologyKeys = nil
	}
	return &driver{info}
}

func (d *driver) GetDriverInfo() *storageframework.DriverInfo { return &d.info }

func (d *driver) SkipUnsupportedTest(storageframework.TestPattern) {
	if strings.Contains(ginkgo.CurrentSpecReport().LeafNodeText, "different SELinux context") {
		ginkgo.Skip("without SELinux, this would only repeat another spec")
	}
}

func (d *driver) PrepareTest(_ context.Context, f *framework.Framework) *storageframework.PerTestConfig {
	return &storageframework.PerTestConfig{Driver: d, Prefix: "anynode", Framework: f}
}

// GetDynamicProvisionStorageClass admits only the tainted nodes, which draws the pods there too.
func (d *driver) GetDynamicProvisionStorageClass(_ context.Context, config *storageframework.PerTestConfig, _ string) *storagev1.StorageClass {
	class := storageframework.GetStorageClass(provisioner, map[string]string{"paths": basePath},
		ptr.To(storagev1.VolumeBindingWaitForFirstConsumer), config.Framework.Namespace.Name)
	class.AllowedTopologies = []corev1.TopologySelectorTerm{{
		MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelHostname, Values: taintedNodes}},
	}}
	return class
}

func (d *driver) GetSnapshotClass(_ context.Context, config *storageframework.PerTestConfig, parameters map[string]string) *unstructured.Unstructured {
	return storageutils.GenerateSnapshotClassSpec(provisioner, parameters, config.Framework.Namespace.Name)
}
