package move

import (
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// checkSpread tests the strict topology spread constraints of the pods that arrive. The others are of their namespace.
func (w *World) checkSpread(ctx context.Context, arrivals, others []*Pod, node *v1.Node) error {
	for _, pod := range arrivals {
		for _, constraint := range strictSpreadsOf(pod) {
			key := constraint.TopologyKey
			domain, isLabelled := node.Labels[key]
			if !isLabelled {
				return fmt.Errorf("it lacks the label %s, over which %s is spread", key, pod)
			}
			counts := spreadSelector(constraint, pod)
			perDomain := w.countPerDomain(ctx, pod, constraint, filter(others, counts))
			least := 0
			if len(perDomain) >= int(ptr.Deref(constraint.MinDomains, 1)) {
				least = slices.Min(slices.Collect(maps.Values(perDomain)))
			}
			if there := perDomain[domain] + len(filter(arrivals, counts)); there-least > int(constraint.MaxSkew) {
				return fmt.Errorf("the topology spread of %s rules it out: %s=%s would have %d such pods, where another has %d and maxSkew is %d",
					pod, key, domain, there, least, constraint.MaxSkew)
			}
		}
	}
	return nil
}

func strictSpreadsOf(pod *Pod) []v1.TopologySpreadConstraint {
	return filter(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == v1.DoNotSchedule })
}

// spreadSelector returns a test for the pods that a constraint of the owner counts.
func spreadSelector(constraint v1.TopologySpreadConstraint, owner *Pod) func(*Pod) bool {
	byLabels, err := metav1.LabelSelectorAsSelector(constraint.LabelSelector)
	return func(pod *Pod) bool {
		if err != nil || pod.DeletionTimestamp != nil {
			return false
		}
		differs := func(key string) bool {
			value, has := owner.Labels[key]
			return has && pod.Labels[key] != value
		}
		return byLabels.Matches(labels.Set(pod.Labels)) && !slices.ContainsFunc(constraint.MatchLabelKeys, differs)
	}
}

// countPerDomain has an entry for each domain that the scheduler weighs. By default that includes the node which is being left.
func (w *World) countPerDomain(ctx context.Context, owner *Pod, constraint v1.TopologySpreadConstraint, counted []*Pod) map[string]int {
	perNode := map[string]int{}
	for _, pod := range counted {
		perNode[w.hostOf(pod)]++
	}
	perDomain := map[string]int{}
	for _, node := range w.AllNodes() {
		if isWeighed(ctx, owner, constraint, node) {
			perDomain[node.Labels[constraint.TopologyKey]] += perNode[node.Name]
		}
	}
	return perDomain
}

func isWeighed(ctx context.Context, owner *Pod, constraint v1.TopologySpreadConstraint, node *v1.Node) bool {
	for _, c := range strictSpreadsOf(owner) {
		if _, has := node.Labels[c.TopologyKey]; !has {
			return false
		}
	}
	if ptr.Deref(constraint.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor) == v1.NodeInclusionPolicyHonor && !owner.selects(node) {
		return false
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore) == v1.NodeInclusionPolicyIgnore {
		return true
	}
	return nodefit.MayRunOn(ctx, &v1.Pod{Spec: v1.PodSpec{Tolerations: owner.Spec.Tolerations}}, node)
}
