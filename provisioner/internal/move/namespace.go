package move

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// namespace is what runs in one namespace, and what will.
type namespace struct {
	name string
	// pods exist, and have not ended.
	pods   []*Pod
	future []*Pod
	// users has both kinds of pods, by the names of their claims.
	users map[string][]*Pod

	budgets      *policyv1.PodDisruptionBudgetList
	statefulSets *appsv1.StatefulSetList
	deployments  *appsv1.DeploymentList
	jobs         *batchv1.JobList
	cronJobs     *batchv1.CronJobList
}

func (w *World) namespace(ctx context.Context, name string) (*namespace, error) {
	if known := w.namespaces[name]; known != nil {
		return known, nil
	}
	n := &namespace{name: name, users: map[string][]*Pod{}}
	if err := w.read(ctx, n); err != nil {
		return nil, &readError{fmt.Errorf("read the workloads of namespace %s: %w", name, err)}
	}
	for _, pod := range n.pods {
		n.addUser(pod)
	}
	claims := w.ClaimsIn(name)
	n.foreseeFromTemplates(claims)
	w.foreseeFromRecords(n, claims)
	if w.namespaces == nil {
		w.namespaces = map[string]*namespace{}
	}
	w.namespaces[name] = n
	return n, nil
}

func (w *World) read(ctx context.Context, n *namespace) error {
	group, ctx := errgroup.WithContext(ctx)
	apps, batch, all := w.Client.AppsV1(), w.Client.BatchV1(), metav1.ListOptions{}
	budgets := w.Client.PolicyV1().PodDisruptionBudgets(n.name)
	group.Go(func() (err error) { n.pods, err = w.podsIn(ctx, n.name); return err })
	group.Go(func() (err error) { n.budgets, err = budgets.List(ctx, all); return err })
	group.Go(func() (err error) { n.statefulSets, err = apps.StatefulSets(n.name).List(ctx, all); return err })
	group.Go(func() (err error) { n.deployments, err = apps.Deployments(n.name).List(ctx, all); return err })
	group.Go(func() (err error) { n.jobs, err = batch.Jobs(n.name).List(ctx, all); return err })
	group.Go(func() (err error) { n.cronJobs, err = batch.CronJobs(n.name).List(ctx, all); return err })
	return group.Wait()
}

func (n *namespace) addUser(pod *Pod) {
	for _, claim := range pod.claims {
		n.users[claim.Name] = append(n.users[claim.Name], pod)
	}
}

// MissingPod describes a pod that a workload wants on one of these claims now, and that does not exist. It is "" if there is none.
func (w *World) MissingPod(ctx context.Context, namespace string, claims []string) (string, error) {
	n, err := w.namespace(ctx, namespace)
	if err != nil {
		return "", err
	}
	for _, claim := range claims {
		if pod := find(n.users[claim], func(pod *Pod) bool { return pod.isWanted }); pod != nil {
			return pod.String(), nil
		}
	}
	return "", nil
}
