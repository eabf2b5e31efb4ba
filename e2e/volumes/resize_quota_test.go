//go:build e2e

package volumes_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestResourceQuotaCountsAResizeWhoseRequestIsLoweredAgain(t *testing.T) {
	s, node := harness.Alone(t), harness.NoExecute
	server, err := s.Client.Discovery().ServerVersion()
	s.Must(err)
	if version.MustParseGeneric(server.GitVersion).LessThan(version.MajorMinor(1, 32)) {
		t.Skip("a request cannot be lowered before Kubernetes 1.32")
	}
	quotas := s.Client.CoreV1().ResourceQuotas(s.Namespace)
	_, err = quotas.Create(s.Ctx, &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "storage"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceRequestsStorage: resource.MustParse("10Gi")}},
	}, metav1.CreateOptions{})
	s.Must(err)
	awaitCounted := func(size string) {
		s.Await("the quota to count "+size, func() error {
			quota, err := quotas.Get(s.Ctx, "storage", metav1.GetOptions{})
			if err != nil {
				return err
			}
			if used, known := quota.Status.Used[corev1.ResourceRequestsStorage]; !known || used.String() != size {
				return fmt.Errorf("it counts %s", &used)
			}
			return nil
		})
	}
	awaitCounted("0")
	s.Provision("data", s.Class(), node)

	release := s.HoldLock(node, s.Base)
	requestSize(s.Scenario, "data", "9Gi")
	s.AwaitRunningHelper("create")
	requestSize(s.Scenario, "data", "3Gi")
	release()
	awaitSize(s.Scenario, "data", "9Gi")
	// Kubernetes counts afresh when a claim goes.
	other := s.Provision("other", s.Class(), node, harness.Size("1Gi"))
	awaitCounted("10Gi")
	s.Delete(other)
	awaitCounted("9Gi")
}
