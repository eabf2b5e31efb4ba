package nodepick_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision/nodepick"
)

func nodes() []*v1.Node {
	tainted := func(key string, effect v1.TaintEffect) func(*v1.Node) {
		return func(node *v1.Node) { node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Effect: effect}) }
	}
	reserved, pressed := tainted("dedicated", v1.TaintEffectNoSchedule), tainted(v1.TaintNodeDiskPressure, v1.TaintEffectNoSchedule)
	var all []*v1.Node
	for name, edit := range map[string]func(*v1.Node){
		"plain":            func(*v1.Node) {},
		"full":             func(*v1.Node) {},
		"reluctant":        tainted("spot", v1.TaintEffectPreferNoSchedule),
		"reserved":         reserved,
		"evicting":         tainted("dedicated", v1.TaintEffectNoExecute),
		"pressed":          pressed,
		"reserved-pressed": func(node *v1.Node) { reserved(node); pressed(node) },
		"cordoned":         func(node *v1.Node) { node.Spec.Unschedulable = true },
		"unready":          func(node *v1.Node) { node.Status.Conditions[0].Status = v1.ConditionUnknown },
		"windows":          func(node *v1.Node) { node.Labels[v1.LabelOSStable] = "windows" },
	} {
		node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
		node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}
		edit(node)
		all = append(all, node)
	}
	return all
}

func only(names ...string) []v1.TopologySelectorTerm {
	return []v1.TopologySelectorTerm{{MatchLabelExpressions: []v1.TopologySelectorLabelRequirement{{Key: "name", Values: names}}}}
}

func refuseFull(node *v1.Node) error {
	if node.Name == "full" {
		return errors.New("no room")
	}
	return nil
}

func TestImmediateClaimsSpreadOverTheFitNodesAndNoOthers(t *testing.T) {
	for name, test := range map[string]struct {
		topologies []v1.TopologySelectorTerm
		want       []string
	}{
		"no topology":                 {nil, []string{"plain", "reluctant"}},
		"a topology with a plain one": {only("plain", "reserved"), []string{"plain"}},
		"only reserved nodes":         {only("reserved", "evicting", "reserved-pressed"), []string{"evicting", "reserved"}},
		"either of two terms":         {slices.Concat(only("plain"), only("reluctant")), []string{"plain", "reluctant"}},
	} {
		picked := sets.New[string]()
		for range 200 {
			node, err := nodepick.ForImmediate(nodes(), test.topologies, refuseFull)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			picked.Insert(node.Name)
		}
		if got := sets.List(picked); !slices.Equal(got, test.want) {
			t.Errorf("%s: picked %v, want %v", name, got, test.want)
		}
	}
}

func TestImmediateClaimWithNoNodeIsToldWhyInTheSameWordsEachTime(t *testing.T) {
	for want, topologies := range map[string][]v1.TopologySelectorTerm{
		"no node fits the class's allowedTopologies":                                   only("missing"),
		"label a node, or change the class":                                            {{}},
		"On node full: no room. On node reserved: the taint dedicated:NoSchedule keep": only("reserved", "full"),
		"On node pressed: the taint node.kubernetes.io/disk-pressure:NoSchedule keeps": only("reserved", "pressed"),
		"4 nodes can take the volume. On node cordoned: the node is cordoned or not ready. On node full: no room": only(
			"windows", "unready", "full", "cordoned"),
	} {
		for range 20 {
			if node, err := nodepick.ForImmediate(nodes(), topologies, refuseFull); err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %v and %v, want an error with %q", node, err, want)
			}
		}
	}
}
