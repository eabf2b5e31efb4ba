package plugin

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

// recovery is a session in the namespace shop, whose every question is answered with no.
type recovery struct {
	*session
	api     *fake.Clientset
	command *cobra.Command
	printed *strings.Builder
}

func newRecovery(t *testing.T, objects ...runtime.Object) recovery {
	r := recovery{api: fake.NewClientset(objects...), command: &cobra.Command{}, printed: &strings.Builder{}}
	streams := genericiooptions.IOStreams{In: strings.NewReader(""), Out: r.printed, ErrOut: r.printed}
	r.session = &session{Console: console.Console{IOStreams: streams}, client: r.api, namespace: "shop"}
	r.command.SetContext(t.Context())
	return r
}

func boundClaim(name string) (*v1.PersistentVolumeClaim, *v1.PersistentVolume) {
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: "uid"}}
	pv := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-" + name, Annotations: map[string]string{}}}
	claim.Spec.VolumeName, claim.Status.Phase = pv.Name, v1.ClaimBound
	pv.Spec.ClaimRef, pv.Status.Phase = &v1.ObjectReference{Namespace: "shop", Name: name, UID: "uid"}, v1.VolumeBound
	pv.Spec.Local = &v1.LocalVolumeSource{Path: "/mnt/" + name}
	return claim, pv
}

// interrupted returns the PV of claim db, with the request of an earlier run of the command.
func interrupted(t *testing.T, command string, outcome *exchange.Outcome) *v1.PersistentVolume {
	_, pv := boundClaim("db")
	pair := exchange.Pair{Command: command, Claim: "db", Volume: pv.Name, Spare: "spare"}
	request, err := json.Marshal(exchange.Request{ID: "abcdefghij", Pairs: []exchange.Pair{pair}, Outcome: outcome})
	if err != nil {
		t.Fatal(err)
	}
	pv.Annotations[names.Exchange] = string(request)
	return pv
}

func TestDryRunAfterAnInterruptionAgreesWithTheRealRunAndOnlyReads(t *testing.T) {
	for command, run := range map[string]func(recovery) error{
		"undelete db -n shop":        func(r recovery) error { return r.undelete(r.command, []string{"db"}) },
		"rollback db --to s -n shop": func(r recovery) error { return r.rollback(r.command, "db", "s") },
	} {
		for _, outcome := range []*exchange.Outcome{nil, {At: time.Now()}} {
			r := newRecovery(t, interrupted(t, command, outcome))
			r.dryRun = true
			err := run(r)
			if outcome == nil && (err == nil || !strings.Contains(err.Error(), "has not ended")) ||
				outcome != nil && (err != nil || !strings.Contains(r.printed.String(), "carried out all the same")) {
				t.Errorf("%s, with outcome %v: got %v and %q", command, outcome, err, r.printed)
			}
			for _, action := range r.api.Actions() {
				if action.GetVerb() != "list" {
					t.Errorf("%s: got %v", command, action)
				}
			}
		}
	}
}

func TestRerunWaitsForAnEarlierRunWhosePVWasBeingReplaced(t *testing.T) {
	const command = "undelete db -n shop"
	claim, _ := boundClaim("db")
	r := newRecovery(t, claim, interrupted(t, command, nil))
	missing := 2 // One list is for Terminating claims, and the next for earlier runs.
	r.api.PrependReactor("list", "persistentvolumes", func(clienttesting.Action) (bool, runtime.Object, error) {
		missing--
		return missing >= 0, &v1.PersistentVolumeList{}, nil
	})
	r.api.PrependReactor("get", "persistentvolumes", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, interrupted(t, command, &exchange.Outcome{At: time.Now()}), nil
	})
	if err := r.undelete(r.command, []string{"db"}); err != nil || !strings.Contains(r.printed.String(), "Waiting for an earlier run") {
		t.Errorf("got %v and %q", err, r.printed)
	}
}

