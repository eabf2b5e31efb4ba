package scale

import (
	"context"
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// startKubelet stands in for every node: each helper ends at once, with every task done.
func startKubelet(ctx context.Context, client kubernetes.Interface) error {
	pods := coreinformers.NewPodInformer(client, namespace, 0, nil)
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		if err := endHelper(ctx, client, object.(*v1.Pod).DeepCopy()); err != nil {
			log.Printf("the kubelet's stand-in failed: %v", err)
		}
	}})
	go pods.RunWithContext(ctx)
	return err
}

func endHelper(ctx context.Context, client kubernetes.Interface, pod *v1.Pod) error {
	container := pod.Spec.Containers[0]
	request, err := task.DecodeRequest(container.Args[0])
	if err != nil {
		return err
	}
	answer := task.Answer{Version: task.Version, Disks: make([]task.Disk, len(request.Bases))}
	for _, t := range request.Tasks {
		result := task.Result{Done: true}
		if t.Create != nil {
			result.Placement = &task.Placement{Disk: task.Identity{ID: "0123456789abcdef0123456789abcdef", Root: t.Create.Bases[0]}}
		}
		answer.Results = append(answer.Results, result)
	}
	message, _, err := answer.Encode()
	if err != nil {
		return err
	}
	pod.Status.ContainerStatuses = []v1.ContainerStatus{{
		Name: container.Name, State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{Message: message}},
	}}
	_, err = client.CoreV1().Pods(namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func nodeName(i int) string { return fmt.Sprintf("node-%04d.compute.example.internal", i) }

// newNode has the bulk of a real node, which the controller must read and ought not to keep.
func newNode(i int) *v1.Node {
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName(i), Labels: map[string]string{
			v1.LabelHostname: nodeName(i), v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64", v1.LabelInstanceTypeStable: "storage.large",
			v1.LabelTopologyRegion: "region-1", v1.LabelTopologyZone: fmt.Sprint("region-1-zone-", i%3),
		}},
		Spec:   v1.NodeSpec{Taints: []v1.Taint{{Key: "dedicated", Value: "storage", Effect: v1.TaintEffectNoExecute}}},
		Status: v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}
	for image := range 30 {
		node.Status.Images = append(node.Status.Images, v1.ContainerImage{Names: []string{
			fmt.Sprintf("registry.example/team/program-%d@sha256:%064d", image, image), fmt.Sprintf("registry.example/team/program-%d:1.0", image),
		}})
	}
	return node
}
