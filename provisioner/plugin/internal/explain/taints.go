package explain

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/workload"
)

// taintGroup is a set of nodes that keep a pod off with the same lasting taints, or with none.
type taintGroup struct {
	taints []v1.Taint
	nodes  []*v1.Node
}

// taints reports both lasting and temporary taints, since either kind alone would keep the pod waiting.
func taints(w *world, p podFit) []Finding {
	groups := p.taintGroups()
	found := append(untoleratedTaint(w, p, groups), passingTaint(p, groups)...)
	if p.narrowedByAntiAffinity {
		for i := range found {
			found[i] = found[i].detail("The pod's anti-affinity rules out the nodes that already have such a pod.")
		}
	}
	return found
}

func untoleratedTaint(w *world, p podFit, groups []taintGroup) []Finding {
	if len(groups) == 0 || len(groups[0].taints) == 0 {
		return nil
	}
	best := groups[0]
	where := "the nodes that it can run on"
	if len(p.ties) > 0 {
		where = "the node that holds its volume"
	} else if len(p.selected) == 1 && len(w.nodes) > 1 {
		where = "the node that it is pinned to"
	}
	f := problem(UntoleratedTaint, "The pod does not tolerate %s on %s.", describeTaints(best.taints), where).on(best.nodes...)
	f.Details = nearMisses(p.pod.Spec.Tolerations, best.taints)
	for _, other := range groups[1:] {
		f = f.detail("It could also run on nodes such as %s, if it tolerated %s.", other.nodes[0].Name, describeTaints(other.taints))
	}
	f.need = &workload.Need{Pod: p.pod, Tolerations: helperpod.Tolerations(best.taints)}
	if volumeMadeBy(p.pod) != "" {
		f = f.fix(kubectl.Say("This is another provisioner's helper, and the next one will be stuck too. " +
			"anynode can serve that provisioner's classes in its place: set the chart's takeover.provisioner."))
	}
	return one(f)
}

func passingTaint(p podFit, groups []taintGroup) []Finding {
	if len(groups) == 0 {
		return nil
	}
	var found []Finding
	for _, node := range groups[0].nodes {
		passing := filter(untolerated(p.pod, node), nodefit.IsPassing)
		if len(passing) == 0 {
			return nil
		}
		for _, t := range passing {
			found = append(found, p.aboutState(node, t))
		}
	}
	return found
}

// nodeDown is for a pod that is assigned to a node that is down. Pods tolerate that taint for a while, but cannot run there.
func nodeDown(_ *world, p podFit) []Finding {
	if p.pod.Spec.NodeName == "" || len(p.selected) == 0 {
		return nil
	}
	for _, t := range p.selected[0].Spec.Taints {
		if t.Key == v1.TaintNodeUnreachable || t.Key == v1.TaintNodeNotReady {
			return one(p.aboutState(p.selected[0], t))
		}
	}
	return nil
}

func (p podFit) aboutState(node *v1.Node, t v1.Taint) Finding {
	state, _ := nodefit.StateOf(t)
	f := problem(PassingTaint, "The pod is held up by the passing taint %s: %s.", t.Key, state.Meaning).on(node).
		detail("Do not tolerate this taint: it marks a state of the node, not a purpose.")
	if len(p.ties) > 0 {
		f = f.detail("The pod's volume is on that node, so no other will do.")
	}
	switch t.Key {
	case v1.TaintNodeUnschedulable:
		return f.fix(kubectl.Run(state.Clears, "uncordon").For(node.Name))
	case nodefit.ImpairedVolumes:
		return f.fix(kubectl.Run(state.Clears, "taint", "node", node.Name, t.Key+"-"))
	}
	return f.fix(kubectl.Say(state.Clears))
}

// taintGroups sorts the usable nodes by what the pod would have to tolerate, those that it is likeliest meant for first.
func (p podFit) taintGroups() []taintGroup {
	var groups []taintGroup
	for _, node := range p.usable {
		lasting := slices.DeleteFunc(untolerated(p.pod, node), nodefit.IsPassing)
		i := slices.IndexFunc(groups, func(b taintGroup) bool { return sameTaints(b.taints, lasting) })
		if i < 0 {
			i, groups = len(groups), append(groups, taintGroup{taints: lasting})
		}
		groups[i].nodes = append(groups[i].nodes, node)
	}
	slices.SortStableFunc(groups, func(a, b taintGroup) int {
		return cmp.Or(cmp.Compare(p.rank(a), p.rank(b)), cmp.Compare(len(b.nodes), len(a.nodes)), cmp.Compare(len(a.taints), len(b.taints)))
	})
	return groups
}

func (p podFit) rank(b taintGroup) int {
	switch {
	case len(b.taints) == 0:
		return 0
	case len(nearMisses(p.pod.Spec.Tolerations, b.taints)) > 0:
		return 1
	case !slices.ContainsFunc(b.taints, func(t v1.Taint) bool { return t.Key == "node-role.kubernetes.io/control-plane" }):
		return 2
	}
	return 3
}

// untolerated returns the taints that keep the pod off the node.
func untolerated(pod *v1.Pod, node *v1.Node) []v1.Taint {
	return filter(node.Spec.Taints, func(t v1.Taint) bool {
		// Once a pod has its node, only the kubelet judges it, and by NoExecute alone.
		applies := nodefit.Repels(t) && (pod.Spec.NodeName == "" || t.Effect == v1.TaintEffectNoExecute)
		return applies && !schedulinghelpers.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, &t, true)
	})
}

func sameTaints(a, b []v1.Taint) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(t v1.Taint) bool {
		return !slices.ContainsFunc(b, func(u v1.Taint) bool { return t.MatchTaint(&u) && t.Value == u.Value })
	})
}

func describeTaints(taints []v1.Taint) string {
	words := make([]string, len(taints))
	for i, t := range taints {
		words[i] = t.ToString()
	}
	if len(words) == 1 {
		return "the taint " + words[0]
	}
	slices.SortFunc(words, strings.Compare)
	return "the taints " + and(words)
}
