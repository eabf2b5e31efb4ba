package deploy_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

const snapCommon = "/var/snap/microk8s/common"

// A snap runs the real hooks and the real Helm, with files in place of a cluster.
type snap struct {
	t   *testing.T
	dir string
}

func newSnap(t *testing.T) snap {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/snap")); err != nil {
		t.Fatal(err)
	}
	return snap{t, dir}
}

func (s snap) hook(name string, args ...string) *exec.Cmd {
	hook := exec.Command("microk8s/"+name, args...)
	hook.Env = append(os.Environ(), "SNAP="+s.dir, "SNAP_COMMON="+snapCommon)
	return hook
}

func (s snap) enable(args ...string) (corev1.PodSpec, storagev1.StorageClass) {
	s.t.Helper()
	run(s.t, s.hook("enable", args...))
	objects := split(s.t, s.manifest())
	return controller(s.t, objects), find[storagev1.StorageClass](s.t, objects, "StorageClass", "anynode")
}

func (s snap) disable() {
	s.t.Helper()
	run(s.t, s.hook("disable"))
}

func (s snap) manifest() string {
	s.t.Helper()
	return read(s.t, s.dir, "release/manifest")
}

func (s snap) file(content string) string {
	s.t.Helper()
	path := s.t.TempDir() + "/my values,v2.yaml"
	write(s.t, path, content)
	return path
}

func TestEnableMakesADefaultClassThatDeletesLikeTheStockAddons(t *testing.T) {
	_, class := newSnap(t).enable()
	if class.Annotations["storageclass.kubernetes.io/is-default-class"] != "true" || *class.ReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		t.Errorf("class: %v", &class)
	}
}

func TestVolumesStayOutOfWhatSnapRemoveDeletesUnlessTheSnapIsConfined(t *testing.T) {
	for confinement, want := range map[string]string{"classic": "/var/lib/anynode", "strict": snapCommon + "/anynode"} {
		s := newSnap(t)
		write(t, s.dir+"/meta/snap.yaml", "name: microk8s\nconfinement: "+confinement+"\n")
		out := run(t, s.hook("enable"))
		class := find[storagev1.StorageClass](t, split(t, s.manifest()), "StorageClass", "anynode")
		if class.Parameters["paths"] != want || strings.Contains(out, "Removing the microk8s snap") != (confinement == "strict") {
			t.Errorf("%s: want %s, got %v and:\n%s", confinement, want, class.Parameters, out)
		}
	}
}

func TestEnableTakesAnyValueOfTheChart(t *testing.T) {
	s := newSnap(t)
	pod, class := s.enable("--base-path", "/mnt/a", "--set", "snapshots.enabled=true,logLevel=3", "--set-string", "image.tag=1.10",
		"--values", s.file("logLevel: 1\nmonitoring: {interval: 7m}\nclasses: [{parameters: {keepDeleted: 7d}}]"))

	if !strings.Contains(s.manifest(), "volumesnapshotcontents") {
		t.Error("snapshots are off")
	}
	container := pod.Containers[0]
	if !slices.Contains(container.Args, "--v=3") || !strings.Contains(strings.Join(container.Args, " "), "=7m") || !strings.HasSuffix(container.Image, ":1.10") {
		t.Errorf("image %s, arguments %q", container.Image, container.Args)
	}
	if diff := cmp.Diff(map[string]string{"paths": "/mnt/a", "keepDeleted": "7d"}, class.Parameters); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSettingsOutliveADisableUntilTheyAreReset(t *testing.T) {
	s := newSnap(t)
	s.enable()
	defaults := s.manifest()
	s.enable("-r", "Retain", "-d", "false", "--base-path", oddPath, "--image", "registry.example/anynode:1.10", "--toleration", "a=b:NoExecute",
		"--set", "classes[1].name=second,snapshots.enabled=true", "-f", s.file("monitoring: {interval: 7m}"))
	want := s.manifest()

	// Neither a repeated disable nor an enable that fails may lose them.
	s.disable()
	s.disable()
	if out, err := s.hook("enable", "--set", "snapshots.enbled=true").CombinedOutput(); err == nil || !strings.Contains(string(out), "enbled") {
		t.Errorf("a misspelt value: %v: %s", err, out)
	}
	for _, when := range []string{"after a disable", "over a release"} {
		s.enable()
		if diff := cmp.Diff(want, s.manifest()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", when, diff)
		}
	}

	s.disable()
	s.enable("--reset-values")
	if diff := cmp.Diff(defaults, s.manifest()); diff != "" {
		t.Errorf("after a reset (-want +got):\n%s", diff)
	}
}

func TestAFlagReplacesItsOwnSettingWholeAndNoOther(t *testing.T) {
	s := newSnap(t)
	s.enable("-r", "Retain", "--toleration", "a", "--toleration", "b", "--takeover-provisioner", "microk8s.io/hostpath",
		"-f", s.file("classes: [{parameters: {keepDeleted: 7d}, annotations: {parameters.anynode.io/paths: /mnt/old}}]"))
	s.disable()
	pod, class := s.enable("--base-path", "/mnt/new", "--toleration", "c", "--takeover-provisioner", "")

	if len(pod.Tolerations) != 1 || pod.Tolerations[0].Key != "c" || strings.Contains(s.manifest(), "microk8s.io/hostpath") {
		t.Errorf("tolerations %v, arguments %q", pod.Tolerations, pod.Containers[0].Args)
	}
	if len(class.Annotations) != 0 || class.Parameters["paths"] != "/mnt/new" || class.Parameters["keepDeleted"] != "7d" ||
		*class.ReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("class: %v", &class)
	}
}

