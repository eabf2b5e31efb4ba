package plugin_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin"
)

// largeCluster has 200 tainted nodes, and for each claim a pod that is stuck and an event.
// Half of the claims are bound.
func largeCluster(claims int) map[string]runtime.Object {
	nodes, volumes, pvcs, pods, events := &v1.NodeList{}, &v1.PersistentVolumeList{}, &v1.PersistentVolumeClaimList{}, &v1.PodList{}, &v1.EventList{}
	for i := range 200 {
		name := fmt.Sprint("node-", i)
		nodes.Items = append(nodes.Items, v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
			Spec:       v1.NodeSpec{Taints: []v1.Taint{{Key: "role", Value: "storage", Effect: v1.TaintEffectNoSchedule}}},
		})
	}
	for i := range claims {
		name := fmt.Sprint("db-", i)
		meta := metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i%100), Name: name, UID: types.UID(name)}
		claim := v1.PersistentVolumeClaim{ObjectMeta: meta, Spec: v1.PersistentVolumeClaimSpec{StorageClassName: new("local")}}
		if i%2 == 0 {
			claim.Spec.VolumeName, claim.Status.Phase = name, v1.ClaimBound
			affinity, _ := volume.Affinity(&nodes.Items[i/2%200], []string{v1.LabelHostname})
			pv := volume.New(volume.Volume{}, volume.Spec{Affinity: affinity})
			pv.Name = name
			volumes.Items = append(volumes.Items, *pv)
		}
		source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pvcs.Items = append(pvcs.Items, claim)
		pods.Items = append(pods.Items, v1.Pod{ObjectMeta: meta, Spec: v1.PodSpec{Volumes: []v1.Volume{{VolumeSource: source}}}, Status: v1.PodStatus{Phase: v1.PodPending}})
		events.Items = append(events.Items, v1.Event{InvolvedObject: v1.ObjectReference{UID: meta.UID}, Reason: "FailedScheduling"})
	}
	classes := &storagev1.StorageClassList{Items: []storagev1.StorageClass{{
		ObjectMeta: metav1.ObjectMeta{Name: "local"}, Provisioner: names.Provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}}}
	return map[string]runtime.Object{
		"nodes": nodes, "persistentvolumes": volumes, "persistentvolumeclaims": pvcs, "pods": pods, "events": events, "storageclasses": classes,
	}
}

// api serves lists, an empty one for any other resource, and refuses all but GET.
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
		if !known {
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			fmt.Fprint(w, "{}")
			return
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		encoder := scheme.Codecs.WithoutConversion().EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), nil)
		if err := encoder.Encode(list, w); err != nil {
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
		{"volumes -n empty -o json", 0, "[]"},
	} {
		status, printed := a.run(t, strings.Fields(c.args)...)
		if status != c.status || !strings.Contains(strings.ReplaceAll(printed, ":  ", ": "), c.text) || strings.Contains(printed, "\x1b") {
			t.Errorf("%s: want status %d, %q and no escape, got %d and %q", c.args, c.status, c.text, status, printed)
		}
	}
}

// BenchmarkExplainAll times the whole command, the server's encoding of its lists included.
func BenchmarkExplainAll(b *testing.B) {
	a := serve(b, largeCluster(10_000))
	for b.Loop() {
		if status, printed := a.run(b, "explain", "-A"); status != 1 {
			b.Fatal(printed)
		}
	}
}
