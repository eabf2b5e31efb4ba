package helperpod_test

import (
	"context"
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/anynode-storage/anynode/helperpod"
)

// An upgrade agent runs its job on one node, however that node is tainted.
func ExampleRunner_Run() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	runner := &helperpod.Runner{Client: kubernetes.NewForConfigOrDie(config), Namespace: "upgrades"}

	exit, err := runner.Run(context.Background(), helperpod.Job{
		Node: "worker-3",
		Pod: func(_ context.Context, node *v1.Node) (*v1.Pod, error) {
			return &v1.Pod{
				ObjectMeta: metav1.ObjectMeta{GenerateName: "upgrade-"},
				Spec: v1.PodSpec{Containers: []v1.Container{{
					Name:  "upgrade",
					Image: "upgrade-agent:2",
					Args:  []string{"--from", node.Status.NodeInfo.KubeletVersion},
				}}},
			}, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(exit.Code, exit.Message)
}

func ExampleTolerations() {
	taints := []v1.Taint{
		{Key: "dedicated", Value: "storage", Effect: v1.TaintEffectNoExecute},
		{Key: "NodeWithImpairedVolumes", Effect: v1.TaintEffectNoSchedule},
	}
	for _, toleration := range helperpod.Tolerations(taints) {
		fmt.Printf("%s %s %q %s\n", toleration.Key, toleration.Operator, toleration.Value, toleration.Effect)
	}
	// Output:
	// dedicated Equal "storage" NoExecute
	// NodeWithImpairedVolumes Exists "" NoSchedule
}
