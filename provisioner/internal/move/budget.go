package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

func covers(budget *policyv1.PodDisruptionBudget) func(*Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return func(pod *Pod) bool { return err == nil && selector.Matches(labels.Set(pod.Labels)) }
}

// checkBudgets finds what trial evictions cannot: a budget that allows each pod to stop, but not all at once.
// The first could not come back before the last had gone.
func (g *Group) checkBudgets() error {
	var problems []error
	for _, budget := range g.namespace.budgets.Items {
		covered := len(filter(g.Running(), covers(&budget)))
		if covered > 1 && covered > int(budget.Status.DisruptionsAllowed) {
			problems = append(problems, fmt.Errorf("%d pods share the volumes and must stop together, and the disruption budget %s allows %d; "+
				"scale the workload down, or loosen the budget", covered, budget.Name, budget.Status.DisruptionsAllowed))
		}
	}
	return errors.Join(problems...)
}

// CheckStoppable says why the group's pods cannot be stopped just now. A move waits for that to pass.
func (w *World) CheckStoppable(ctx context.Context, g *Group) error {
	for _, pod := range g.Running() {
		if loss := g.LossOf(pod); loss.Why != "" && !g.AllowsLoss() {
			return loss.refusal(pod)
		}
	}
	for _, pod := range g.Running() {
		if err := TryEviction(ctx, w.Client, pod.Pod); errors.Is(err, errBudget) {
			return fmt.Errorf("%w. %s", err, g.budgetRemedy(pod))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// budgetRemedy knows that operators give a database's primary a budget of its own, which no further replica loosens.
func (g *Group) budgetRemedy(pod *Pod) string {
	for _, budget := range g.namespace.budgets.Items {
		isCovered := covers(&budget)
		if isCovered(pod) && forbidsEveryEviction(budget.Spec) {
			return fmt.Sprintf("Loosen the budget %q, which allows no eviction with any number of replicas", budget.Name)
		}
		if !isCovered(pod) || len(filter(g.namespace.pods, isCovered)) > 1 {
			continue
		}
		hasReplica := slices.ContainsFunc(g.namespace.pods, func(other *Pod) bool {
			return other != pod && nodefit.MakerOf(other.Pod) == nodefit.MakerOf(pod.Pod)
		})
		switch owner := metav1.GetControllerOfNoCopy(&budget); {
		case hasReplica && g.From.Spec.Unschedulable:
			return "The budget covers this pod alone, as a primary's does. Have its operator switch over to a replica, if the cordon does not bring that about"
		case hasReplica:
			return "The budget covers this pod alone, as a primary's does. Have its operator switch over to a replica, as most do after: kubectl cordon " + g.From.Name
		case owner != nil:
			return fmt.Sprintf("Add a replica, or turn the budget off in %s %s, which makes it", owner.Kind, owner.Name)
		}
	}
	return "Add a replica, or loosen the budget"
}

func forbidsEveryEviction(budget policyv1.PodDisruptionBudgetSpec) bool {
	return slices.Contains([]string{"0", "0%"}, budget.MaxUnavailable.String()) || budget.MinAvailable.String() == "100%"
}

// Controller names the pod's controller as Workloads does, or is empty.
func (p *Pod) Controller() string {
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		return fmt.Sprintf("%s %s/%s", owner.Kind, p.Namespace, owner.Name)
	}
	return ""
}

// Workloads names the controllers and the disruption budgets of the group's pods. Moves that share one go one at a time.
func (g *Group) Workloads() []string {
	var workloads []string
	for _, pod := range g.Pods {
		if controller := pod.Controller(); controller != "" {
			workloads = append(workloads, controller)
		}
	}
	for _, budget := range g.namespace.budgets.Items {
		if slices.ContainsFunc(g.Pods, covers(&budget)) {
			workloads = append(workloads, fmt.Sprintf("the disruption budget %s/%s", budget.Namespace, budget.Name))
		}
	}
	slices.Sort(workloads)
	return slices.Compact(workloads)
}
