package usage

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// rig fills the caches by hand. It has a ready node "up", and a class with the base path /base.
type rig struct {
	*testing.T
	*Monitor
	events *record.FakeRecorder
}

func inRig(t *testing.T, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		caches, err := cluster.New(fake.NewSimpleClientset())
		if err != nil {
			t.Fatal(err)
		}
		r := rig{T: t, events: record.NewFakeRecorder(10)}
		r.Monitor = New(cluster.Inventories{Cluster: caches, Classes: class.Native}, nil, r.events, Config{Interval: time.Minute, Takeover: "old"})
		r.add(caches.Classes.Informer(), &storagev1.StorageClass{Provisioner: names.Provisioner, Parameters: map[string]string{"paths": "/base"}})
		r.addNode("up", v1.ConditionTrue)
		test(r)
	})
}

func (r rig) add(informer cache.SharedIndexInformer, object metav1.Object) {
	if err := informer.GetIndexer().Add(object); err != nil {
		r.Fatal(err)
	}
}

func nodeNamed(name string) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}}}
}

func (r rig) addNode(name string, ready v1.ConditionStatus) {
	node := nodeNamed(name)
	node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: ready}}
	r.add(r.cluster.Nodes.Informer(), node)
}

func (r rig) addClaim(name, pv string) {
	r.add(r.cluster.Claims.Informer(), &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: v1.PersistentVolumeClaimSpec{VolumeName: pv},
	})
}

// addVolume adds a PV of 100 bytes and its claim. It is anynode's own unless a provisioner is named.
func (r rig) addVolume(name, node, provisioner string) *v1.PersistentVolume {
	affinity, err := volume.Affinity(nodeNamed(node), []string{v1.LabelHostname})
	if err != nil {
		r.Fatal(err)
	}
	location := task.Location{Volume: name, Base: "/base", Dir: name, Disk: task.Identity{ID: "id"}}
	pv := volume.New(volume.Volume{Location: location, Node: node}, volume.Spec{Affinity: affinity})
	pv.UID, pv.CreationTimestamp = types.UID(name), metav1.Now()
	pv.Spec.Capacity[v1.ResourceStorage], pv.Spec.ClaimRef = resource.MustParse("100"), &v1.ObjectReference{UID: types.UID(name)}
	if provisioner != "" {
		pv.Annotations = map[string]string{storagehelpers.AnnDynamicallyProvisioned: provisioner}
	}
	r.add(r.cluster.Volumes.Informer(), pv)
	r.addClaim(name, name)
	return pv
}

