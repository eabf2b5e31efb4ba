package plugin_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin"
)

// api serves lists, and an empty one for any other resource. It forbids a nil list, and all but GET.
type api struct {
	url   string
	calls atomic.Int32
}

func serve(t testing.TB, lists map[string]runtime.Object) *api {
	a := &api{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.calls.Add(1)
		if r.Method != http.MethodGet {
			t.Errorf("got %s %s", r.Method, r.URL)
		}
		list, known := lists[path.Base(r.URL.Path)]
		if known && list == nil {
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		}
		if !known {
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			fmt.Fprint(w, "{}")
			return
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		encoder := scheme.Codecs.WithoutConversion().EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), nil)
		// Encoding sets the kind of its object, and two requests may ask for one list.
		if err := encoder.Encode(list.DeepCopyObject(), w); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	a.url = server.URL
	return a
}

func (a *api) run(t testing.TB, args ...string) (status int, printed string) {
	var out bytes.Buffer
	args = append(args, "--kubeconfig", os.DevNull, "--server", a.url)
	status = plugin.Run(t.Context(), "test", args, genericiooptions.IOStreams{In: &bytes.Buffer{}, Out: &out, ErrOut: &out})
	return status, out.String()
}

func TestExplainOnlyReadsAndTakesThirteenCallsAtAnySize(t *testing.T) {
	for _, claims := range []int{2, 400} {
		a := serve(t, largeCluster(claims))
		status, printed := a.run(t, "explain", "-A")
		if status != 1 || a.calls.Load() != 13 || strings.Count(printed, "PROBLEM") != 2 {
			t.Errorf("%d claims: status %d after %d calls:\n%s", claims, status, a.calls.Load(), printed)
		}
	}
}

func TestStatusAndOutput(t *testing.T) {
	lists := largeCluster(1)
	lists["nodes"].(*v1.NodeList).Items[0].Spec.Taints = nil
	lists["events"].(*v1.EventList).Items[0].Message = "\x1b[2Jwiped"
	a := serve(t, lists)
	for _, c := range []struct {
		args   string
		status int
		text   string
	}{
		{"explain -A", 1, "FailedScheduling: [2Jwiped"},
		{"explain Pod db-0 -n team-0 -o YAML", 1, "cause: Unknown"},
		{"explain pods/db-0 -n team-0 -o json", 1, `"cause": "Unknown"`},
		{"explain pod/db-9 -n team-0", 2, "did you mean pod/db-0?"},
		{"explain db-0", 2, "must be pod/NAME"},
		{"explain pod/db-0 -A", 2, "give its namespace with -n"},
		{"explain -o table", 2, "must be json, yaml or wide"},
		{"explian", 2, "Did you mean this?"},
		{"disks nod-1", 2, `there is no node "nod-1"`},
		{"orphans --paths /etc", 2, "system path"},
		{"orphans", 2, "not installed"},
		{"orphans --install-namespace=strage", 2, "not installed in namespace strage; correct --install-namespace"},
		{"volumes -n empty -o json", 0, "[]"},
	} {
		status, printed := a.run(t, strings.Fields(c.args)...)
		if status != c.status || !strings.Contains(strings.ReplaceAll(printed, ":  ", ": "), c.text) || strings.Contains(printed, "\x1b") {
			t.Errorf("%s: want status %d, %q and no escape, got %d and %q", c.args, c.status, c.text, status, printed)
		}
	}
}

func TestCompletion(t *testing.T) {
	lists := largeCluster(1)
	lists["namespaces"] = &v1.NamespaceList{Items: []v1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "team-0"}}}}
	a, kubeconfig := serve(t, lists), filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte("contexts: [{name: staging}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	for typed, want := range map[string]string{
		"explain pvc/d":               "pvc/db-0\n:4",
		"explain pod d":               "db-0\n:4",
		"disks --install-namespace t": "team-0\n:4",
		"disks --context s":           "staging\n:4",
		"adopt --class l":             "local\n:4",
		"volumes x":                   ":4",
	} {
		var out bytes.Buffer
		args := append([]string{"__complete", "--kubeconfig", kubeconfig, "--server", a.url}, strings.Fields(typed)...)
		plugin.Run(t.Context(), "test", args, genericiooptions.IOStreams{Out: &out, ErrOut: io.Discard})
		if got := strings.TrimSpace(out.String()); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}

