package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Metrics are a scrape's values by series, written as Prometheus does: name{a="x",b="y"}.
type Metrics map[string]float64

// Leader waits until a ready controller holds the Lease, and returns its pod.
func (s *Scenario) Leader() *corev1.Pod {
	s.T.Helper()
	var leader *corev1.Pod
	s.Await("a leader", func() error {
		lease, err := s.Client.CoordinationV1().Leases(InstallNamespace).Get(s.Ctx, Provisioner, metav1.GetOptions{})
		if err != nil {
			return err
		}
		name, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
		if leader, err = s.Client.CoreV1().Pods(InstallNamespace).Get(s.Ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if !slices.ContainsFunc(leader.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Ready }) {
			return fmt.Errorf("pod %s is not ready", name)
		}
		return nil
	})
	return leader
}

// Scrape reads the leader's metrics.
func (s *Scenario) Scrape() Metrics {
	s.T.Helper()
	body, err := s.Client.CoreV1().Pods(InstallNamespace).ProxyGet("http", s.Leader().Name, "8080", "/metrics", nil).DoRaw(s.Ctx)
	s.Must(err)
	metrics := Metrics{}
	for _, line := range lines(string(body)) {
		if gap := strings.LastIndexByte(line, ' '); line[0] != '#' {
			metrics[line[:gap]], err = strconv.ParseFloat(line[gap+1:], 64)
			s.Must(err)
		}
	}
	return metrics
}

// AwaitMetric waits until a series exists and has the value.
func (s *Scenario) AwaitMetric(series string, want float64) {
	s.T.Helper()
	s.Await(fmt.Sprint(series, " to be ", want), func() error {
		if got, exists := s.Scrape()[series]; !exists || got != want {
			return fmt.Errorf("%v (exists: %t)", got, exists)
		}
		return nil
	})
}
