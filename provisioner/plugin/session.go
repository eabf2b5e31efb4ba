package plugin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// requestTimeout is the default of --request-timeout. It is as long as the API server itself allows.
const requestTimeout = time.Minute

// session is one run of the plugin: the flags that commands share, and what they have connected to.
type session struct {
	console.Console
	kube             *genericclioptions.ConfigFlags
	installNamespace string
	allNamespaces    bool
	paths, nodes     []string
	dryRun, yes      bool
	timeout          time.Duration

	client     kubernetes.Interface
	snapshots  snapshot.Client
	namespace  string
	dispatcher *dispatch.Dispatcher
}

func (s *session) connect() error {
	if s.client != nil {
		return nil
	}
	config, err := s.kube.ToRESTConfig()
	if err != nil {
		return err
	}
	// Requests are few, or bounded by the helpers at work.
	config.QPS = -1
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	if s.namespace, _, err = s.kube.ToRawKubeConfigLoader().Namespace(); err != nil {
		return err
	}
	if s.snapshots.SnapshotV1Interface, err = snapshotclient.NewForConfig(config); err != nil {
		return err
	}
	// Protobuf decodes a large list several times faster, but custom resources have none.
	config.ContentType = runtime.ContentTypeProtobuf
	s.client, err = kubernetes.NewForConfig(config)
	return err
}

// scope is the namespace to cover.
func (s *session) scope() string {
	if s.allNamespaces {
		return metav1.NamespaceAll
	}
	return s.namespace
}

// survey connects and reads the cluster. Overrides are controller flags that win over the install's.
func (s *session) survey(ctx context.Context, overrides ...string) (*survey.Survey, error) {
	paths, err := class.ParsePaths(strings.Join(s.paths, ","))
	if err != nil {
		return nil, fmt.Errorf("--paths: %w", err)
	}
	if err := s.connect(); err != nil {
		return nil, err
	}
	_, end := s.Progress("Reading the cluster", 1)
	defer end()
	installed, err := s.findInstall(ctx, overrides...)
	if err != nil {
		return nil, err
	}
	found, err := survey.Take(ctx, s.client, installed)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 && len(found.Classes) == 0 {
		paths = []string{class.DefaultPath}
	}
	found.AddPaths(paths)
	return found, found.AddSnapshots(ctx, s.snapshots)
}

func (s *session) findInstall(ctx context.Context, overrides ...string) (install.Install, error) {
	installed, err := install.Find(ctx, s.client, s.installNamespace, overrides...)
	if apierrors.IsForbidden(err) && s.installNamespace == "" {
		err = fmt.Errorf("%w; say where it is with --install-namespace", err)
	}
	return installed, err
}
