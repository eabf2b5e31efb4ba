package move

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

var errBudget = errors.New("anynode never forces an eviction")

// Evict asks for the pod to be stopped. A pod that is gone already, or has a successor of its name, is no error.
func Evict(ctx context.Context, client kubernetes.Interface, pod *v1.Pod) error {
	return evictionError(pod, client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, evictionOf(pod)))
}

// TryEviction only asks whether the pod may be stopped.
//
// Admission webhooks learn of a dry run from the query alone, and some restart a pod at any eviction
// that they take for real. client-go's EvictV1 cannot set the query, so the request is made here.
func TryEviction(ctx context.Context, client kubernetes.Interface, pod *v1.Pod) error {
	eviction := evictionOf(pod)
	eviction.DeleteOptions.DryRun = []string{metav1.DryRunAll}
	request := client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	return evictionError(pod, request.Param("dryRun", metav1.DryRunAll).Body(eviction).Do(ctx).Error())
}

func evictionOf(pod *v1.Pod) *policyv1.Eviction {
	return &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
}

func evictionError(pod *v1.Pod, err error) error {
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		err = fmt.Errorf("%s; %w", cause.Message, errBudget)
	}
	return fmt.Errorf("pod %s cannot be evicted: %w", pod.Name, err)
}
