package rescue

import (
	"context"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

func node(name string, ready v1.ConditionStatus, taints ...v1.Taint) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
		Spec:       v1.NodeSpec{Taints: taints},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: ready}}},
	}
}

// directory was made on node a for the claim with UID 1.
func directory() Directory {
	location := task.Location{Volume: "pvc-1", Base: "/mnt", Dir: "data", Disk: task.Identity{ID: "disk"}}
	found := []task.Volume{{Location: location, Bytes: 1 << 20, State: task.Filled}}
	return Directories([]survey.Scan{{Node: node("a", v1.ConditionTrue), Outcome: dispatch.Outcome{Result: task.Result{Volumes: found}}}})[0]
}

func pv(name, nodeName, disk, dir string) *v1.PersistentVolume {
	affinity, _ := volume.Affinity(node(nodeName, ""), []string{v1.LabelHostname})
	location := task.Location{Volume: name, Base: "/mnt", Dir: dir, Disk: task.Identity{ID: disk}}
	return volume.New(volume.Volume{Location: location, Node: nodeName}, volume.Spec{Affinity: affinity})
}

func claim(volumeName string, edits ...func(*v1.PersistentVolumeClaim)) *v1.PersistentVolumeClaim {
	c := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: "2"}}
	if c.Spec.VolumeName = volumeName; volumeName != "" {
		c.Status.Phase = v1.ClaimBound
	}
	for _, edit := range edits {
		edit(c)
	}
	return c
}

func pod(nodeName string, source v1.VolumeSource) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       v1.PodSpec{NodeName: nodeName, Volumes: []v1.Volume{{VolumeSource: source}}},
	}
}

// verdict is a cluster, and a text of the refusal that is expected there, or "" for none.
type verdict struct {
	refusal string
	objects []runtime.Object
}

func given(refusal string, objects ...runtime.Object) verdict { return verdict{refusal, objects} }

func (v verdict) check(t *testing.T, err error) {
	t.Helper()
	if (err == nil) != (v.refusal == "") || err != nil && !strings.Contains(err.Error(), v.refusal) {
		t.Fatalf("got %v, want the refusal %q", err, v.refusal)
	}
}

// checkOnly stands in for the dispatcher up to the point at which it would start a helper.
type checkOnly struct{}

func (checkOnly) Wait(ctx context.Context, job dispatch.Job) (dispatch.Outcome, error) {
	if job.Check == nil {
		return dispatch.Outcome{}, nil
	}
	return dispatch.Outcome{}, job.Check(ctx)
}

func TestPurgeRefusesADirectoryInUse(t *testing.T) {
	retained := pv("pvc-1", "a", "disk", "data")
	retained.Status.Phase, retained.Spec.PersistentVolumeReclaimPolicy = v1.VolumeReleased, v1.PersistentVolumeReclaimRetain
	for name, v := range map[string]verdict{
		"its retained PV":                 given("kubectl patch pv pvc-1", retained),
		"nobody":                          given(""),
		"its own PV":                      given("directory of PV pvc-1", pv("pvc-1", "a", "disk", "data")),
		"a claim that awaits its PV":      given("being made for claim", claim("", func(c *v1.PersistentVolumeClaim) { c.UID = "1" })),
		"a claim that lost its PV":        given("names it", claim("pvc-1")),
		"another PV inside it":            given("PV other points into it", pv("other", "a", "disk", "data/sub")),
		"a pod's hostPath":                given("mounts it", pod("a", v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/mnt/data/"}})),
		"a claim that was bound far away": given("", claim("pvc-1"), pv("pvc-1", "b", "other-disk", "data")),
	} {
		t.Run(name, func(t *testing.T) {
			v.check(t, Purge(t.Context(), fake.NewClientset(v.objects...), checkOnly{}, directory()))
		})
	}
}

func TestNewDirectoryOfAPendingClaimIsNoOrphan(t *testing.T) {
	client := fake.NewClientset(claim("", func(c *v1.PersistentVolumeClaim) { c.UID = "1" }))
	if orphans, err := Orphans(t.Context(), client, []Directory{directory()}); err != nil || len(orphans) > 0 {
		t.Errorf("got %v, %v", orphans, err)
	}
}

func adopt(t *testing.T, objects ...runtime.Object) (*v1.PersistentVolume, error) {
	d := directory()
	return Adoption{Directory: d, Namespace: "shop", Claim: "data"}.
		Plan(t.Context(), fake.NewClientset(objects...), survey.New(install.Install{}, state.Lists{Nodes: []v1.Node{*d.node}}.View()))
}

func TestAdoptRefusesWhatCouldNotBind(t *testing.T) {
	for name, v := range map[string]verdict{
		"the name is taken":         given("cannot change its name", pv("pvc-1", "b", "other-disk", "data")),
		"the claim has a volume":    given("already has PV other", claim("other")),
		"another claim is waiting":  given("adopt it for that claim", claim("pvc-1", func(c *v1.PersistentVolumeClaim) { c.Name = "other" })),
		"the claim is being erased": given("being deleted", claim("pvc-1", func(c *v1.PersistentVolumeClaim) { c.DeletionTimestamp = new(metav1.Now()) })),
		"the claim is larger": given("asks for 1Gi", claim("", func(c *v1.PersistentVolumeClaim) {
			c.Spec.Resources.Requests = v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}
		})),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := adopt(t, v.objects...)
			v.check(t, err)
		})
	}
}

