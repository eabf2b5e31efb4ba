package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const chart = "deploy/helm/anynode"

// Reconfigure upgrades the install with Helm arguments, such as "--set",
// "replicaCount=2", on top of its present values, and waits for the new controller.
func (s Exclusive) Reconfigure(args ...string) (restore func()) {
	s.T.Helper()
	var release struct{ Revision int }
	s.Must(json.Unmarshal([]byte(s.Helm("get", "metadata", Release, "--output=json")), &release))
	restore = s.Defer(func() {
		s.Helm("rollback", Release, strconv.Itoa(release.Revision), "--force-conflicts")
		s.AwaitController()
	})
	upgrade := []string{"upgrade", Release, s.RepoPath(chart), "--reuse-values", "--force-conflicts"}
	s.Helm(slices.Concat(upgrade, args)...)
	s.AwaitController()
	return restore
}

// Uninstall removes the install, so that the scenario can make its own. Remove
// that one with Defer: the first then comes back, with the values that it had.
func (s Exclusive) Uninstall() (restore func()) {
	s.T.Helper()
	values := filepath.Join(s.T.TempDir(), "values.json")
	s.Must(os.WriteFile(values, []byte(s.Helm("get", "values", Release, "--output=json")), 0o600))
	restore = s.Defer(func() {
		s.Helm("upgrade", "--install", Release, s.RepoPath(chart), "--values", values, "--create-namespace", "--force-conflicts")
		s.AwaitController()
	})
	// Helm's default wait takes an object that it has not seen yet for deleted, so it returns early or fails. Polling does neither.
	s.Helm("uninstall", Release, "--wait=legacy", "--cascade=foreground")
	return restore
}

// Helm runs helm in the install's namespace.
func (s Exclusive) Helm(args ...string) string {
	s.T.Helper()
	return s.Run("helm", slices.Concat([]string{"--namespace", InstallNamespace}, args)...)
}

// StopController scales the controller to nothing, and waits until its pods are gone.
func (s Exclusive) StopController() (restart func()) {
	s.T.Helper()
	replicas := *s.Deployment().Spec.Replicas
	restart = s.Defer(func() { s.scale(replicas) })
	s.scale(0)
	return restart
}

func (s Exclusive) scale(replicas int32) {
	s.T.Helper()
	s.Run("kubectl", "--namespace", InstallNamespace, "scale", "deployment", Release, fmt.Sprint("--replicas=", replicas))
	s.AwaitController()
}

// Deployment reads the controller's Deployment.
func (s *Scenario) Deployment() *appsv1.Deployment {
	s.T.Helper()
	deployment, err := s.Client.AppsV1().Deployments(InstallNamespace).Get(s.Ctx, Release, metav1.GetOptions{})
	s.Must(err)
	return deployment
}

// Image is the image under test, which every node has.
func (s *Scenario) Image() string {
	s.T.Helper()
	return s.Deployment().Spec.Template.Spec.Containers[0].Image
}

// AwaitController waits until the controller's pods are all current and ready,
// and the earlier ones gone. It returns them.
func (s *Scenario) AwaitController() []corev1.Pod {
	s.T.Helper()
	var controllers []corev1.Pod
	s.Await("the controller to be rolled out", func() error {
		deployment, err := s.Client.AppsV1().Deployments(InstallNamespace).Get(s.Ctx, Release, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pods, err := s.Client.CoreV1().Pods(InstallNamespace).List(s.Ctx,
			metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)})
		if err != nil {
			return err
		}
		controllers = pods.Items
		want, status := *deployment.Spec.Replicas, deployment.Status
		if status.ObservedGeneration < deployment.Generation ||
			status.UpdatedReplicas != want || status.ReadyReplicas != want || len(controllers) != int(want) {
			return fmt.Errorf("%d pods, %d current and %d ready, want %d",
				len(controllers), status.UpdatedReplicas, status.ReadyReplicas, want)
		}
		return nil
	})
	return controllers
}
