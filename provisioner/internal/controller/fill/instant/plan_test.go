package instant

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func writer(name string) v1.Pod {
	source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
	running := v1.ContainerStatus{Started: new(true), State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}}
	return v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PodSpec{
			Volumes:    []v1.Volume{{Name: "volume", VolumeSource: source}},
			Containers: []v1.Container{{VolumeMounts: []v1.VolumeMount{{Name: "volume"}}}},
		},
		Status: v1.PodStatus{Phase: v1.PodRunning, ContainerStatuses: []v1.ContainerStatus{running}},
	}
}

func TestOnlyRunningPodsThatCanWriteArePaused(t *testing.T) {
	for name, test := range map[string]struct {
		edit   func(*v1.Pod)
		paused int
		note   string
	}{
		"a second writer":   {func(*v1.Pod) {}, 2, ""},
		"a read-only mount": {func(p *v1.Pod) { p.Spec.Containers[0].VolumeMounts[0].ReadOnly = true }, 1, ""},
		"a read-only claim": {func(p *v1.Pod) { p.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true }, 1, ""},
		"another claim":     {func(p *v1.Pod) { p.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = "other" }, 1, ""},
		"no container yet":  {func(p *v1.Pod) { p.Status = v1.PodStatus{Phase: v1.PodPending} }, 1, ""},
		"an init container": {func(p *v1.Pod) { p.Status.Phase = v1.PodPending }, 0, "is starting"},
		"a startup probe":   {func(p *v1.Pod) { p.Status.ContainerStatuses[0].Started = new(false) }, 0, "is starting"},
		"deleted":           {func(p *v1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }, 0, "is ending"},
		"Kata":              {func(p *v1.Pod) { p.Spec.RuntimeClassName = new("kata-qemu") }, 0, "virtual machine"},
	} {
		pods := []v1.Pod{writer("db"), writer("second")}
		test.edit(&pods[1])
		if got := planPause(pods, "data", time.Second); len(got.pods) != test.paused || !strings.Contains(got.note, test.note) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestPauseIsNoLongerThanALivenessProbeBears(t *testing.T) {
	for _, test := range []struct {
		probe       v1.Probe
		limit, rest time.Duration
	}{
		{v1.Probe{}, 5 * time.Second, 11 * time.Second},
		{v1.Probe{PeriodSeconds: 2, FailureThreshold: 2}, 2500 * time.Millisecond, 3 * time.Second},
		{v1.Probe{PeriodSeconds: 60, FailureThreshold: 1}, 500 * time.Millisecond, leastRest},
		{v1.Probe{PeriodSeconds: 60, TimeoutSeconds: 30}, 5 * time.Second, leastRest},
	} {
		pod := writer("db")
		pod.Spec.InitContainers = []v1.Container{{Name: "sidecar", LivenessProbe: &test.probe}}
		if got := planPause([]v1.Pod{pod}, "data", 5*time.Second); got.limit != test.limit || got.rest != test.rest {
			t.Errorf("%+v: got %+v, want a limit of %s and a rest of %s", test.probe, got, test.limit, test.rest)
		}
	}
}
