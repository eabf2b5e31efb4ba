package deploy_test

import (
	"encoding/json"
	"os/exec"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// custom is an object of the Prometheus operator.
type custom[Spec any] struct {
	metav1.PartialObjectMetadata
	Spec Spec `json:"spec"`
}

func TestAlertsFireWhenTheyShouldAndOnlyThen(t *testing.T) {
	rule := find[custom[json.RawMessage]](t, render(t, everyFeature), "PrometheusRule", "anynode")
	directory := t.TempDir()
	write(t, directory+"/rules.json", string(rule.Spec))
	write(t, directory+"/cases.yaml", read(t, "testdata/alerts.yaml"))
	run(t, exec.Command("promtool", "check", "rules", directory+"/rules.json"))
	run(t, exec.Command("promtool", "test", "rules", directory+"/cases.yaml"))
}

func TestTheServiceMonitorDoesNotMissTheController(t *testing.T) {
	objects := render(t, `metrics: {serviceMonitor: {enabled: true}}`)
	monitor := find[custom[struct {
		Selector  metav1.LabelSelector `json:"selector"`
		Endpoints []struct {
			Port        string `json:"port"`
			Interval    string `json:"interval"`
			HonorLabels bool   `json:"honorLabels"`
		} `json:"endpoints"`
	}]](t, objects, "ServiceMonitor", "anynode").Spec
	service := find[corev1.Service](t, objects, "Service", "anynode-metrics")
	pod := find[appsv1.Deployment](t, objects, "Deployment", "anynode").Spec.Template

	if !labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels)) ||
		monitor.Endpoints[0].Port != service.Spec.Ports[0].Name {
		t.Errorf("monitor %+v misses the service %v", monitor, &service)
	}
	if !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) ||
		service.Spec.Ports[0].TargetPort.StrVal != pod.Spec.Containers[0].Ports[0].Name {
		t.Errorf("service %v misses the pod %v", &service.Spec, &pod)
	}
}
