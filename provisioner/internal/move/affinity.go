package move

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// checkRepulsions tests the required anti-affinity of the pods that arrive, and that which the others have against them.
func (w *World) checkRepulsions(arrivals, others []*Pod, node *v1.Node) error {
	for _, pod := range arrivals {
		for _, term := range repulsionsOf(pod) {
			selects, domain := selector(term, pod), w.domainOf(node, term.TopologyKey)
			if other := find(others, func(other *Pod) bool { return selects(other) && w.takesUp(other, domain) }); other != nil {
				return fmt.Errorf("the anti-affinity of %s keeps it from %s%s", pod, other, other.howToRemove())
			}
		}
	}
	for _, other := range others {
		for _, term := range repulsionsOf(other) {
			if pod := find(arrivals, selector(term, other)); pod != nil && w.takesUp(other, w.domainOf(node, term.TopologyKey)) {
				return fmt.Errorf("the anti-affinity of %s keeps %s away%s", other, pod, other.howToRemove())
			}
		}
	}
	return nil
}

// howToRemove is the remedy for a future pod that is in the way.
func (p *Pod) howToRemove() string {
	if p.future == "" {
		return ""
	}
	return "; move the idle claim " + p.claims[0].Name + ", or delete it if it is not needed"
}

// checkAttractions tests the required affinity of the pods that arrive.
func (w *World) checkAttractions(arrivals, others []*Pod, node *v1.Node) error {
	for _, pod := range arrivals {
		for _, term := range attractionsOf(pod) {
			selects, domain := selector(term, pod), w.domainOf(node, term.TopologyKey)
			// The scheduler lets the first of a group that attracts itself go anywhere.
			bringsItsOwn := slices.ContainsFunc(arrivals, selects) && !slices.ContainsFunc(others, selects)
			isNear := func(other *Pod) bool { return selects(other) && domain.Has(w.hostOf(other)) }
			if !bringsItsOwn && !slices.ContainsFunc(others, isNear) {
				return fmt.Errorf("the affinity of %s asks for a pod that is not there", pod)
			}
		}
	}
	return nil
}

func repulsionsOf(pod *Pod) []v1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		return affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func attractionsOf(pod *Pod) []v1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		return affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func reachesOtherNamespaces(term v1.PodAffinityTerm) bool {
	return term.NamespaceSelector != nil || len(term.Namespaces) > 0
}

// domainOf returns the names of the nodes that share the node's value of a label.
func (w *World) domainOf(node *v1.Node, key string) sets.Set[string] {
	domain := sets.New[string]()
	value, has := node.Labels[key]
	if !has {
		return domain
	}
	for _, other := range w.AllNodes() {
		if theirs, has := other.Labels[key]; has && theirs == value {
			domain.Insert(other.Name)
		}
	}
	return domain
}

// selector takes a namespace selector to select every namespace, whose labels anynode may not read.
func selector(term v1.PodAffinityTerm, owner *Pod) func(*Pod) bool {
	byLabels, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	namespaces := term.Namespaces
	if !reachesOtherNamespaces(term) {
		namespaces = []string{owner.Namespace}
	}
	return func(pod *Pod) bool {
		inScope := term.NamespaceSelector != nil || slices.Contains(namespaces, pod.Namespace)
		return err == nil && inScope && byLabels.Matches(labels.Set(pod.Labels))
	}
}
