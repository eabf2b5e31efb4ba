package move_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// cluster starts with the nodes a, b and c, and on a the pod db with the claim data.
type cluster struct {
	claims  []*v1.PersistentVolumeClaim
	volumes []*v1.PersistentVolume
	classes []storagev1.StorageClass
	// expected has the claims that other moves are taking to a node.
	expected map[string]string
	nodes    map[string]*v1.Node
	db       *v1.Pod
	objects  []runtime.Object
	// asked is the claim that is to move.
	asked string
	to    string
}

func newCluster() *cluster {
	c := &cluster{nodes: map[string]*v1.Node{}, asked: "data", to: names.AnyNode}
	c.classes = []storagev1.StorageClass{{
		ObjectMeta: metav1.ObjectMeta{Name: "local"}, Provisioner: names.Provisioner, Parameters: map[string]string{"paths": "/d1,/d2"},
	}}
	for _, name := range []string{"a", "b", "c"} {
		c.nodes[name] = &v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
			Status: v1.NodeStatus{
				Conditions:  []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
				Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("10"), v1.ResourceMemory: resource.MustParse("4Gi")},
			},
		}
	}
	c.claim("data", "a")
	c.db = c.pod("db", "a", "data")
	return c
}

func (c *cluster) claim(name, node string) (*v1.PersistentVolumeClaim, *v1.PersistentVolume) {
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)}}
	claim.Spec.VolumeName = "pv-" + name
	claim.Spec.Resources.Requests = v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}
	affinity, _ := volume.Affinity(c.nodes[node], []string{v1.LabelHostname})
	location := task.Location{Volume: claim.Spec.VolumeName, Base: "/d1", Dir: name, Disk: task.Identity{ID: node}}
	pv := volume.New(volume.Volume{Location: location}, volume.Spec{Claim: claim.Spec, Affinity: affinity})
	pv.Spec.StorageClassName, pv.Spec.ClaimRef = "local", &v1.ObjectReference{Namespace: "shop", Name: name, UID: claim.UID}
	c.claims, c.volumes = append(c.claims, claim), append(c.volumes, pv)
	return claim, pv
}

func (c *cluster) pod(name, node string, claims ...string) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{"app": "db"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", UID: "db", Controller: new(true)}},
		},
		Spec: v1.PodSpec{NodeName: node, Containers: make([]v1.Container, 1)},
	}
	for _, claim := range claims {
		source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{VolumeSource: source})
	}
	c.objects = append(c.objects, pod)
	return pod
}

func needMemory(pod *v1.Pod) {
	pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceMemory: resource.MustParse("3Gi")}
}

var ofDB = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}

func keepApart(pod *v1.Pod) {
	pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{TopologyKey: v1.LabelHostname, LabelSelector: ofDB}},
	}}
}

func (c *cluster) world() *move.World {
	lists := state.Lists{Classes: c.classes}
	for _, node := range c.nodes {
		lists.Nodes = append(lists.Nodes, *node)
	}
	for i := range c.claims {
		lists.Claims, lists.Volumes = append(lists.Claims, *c.claims[i]), append(lists.Volumes, *c.volumes[i])
	}
	client := fake.NewSimpleClientset(c.objects...)
	world := &move.World{View: lists.View(), Client: client, Resolve: class.Native}
	for claim, node := range c.expected {
		world.Expect(node, "shop", claim)
	}
	return world
}

// plan returns the claims and their node, with the pods that would not come back, or the refusal.
func (c *cluster) plan(t *testing.T) string {
	t.Helper()
	world := c.world()
	group, err := world.Group(t.Context(), cache.NewObjectName("shop", c.asked), c.to)
	if err != nil {
		return "refused: " + err.Error()
	}
	to, err := world.Choose(t.Context(), group, move.Choice{To: c.to})
	if err != nil {
		return "refused: " + err.Error()
	}
	losses := "."
	for _, pod := range group.Running() {
		if loss := group.LossOf(pod); loss.Until != "" {
			losses = ", until " + loss.Until + ": " + loss.Why
		}
	}
	var claims []string
	for _, m := range group.Members {
		claims = append(claims, m.Claim.Name)
	}
	return fmt.Sprint(claims, " to ", to.Name, losses)
}