func TestAdoptedPVCannotBeReleasedByAClaimThatBindsElsewhere(t *testing.T) {
	adopted, err := adopt(t, claim(""))
	if err != nil {
		t.Fatal(err)
	}
	adopted.CreationTimestamp = metav1.Now()
	if adopted.Spec.ClaimRef.UID != "" || volume.AwaitsClaim(adopted) {
		t.Errorf("the PV has the claim's UID, or counts as restored: %v", adopted)
	}
}

// marking answers each look for a mark with the fault, if there is one, and notes the steps.
type marking struct {
	checkOnly
	fault task.Cause
	steps *[]string
}

func (m marking) Wait(ctx context.Context, job dispatch.Job) (dispatch.Outcome, error) {
	step := string(job.Task.Kind())
	if job.Task.Mark != nil {
		step = string(job.Task.Mark.Step)
	}
	*m.steps = append(*m.steps, step+" on "+job.Node)
	if step == string(task.MissMark) && m.fault != "" {
		return dispatch.Outcome{}, &dispatch.FaultError{Faults: []task.Fault{{Cause: m.fault}}}
	}
	return m.checkOnly.Wait(ctx, job)
}

func TestTwinIsPurgedOnlyOnceItIsProvenACopy(t *testing.T) {
	objects := []runtime.Object{node("a", v1.ConditionTrue), node("b", v1.ConditionTrue), pv("pvc-1", "b", "disk", "data"), claim("pvc-1")}
	const proof = "set on a, miss on b, clear on a"
	for fault, want := range map[task.Cause]struct{ refusal, steps string }{
		"":            {"", proof + ", delete on a"},
		task.Occupied: {"through a shared filesystem", proof},
		task.NoRecord: {"may be the only copy", proof},
	} {
		var steps []string
		given(want.refusal).check(t, Purge(t.Context(), fake.NewClientset(objects...), marking{fault: fault, steps: &steps}, directory()))
		if got := strings.Join(steps, ", "); got != want.steps {
			t.Errorf("with the fault %q, the steps were: %s", fault, got)
		}
	}

	if orphans, err := Orphans(t.Context(), fake.NewClientset(objects...), []Directory{directory()}); len(orphans) != 1 || orphans[0].TwinOf != "pvc-1" {
		t.Errorf("the orphans are %v (%v)", orphans, err)
	}
	_, err := adopt(t, objects...)
	given("a volume has one PV").check(t, err)
}

func TestAdoptionForAnotherClaimSaysWhomTheRecordNames(t *testing.T) {
	d := directory()
	d.Namespace, d.Claim = "shop", "second-owner"
	adopted, err := Adoption{Directory: d, Namespace: "shop", Claim: "data"}.
		Plan(t.Context(), fake.NewClientset(), survey.New(install.Install{}, state.Lists{Nodes: []v1.Node{*d.node}}.View()))
	if err != nil {
		t.Fatal(err)
	}
	if got := adopted.Annotations[names.RecordedClaim]; got != "shop/second-owner" {
		t.Errorf("the PV says that its record names %q", got)
	}
}

// traded finds the disk of /mnt at /other, and another in its place.
type traded struct{}

func (traded) Wait(context.Context, dispatch.Job) (dispatch.Outcome, error) {
	found := directory().location
	found.Base = "/other"
	return dispatch.Outcome{
		Result: task.Result{Volumes: []task.Volume{{Location: found, State: task.Filled}}},
		Disks: map[string]task.Disk{
			"/mnt":   {Identity: task.Identity{ID: "second"}, Device: "8:0", Size: 100, Free: 50},
			"/other": {Identity: found.Disk, Device: "8:16", Size: 100, Free: 50},
		},
	}, nil
}

func TestVolumeOnADriveThatTradedMountPointsIsNoOrphan(t *testing.T) {
	const whereItIs = "belongs at /mnt is now at /other"
	home, live := node("a", v1.ConditionTrue), pv("pvc-1", "a", "disk", "data")
	s := survey.New(install.Install{}, state.Lists{Nodes: []v1.Node{*home}, Volumes: []v1.PersistentVolume{*live}}.View())
	scans, client := s.Scan(t.Context(), traded{}, s.Nodes, task.Scan{Volumes: true}, func(survey.Scan) {}), fake.NewClientset(home, live)
	if orphans, err := Orphans(t.Context(), client, Directories(scans)); err != nil || len(orphans) > 0 {
		t.Errorf("got %v, %v", orphans, err)
	}
	if told := survey.Unread(scans); len(told) != 1 || !strings.Contains(told[0].State, whereItIs) {
		t.Errorf("orphans would tell of %+v", told)
	}
	given(whereItIs).check(t, Purge(t.Context(), client, checkOnly{}, Directories(scans)[0]))
}
