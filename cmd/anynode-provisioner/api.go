package main

import (
	"cmp"
	"fmt"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// apiOptions say how to reach the API server.
type apiOptions struct {
	kubeconfig, namespace string
	qps                   float32
	burst                 int
}

func (o *apiOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "Path of a kubeconfig file. By default $KUBECONFIG, ~/.kube/config, or the pod's service account.")
	flags.StringVar(&o.namespace, "namespace", "", "Namespace of the helpers and the Lease. By default the pod's own, or the kubeconfig's.")
	flags.Float32Var(&o.qps, "kube-api-qps", 200, "Most requests a second to the API server.")
	flags.IntVar(&o.burst, "kube-api-burst", 400, "Most requests in a burst.")
}

// connection is the way to the API server, and the controller's namespace there.
type connection struct {
	client    kubernetes.Interface
	snapshots snapshotclient.SnapshotV1Interface
	namespace string
}

func (o *apiOptions) connect() (connection, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	overrides := &clientcmd.ConfigOverrides{}
	overrides.Context.Namespace = o.namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)

	config, configErr := loader.ClientConfig()
	namespace, _, err := loader.Namespace()
	if err = cmp.Or(configErr, err); err != nil {
		return connection{}, fmt.Errorf("cannot find the cluster: %w; run in a pod, or give --kubeconfig", err)
	}
	config.QPS, config.Burst = o.qps, o.burst
	config.UserAgent = program + "/" + version
	// Custom resources have no protobuf.
	snapshots, snapshotsErr := snapshotclient.NewForConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err = cmp.Or(err, snapshotsErr); err != nil {
		return connection{}, fmt.Errorf("cannot set up the API client: %w", err)
	}
	return connection{client: client, snapshots: snapshots, namespace: namespace}, nil
}