func TestInstallNamespaceGoesToThePluginsCommandsAlone(t *testing.T) {
	lists := largeCluster(4)
	lists["nodes"].(*v1.NodeList).Items[0].Labels = nil
	_, printed := serve(t, lists).run(t, "explain", "-A", "--install-namespace=storage")
	if !strings.Contains(printed, "kubectl anynode release") {
		t.Fatalf("no release in:\n%s", printed)
	}
	for line := range strings.Lines(printed) {
		if strings.Contains(line, "kubectl anynode") != strings.Contains(line, "--install-namespace=storage") {
			t.Errorf("got %s", line)
		}
	}
}

func TestWhatMayNotBeListedIsNotCalledFine(t *testing.T) {
	a := serve(t, map[string]runtime.Object{"pods": nil, "deployments": nil})
	if _, printed := a.run(t, "explain"); !strings.Contains(printed, "Nothing that you may see is stuck") {
		t.Errorf("explain printed %q", printed)
	}
	if status, printed := a.run(t, "volumes"); status != 2 || !strings.Contains(printed, "--install-namespace") {
		t.Errorf("volumes printed %q, with status %d", printed, status)
	}
}

func TestOrphansAreNotRuledOutBehindAnInvalidClass(t *testing.T) {
	controller := appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "storage"}}
	controller.Spec.Template.Spec.Containers = []v1.Container{{Name: "provisioner", Args: []string{"--helper-image=anynode"}}}
	invalid := storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Provisioner: names.Provisioner, Parameters: map[string]string{"pths": "/mnt"}}
	status, printed := serve(t, map[string]runtime.Object{
		"deployments":    &appsv1.DeploymentList{Items: []appsv1.Deployment{controller}},
		"storageclasses": &storagev1.StorageClassList{Items: []storagev1.StorageClass{invalid}},
	}).run(t, "orphans")
	if status != 1 || !strings.Contains(printed, "pths") {
		t.Errorf("status %d:\n%s", status, printed)
	}
}

func TestReleaseShowsAllThatGoesWithAPodAndADryRunOnlyReads(t *testing.T) {
	lists := largeCluster(1)
	claim, pv := &lists["persistentvolumeclaims"].(*v1.PersistentVolumeClaimList).Items[0], &lists["persistentvolumes"].(*v1.PersistentVolumeList).Items[0]
	claim.Spec.VolumeName, lists["db-0"], lists["stranded"], lists["nodes"] = "stranded", claim, pv, &v1.NodeList{}
	pod := &lists["pods"].(*v1.PodList).Items[0]
	pod.Spec.NodeName = "node-0"
	pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "scratch", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}})
	status, printed := serve(t, lists).run(t, "release", "db-0", "-n", "team-0", "--dry-run", "--yes")
	if status != 0 || !strings.Contains(printed, "nothing makes it again") || !strings.Contains(printed, "claim db-0-scratch") {
		t.Errorf("status %d:\n%s", status, printed)
	}
}

func TestImportRefusesASizeAboveTheLimitBeforeItAsksTheCluster(t *testing.T) {
	a := serve(t, nil)
	status, printed := a.run(t, "import", "worker:/srv/legacy", "data", "--size", "9Ei")
	if status == 0 || !strings.Contains(printed, "--size 9Ei is above the limit of 1Pi") || a.calls.Load() > 0 {
		t.Errorf("got status %d after %d calls, and: %s", status, a.calls.Load(), printed)
	}
}

func TestPurgeOfAClaimWhoseVolumeIsRetainedNamesTheRemedy(t *testing.T) {
	lists := largeCluster(1)
	pv := &lists["persistentvolumes"].(*v1.PersistentVolumeList).Items[0]
	pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: "team-0", Name: "gone", UID: "uid"}
	pv.Spec.Local = &v1.LocalVolumeSource{Path: "/mnt/gone"}
	pv.Status.Phase, pv.Spec.PersistentVolumeReclaimPolicy = v1.VolumeReleased, v1.PersistentVolumeReclaimRetain
	if status, printed := serve(t, lists).run(t, "purge", "gone", "-n", "team-0", "--yes"); status != 2 || !strings.Contains(printed, "kubectl patch pv "+pv.Name) {
		t.Errorf("status %d:\n%s", status, printed)
	}
}