func TestVolumesAreOursAndThoseTakenOverWhereverTheirNodeIs(t *testing.T) {
	inRig(t, func(r rig) {
		r.addNode("down", v1.ConditionUnknown)
		r.addVolume("a", "up", "")
		r.addVolume("b", "down", "")
		r.addVolume("c", "gone", "")
		r.addVolume("d", "up", "old")
		r.addVolume("e", "up", "another")
		r.addVolume("f", "relabelled", "").Annotations[names.Node] = "up"
		r.addClaim("intruder", "a")
		var got []string
		for _, v := range r.Volumes() {
			got = append(got, fmt.Sprintf("%s %s:%s %t", v.Claim.Name, v.Node, v.Base, v.NodeReady))
		}
		slices.Sort(got)
		if want := []string{"a up:/base true", "b down:/base false", "c gone:/base false", "d up:/base true", "f up:/base true"}; !slices.Equal(got, want) {
			r.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAFigureAgesUntilItIsCountedAgain(t *testing.T) {
	inRig(t, func(r rig) {
		time.Sleep(time.Hour)
		pv := r.addVolume("a", "up", "")
		for i, step := range []struct {
			found          task.Usage
			bytes, minutes int
		}{
			{task.Usage{}, 0, 2},
			{task.Usage{Counted: true, Bytes: 7}, 7, 1},
			{task.Usage{}, 7, 3},
			{task.Usage{Fault: &task.Fault{}}, 0, 5},
			{task.Usage{}, 0, 7},
		} {
			time.Sleep(time.Minute)
			r.note(target{pv: pv}, step.found, task.Disk{})
			time.Sleep(time.Minute)
			v := r.Volumes()[0]
			if int(v.Usage.Bytes) != step.bytes || int(v.Age.Minutes()) != step.minutes || v.Usage.Fault != step.found.Fault {
				r.Errorf("step %d left %+v, %v old", i, v.Usage, v.Age)
			}
		}
	})
}

func TestAClaimHearsOfEachChangeAndAgainBeforeTheEventExpires(t *testing.T) {
	inRig(t, func(r rig) {
		pv := r.addVolume("a", "up", "")
		r.addClaim("intruder", "a")
		holds := func(bytes int64) task.Usage { return task.Usage{Counted: true, Bytes: bytes} }
		full, readOnly := &task.Fault{Cause: task.NoRoom}, &task.Fault{Cause: task.DiskError}
		for i, step := range []struct {
			after   time.Duration
			found   task.Usage
			disk    *task.Fault
			quota   bool
			reasons string
		}{
			{found: holds(100)},
			{found: holds(101), disk: full, reasons: "VolumeNotWritable VolumeOverSize"},
			{after: time.Minute, found: holds(102), disk: full},
			{after: 40 * time.Minute, found: holds(102), reasons: "VolumeRecovered VolumeOverSize"},
			{found: task.Usage{}},
			{found: task.Usage{Fault: &task.Fault{}}, reasons: "VolumeUnavailable"},
			{found: holds(50), disk: readOnly, reasons: "VolumeNotWritable VolumeWithinSize"},
			{found: holds(98), quota: true, reasons: "VolumeRecovered"},
			{after: time.Hour, found: holds(98), quota: true},
			{found: holds(99), quota: true, reasons: "VolumeNotWritable"},
			{found: task.Usage{Counted: true, Bytes: 99, Unlimited: "it has lost its quota"}, quota: true, reasons: "QuotaLost"},
		} {
			time.Sleep(step.after)
			r.note(target{pv: pv, Location: task.Location{Quota: step.quota}}, step.found, task.Disk{Fault: step.disk})
			var reasons []string
			for len(r.events.Events) > 0 {
				reasons = append(reasons, strings.Fields(<-r.events.Events)[1])
			}
			if got := strings.Join(reasons, " "); got != step.reasons {
				r.Fatalf("step %d gave the events %q, want %q", i, got, step.reasons)
			}
		}
	})
}

func TestADirectoryThatAMoveHasRenamedRaisesNoAlarm(t *testing.T) {
	inRig(t, func(r rig) {
		pv := r.addVolume("a", "up", "")
		pv.Annotations[names.Moving] = "job"
		r.note(target{pv: pv}, task.Usage{Fault: &task.Fault{}}, task.Disk{})
		if found := r.Volumes()[0].Usage; found != nil || len(r.events.Events) > 0 {
			r.Errorf("got %+v and %d events", found, len(r.events.Events))
		}
	})
}

func TestNoNumberOfVolumesOverflowsARequest(t *testing.T) {
	location := task.Location{
		Volume: "pvc-" + strings.Repeat("0", 36), Base: "/base", Dir: strings.Repeat("d", 80), Disk: task.Identity{ID: strings.Repeat("0", 32)}, Quota: true,
	}
	total := 0
	for _, batch := range inBatches(slices.Repeat([]target{{Location: location}}, 1000)) {
		total += len(batch)
		request := task.Request{Tasks: []task.Task{{Measure: &task.Measure{Volumes: slices.Repeat([]task.Location{location}, len(batch))}}}}
		if _, err := request.Encode(); err != nil {
			t.Error(err)
		}
	}
	if total != 1000 {
		t.Errorf("the batches hold %d volumes", total)
	}
}
