package harness

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// The install under test, as e2e/cluster/deploy makes it.
const (
	Provisioner      = "local.anynode.io"
	InstallNamespace = "anynode-system"
	// Release names the Helm release and the controller's Deployment.
	Release = "anynode"
	// ForbiddenTaint is the key that the install lists in --forbidden-taints.
	ForbiddenTaint = "e2e.anynode.io/forbidden"
	// Busybox is an image that every node has.
	Busybox = "localhost/busybox:e2e"
)

var cluster = os.Getenv("ANYNODE_CLUSTER")

// The nodes of e2e/cluster/nodes.yaml.
var (
	// ControlPlane has the usual taint, and runs the controller.
	ControlPlane = cluster + "-control-plane"
	// Untainted has no taint.
	Untainted = cluster + "-worker"
	// NoSchedule has the taint test=true:NoSchedule.
	NoSchedule = cluster + "-worker2"
	// NoExecute has the taint dedicated=storage:NoExecute.
	NoExecute = cluster + "-worker3"
)

// Config reaches the test cluster as its administrator. It names the context,
// so that no scenario can run against whatever cluster the user has selected.
func Config() (*rest.Config, error) {
	if cluster == "" {
		return nil, errors.New("no test cluster is named; run `make e2e`, or `source e2e/cluster/env` first")
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(),
		&clientcmd.ConfigOverrides{CurrentContext: "kind-" + cluster},
	).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("find the test cluster: %w; run `make deploy`", err)
	}
	config.QPS = -1
	config.Timeout = time.Minute
	config.ContentType = "application/vnd.kubernetes.protobuf"
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

// WatchConfig is Config without its limit on each request, which would also end a watch.
func WatchConfig() (*rest.Config, error) {
	config, err := Config()
	if err == nil {
		config.Timeout = 0
	}
	return config, err
}

var connect = sync.OnceValues(func() (*kubernetes.Clientset, error) {
	config, err := Config()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
})