type planCase struct {
	stage func(*cluster)
	want  string
}

func expectPlans(t *testing.T, cases map[string]planCase) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			c := newCluster()
			test.stage(c)
			if got := c.plan(t); !strings.Contains(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestANodeIsPassedOver(t *testing.T) {
	taint := []v1.Taint{{Key: "gpu", Effect: v1.TaintEffectNoSchedule}}
	const toB, toC = "[data] to b", "[data] to c"
	expectPlans(t, map[string]planCase{
		"not without a reason": {func(*cluster) {}, toB},
		"for its taint":        {func(c *cluster) { c.nodes["b"].Spec.Taints = taint }, toC},
		"not for a tolerated taint": {func(c *cluster) {
			c.nodes["b"].Spec.Taints, c.db.Spec.Tolerations = taint, []v1.Toleration{{Key: "gpu", Operator: v1.TolerationOpExists}}
		}, toB},
		"for a taint, if there is no pod to ask": {func(c *cluster) { c.nodes["b"].Spec.Taints, c.db.Status.Phase = taint, v1.PodSucceeded }, toC},
		"if it is being evacuated, whatever the pod tolerates": {func(c *cluster) {
			c.nodes["b"].Spec.Taints, c.db.Spec.Tolerations = []v1.Taint{move.EvacuateTaint()}, []v1.Toleration{{Operator: v1.TolerationOpExists}}
		}, toC},
		"if it is cordoned": {func(c *cluster) { c.nodes["b"].Spec.Unschedulable = true }, toC},
		"if it is down":     {func(c *cluster) { c.nodes["b"].Status.Conditions[0].Status = v1.ConditionUnknown }, toC},
		"by the pod's selector": {func(c *cluster) {
			c.nodes["c"].Labels["ssd"], c.db.Spec.NodeSelector = "yes", map[string]string{"ssd": "yes"}
		}, toC},
		"by the pod's anti-affinity":     {func(c *cluster) { keepApart(c.db); c.pod("db2", "b") }, toC},
		"by another pod's anti-affinity": {func(c *cluster) { keepApart(c.pod("db2", "b")) }, toC},
		"for lack of memory":             {func(c *cluster) { needMemory(c.db); needMemory(c.pod("other", "b")) }, toC},
		"for a pod that another move is bringing": {func(c *cluster) {
			c.claim("data2", "a")
			keepApart(c.pod("db2", "a", "data2"))
			c.expected = map[string]string{"data2": "b"}
			c.to = "b"
		}, "anti-affinity of pod db2"},
		"for a host port": {func(c *cluster) {
			ports := []v1.ContainerPort{{HostPort: 80}}
			c.db.Spec.Containers[0].Ports, c.pod("other", "b").Spec.Containers[0].Ports = ports, ports
		}, toC},
		"for holding more": {func(c *cluster) { c.claim("other", "b") }, toC},
		"for holding a sibling": {func(c *cluster) {
			sibling, _ := c.claim("sibling", "b")
			c.claims[0].Labels, sibling.Labels = ofDB.MatchLabels, ofDB.MatchLabels
			c.claim("one", "c")
			c.claim("two", "c")
		}, toC},
		"for holding another replica of the same operator": {func(c *cluster) {
			replica, _ := c.claim("replica", "b")
			c.claims[0].OwnerReferences, c.claims[0].Labels = ofOperator, map[string]string{"instance": "1"}
			replica.OwnerReferences, replica.Labels = ofOperator, map[string]string{"instance": "2"}
			c.claim("one", "c")
			c.claim("two", "c")
		}, toC},
		"by the class's topologies": {func(c *cluster) {
			c.classes[0].AllowedTopologies = []v1.TopologySelectorTerm{{
				MatchLabelExpressions: []v1.TopologySelectorLabelRequirement{{Key: v1.LabelHostname, Values: []string{"a", "c"}}},
			}}
		}, toC},
	})
}

func TestWhatMovesTogether(t *testing.T) {
	share := func(c *cluster) {
		c.claim("wal", "a")
		c.claim("spool", "a")
		c.claim("unrelated", "a")
		c.pod("archiver", "a", "data", "wal")
		c.pod("shipper", "a", "wal", "spool")
	}
	expectPlans(t, map[string]planCase{
		"the claims of pods that share one": {share, "[data wal spool] to b"},
		"to another drive, the claim alone": {func(c *cluster) { share(c); c.to = "a" }, "[data] to a"},
		"not a PV that a claim merely names": {func(c *cluster) {
			_, pv := c.claim("stolen", "a")
			pv.Spec.ClaimRef.UID = "another"
			c.pod("thief", "a", "data", "stolen")
		}, "[data] to b"},
	})
}

func TestAMoveIsRefused(t *testing.T) {
	expectPlans(t, map[string]planCase{
		"for a pod that nothing brings back": {func(c *cluster) { c.db.OwnerReferences = nil }, "pod db would not come back"},
		"not if that is allowed": {func(c *cluster) {
			c.db.OwnerReferences, c.volumes[0].Annotations[names.MoveUnmanaged] = nil, "true"
		}, "[data] to b"},
		"then only onto a node whose taints that pod does not tolerate": {func(c *cluster) {
			c.db.OwnerReferences, c.volumes[0].Annotations[names.MoveUnmanaged] = nil, "true"
			c.nodes["b"].Spec.Taints = []v1.Taint{{Key: "other", Effect: v1.TaintEffectNoSchedule}}
			c.nodes["c"].Spec.Taints = []v1.Taint{{Key: "db", Effect: v1.TaintEffectNoSchedule}}
			c.db.Spec.Tolerations = []v1.Toleration{{Key: "db", Operator: v1.TolerationOpExists}}
		}, "[data] to c"},
		"for a pod that skips the scheduler": {func(c *cluster) {
			c.db.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:nodeName":{}}}`)}}
		}, "sets spec.nodeName"},
		"for a volume that must stay behind": {func(c *cluster) {
			_, static := c.claim("static", "a")
			static.Annotations = nil
			c.pod("reader", "a", "data", "static")
		}, "also uses claim static"},
		"for pods that may not stop together": {func(c *cluster) {
			c.pod("db2", "a", "data")
			c.objects = append(c.objects, &policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "one"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: ofDB},
				Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1},
			})
		}, "budget one allows 1"},
		"for an ephemeral claim": {func(c *cluster) {
			c.claims[0].OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "db", Controller: new(true)}}
			c.claims[0].Name, c.volumes[0].Spec.ClaimRef.Name, c.asked = "db-scratch", "db-scratch", "db-scratch"
		}, "is ephemeral"},
		"if its class has become shared": {func(c *cluster) {
			c.classes[0].Parameters = map[string]string{"paths": "/share", "shared": "true"}
		}, "has since become shared"},
		"while it is being cloned":     {func(c *cluster) { c.claims[0].Finalizers = []string{names.CloneSourceFinalizer} }, "being cloned"},
		"without its class":            {func(c *cluster) { c.classes = nil }, "create the class again"},
		"for another provisioner's PV": {func(c *cluster) { c.volumes[0].Annotations = nil }, "kubectl anynode import"},
		"to a node that is not there":  {func(c *cluster) { c.to = "d" }, `no node "d"`},
		"to a path outside the class":  {func(c *cluster) { move.NewRequest("b", "/d1/../etc").Ask(c.volumes[0]) }, "/etc is not among"},
		"to where it is":               {func(c *cluster) { c.to = "a"; move.NewRequest("a", "/d1/").Ask(c.volumes[0]) }, "in /d1 there already"},
	})
}
