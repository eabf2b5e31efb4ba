package deploy_test

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// pods finds pod specs by their shape, so that a new kind of workload is found too.
func pods(t *testing.T, objects []object) map[string]corev1.PodSpec {
	t.Helper()
	found := map[string]corev1.PodSpec{}
	var walk func(name string, node any)
	walk = func(name string, node any) {
		fields, _ := node.(map[string]any)
		if fields["containers"] == nil {
			for _, child := range fields {
				walk(name, child)
			}
			return
		}
		text, err := yaml.Marshal(fields)
		if err != nil {
			t.Fatal(err)
		}
		found[name] = decode[corev1.PodSpec](t, string(text))
	}
	for _, o := range objects {
		walk(o.Kind+"/"+o.Name, decode[any](t, o.text))
	}
	if want := podsInTemplates(t); len(found) != want || want == 0 {
		t.Fatalf("the templates have %d pods, and %d were rendered; add the missing switch to everyFeature", want, len(found))
	}
	return found
}

func podsInTemplates(t *testing.T) (count int) {
	t.Helper()
	containers := regexp.MustCompile(`(?m)^\s*containers:`)
	err := filepath.WalkDir(chart+"/templates", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			count += len(containers.FindAllString(read(t, path), -1))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return count
}

func TestNoPodMissesAPlacementValue(t *testing.T) {
	const placement = `
tolerations: [{key: dedicated, operator: Equal, value: storage, effect: NoExecute, tolerationSeconds: 3000000}]
nodeSelector: {kubernetes.io/os: linux, pool: storage}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
priorityClassName: storage
imagePullSecrets: [{name: mirror}]
`
	const resources = `resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}`
	want := decode[corev1.PodSpec](t, placement)
	wantResources := decode[corev1.Container](t, resources).Resources

	for name, pod := range pods(t, render(t, everyFeature+placement+resources)) {
		got := corev1.PodSpec{
			Tolerations: pod.Tolerations, NodeSelector: pod.NodeSelector, Affinity: pod.Affinity,
			TopologySpreadConstraints: pod.TopologySpreadConstraints,
			PriorityClassName:         pod.PriorityClassName, ImagePullSecrets: pod.ImagePullSecrets,
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			if diff := cmp.Diff(wantResources, container.Resources); diff != "" {
				t.Errorf("%s, container %s (-want +got):\n%s", name, container.Name, diff)
			}
		}
	}
}

func TestAnAirGapNeedsNoSecondImage(t *testing.T) {
	const image = "mirror:5000/anynode:20260101"
	objects := render(t, everyFeature+`image: {repository: "mirror:5000/anynode", tag: 20260101}`)
	for name, pod := range pods(t, objects) {
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			if container.Image != image {
				t.Errorf("%s runs %s", name, container.Image)
			}
		}
	}
	if args := controller(t, objects).Containers[0].Args; !slices.Contains(args, "--helper-image="+image) {
		t.Errorf("helpers run another image: %q", args)
	}
}

func TestNoPodAsksForMoreThanRestrictedAllows(t *testing.T) {
	wantPod := decode[*corev1.PodSecurityContext](t,
		`{runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}`)
	wantContainer := decode[*corev1.SecurityContext](t,
		`{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}`)
	for name, pod := range pods(t, render(t, everyFeature)) {
		if diff := cmp.Diff(wantPod, pod.SecurityContext); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			if diff := cmp.Diff(wantContainer, container.SecurityContext); diff != "" {
				t.Errorf("%s, container %s (-want +got):\n%s", name, container.Name, diff)
			}
		}
	}
}

func TestUnquotedValuesDoNotBreakAPod(t *testing.T) {
	pod := controller(t, render(t, `{tolerations: [{key: test, value: true}], nodeSelector: {rack: 7}}`))
	if pod.Tolerations[0].Value != "true" || pod.NodeSelector["rack"] != "7" {
		t.Errorf("tolerations %v, node selector %v", pod.Tolerations, pod.NodeSelector)
	}
}