func TestAClassGetsItsOverridesBackButForOneThatHidesAFlag(t *testing.T) {
	const (
		keepDeleted = `anynode metadata: {annotations: {parameters.anynode.io/keepDeleted: "7d"}}` + "\n"
		paths       = `anynode metadata: {annotations: {parameters.anynode.io/paths: "/mnt/a\n/mnt/b c"}}` + "\n"
	)
	for args, want := range map[string]string{"": keepDeleted + paths, "--base-path /mnt/new": keepDeleted} {
		s := newSnap(t)
		s.enable()
		write(t, s.dir+"/release/overrides", `anynode parameters.anynode.io/keepDeleted "7d"
anynode parameters.anynode.io/paths "/mnt/a\n/mnt/b c"
removed parameters.anynode.io/keepDeleted "1d"
`)
		s.disable()
		s.enable(strings.Fields(args)...)
		if diff := cmp.Diff(want, read(t, s.dir, "release/patches")); diff != "" {
			t.Errorf("with %q (-want +got):\n%s", args, diff)
		}
	}
}

const oddPath = `/mnt/it's "b" \ {c} $(exit 1),replicaCount=0`

func TestNoFlagOfEnableIsLostOrRunAsCode(t *testing.T) {
	pod, class := newSnap(t).enable("-r", "retain", "--default-class=False", "--base-path", "/mnt/a", "--base-path", oddPath,
		"--image", "localhost:32000/anynode:1.10", "--takeover-provisioner", "microk8s.io/hostpath",
		"--toleration", "test=true:NoExecute", "--toleration=example.com/gpu", "--toleration", "bare=:NoSchedule")

	if len(class.Annotations) != 0 || *class.ReclaimPolicy != corev1.PersistentVolumeReclaimRetain ||
		class.Parameters["paths"] != "/mnt/a,"+oddPath {
		t.Errorf("class: %v", &class)
	}
	container := pod.Containers[0]
	if container.Image != "localhost:32000/anynode:1.10" || !slices.Contains(container.Args, "--takeover-provisioner=microk8s.io/hostpath") {
		t.Errorf("image %s, arguments %q", container.Image, container.Args)
	}
	want := []corev1.Toleration{
		{Key: "test", Operator: "Equal", Value: "true", Effect: "NoExecute"},
		{Key: "example.com/gpu", Operator: "Exists"},
		{Key: "bare", Operator: "Exists", Effect: "NoSchedule"},
	}
	if diff := cmp.Diff(want, pod.Tolerations); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestARegistrysPortIsNotTakenForATag(t *testing.T) {
	pod, _ := newSnap(t).enable("--image", "localhost:32000/anynode")
	if image := pod.Containers[0].Image; !strings.HasPrefix(image, "localhost:32000/anynode:") {
		t.Errorf("image %s", image)
	}
}

func TestEnableSaysWhichNodesCouldLoseTheImage(t *testing.T) {
	for image, want := range map[string]string{
		"localhost/anynode:imported": "now pinned on this node. On every other node, and on each that joins later",
		"localhost/anynode:missing":  "NOT be pinned on this node",
		"localhost:32000/anynode:1":  "",
	} {
		out := run(t, newSnap(t).hook("enable", "--image", image))
		if !strings.Contains(out, want) || strings.Contains(out, "microk8s ctr images label "+image) != (want != "") {
			t.Errorf("%s: want %q, got: %s", image, want, out)
		}
	}
}

func TestABadFlagOfEnableInstallsNothing(t *testing.T) {
	for args, want := range map[string]string{
		"--reclaim-policy Recycle":       `"Recycle" is neither`,
		"--values missing.yaml":          `"missing.yaml" cannot be read`,
		"--set replicaCount=many":        "replicaCount",
		"-d yes":                         `"yes" is neither`,
		"--base-path data":               `"data" is not an absolute path`,
		"--image anynode:":               `"anynode:" is not`,
		"--toleration a=b:NoScheduled":   `"a=b:NoScheduled" is not`,
		"--toleration=a=b NoExecute":     `Unexpected argument "NoExecute"`,
		"--tolerations a=b:NoSchedule":   "--tolerations",
		"--takeover-provisioner":         "requires an argument",
		"--default-class true --verbose": "--verbose",
	} {
		s := newSnap(t)
		out, err := s.hook("enable", strings.Fields(args)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: want a refusal with %q, got %v: %s", args, want, err, out)
		}
		if _, err := os.Stat(s.dir + "/release"); err == nil {
			t.Errorf("%s: a release was made", args)
		}
	}
}