func TestDeclinedUndeleteDoesNotDenyThatItKeptThePV(t *testing.T) {
	claim, pv := boundClaim("db")
	claim.DeletionTimestamp = new(metav1.Now())
	pod := &v1.Pod{ObjectMeta: claim.ObjectMeta, Spec: v1.PodSpec{NodeName: "a", Volumes: []v1.Volume{{VolumeSource: v1.VolumeSource{
		PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "db"},
	}}}}}
	r := newRecovery(t, claim, pv, pod, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
	if err := r.undelete(r.command, []string{"db"}); err == nil || errors.Is(err, console.ErrNotConfirmed) || !strings.Contains(err.Error(), "stays kept") {
		t.Errorf("got %v and %q", err, r.printed)
	}
}

// podOnNodeB returns a pod with the claims data and wal, and for each entry a kept PV of that claim on that node.
func podOnNodeB(t *testing.T, keptOn map[string]string) (objects []runtime.Object) {
	nodes := map[string]*v1.Node{}
	for _, name := range []string{"a", "b"} {
		nodes[name] = &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}}}
		objects = append(objects, nodes[name])
	}
	tie := func(pv *v1.PersistentVolume, node string) *v1.PersistentVolume {
		var err error
		if pv.Spec.NodeAffinity, err = volume.Affinity(nodes[node], []string{v1.LabelHostname}); err != nil {
			t.Fatal(err)
		}
		return pv
	}
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: v1.PodSpec{NodeName: "b"}}
	for _, name := range []string{"data", "wal"} {
		claim, pv := boundClaim(name)
		objects = append(objects, claim, tie(pv, "b"))
		source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{VolumeSource: source})
	}
	for name, node := range keptOn {
		_, pv := boundClaim(name)
		pv.Name, pv.Spec.ClaimRef.UID, pv.Status.Phase = "old-"+name, "earlier", v1.VolumeReleased
		kept.KeepUntilPurged(pv)
		objects = append(objects, tie(pv, node))
	}
	return append(objects, pod)
}

func TestUndeleteStopsNoPodWhoseVolumesWouldEndOnTwoNodes(t *testing.T) {
	const asks = "not confirmed"
	for name, test := range map[string]struct {
		keptOn     map[string]string
		args, want string
	}{
		"one of two": {map[string]string{"data": "a", "wal": "a"}, "data",
			"claim data would be on node a, and wal elsewhere; to give them all their kept data, run: kubectl anynode undelete old-data old-wal -n shop"},
		"the advised command":    {map[string]string{"data": "a", "wal": "a"}, "old-data old-wal", asks},
		"the other is not kept":  {map[string]string{"data": "a"}, "data", "first run: kubectl anynode move wal --to a -n shop"},
		"it is kept elsewhere":   {map[string]string{"data": "a", "wal": "b"}, "data", "first run: kubectl anynode move wal --to a -n shop"},
		"both, from two nodes":   {map[string]string{"data": "a", "wal": "b"}, "data wal", "name kept volumes of one node"},
		"one, on the pod's node": {map[string]string{"data": "b", "wal": "b"}, "data", asks},
	} {
		r := newRecovery(t, podOnNodeB(t, test.keptOn)...)
		if err := r.undelete(r.command, strings.Fields(test.args)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestPurgeAnnouncesNothingIfOneClaimIsInUse(t *testing.T) {
	_, live := boundClaim("live")
	_, deleted := boundClaim("deleted")
	deleted.Status.Phase = v1.VolumeReleased
	kept.KeepUntilPurged(deleted)
	r := newRecovery(t, live, deleted)
	err := r.purge(r.command, []string{"deleted", "live"})
	if err == nil || !strings.Contains(err.Error(), "shop/live is in use") || !strings.Contains(err.Error(), "Nothing was removed") || r.printed.Len() > 0 {
		t.Errorf("got %v and %q", err, r.printed)
	}
}

func TestMovesShowsWholeTheNamesThatACommandNeeds(t *testing.T) {
	r := newRecovery(t)
	r.allNamespaces = true
	namespace, claim := strings.Repeat("n", 60), strings.Repeat("c", 60)
	err := r.showMoves([]moving.Row{{Namespace: namespace, Claims: []string{claim}}})
	if printed := r.printed.String(); err != nil || !strings.Contains(printed, namespace) || !strings.Contains(printed, claim) {
		t.Errorf("got %v and %q", err, printed)
	}
}
