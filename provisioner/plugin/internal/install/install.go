// Package install finds anynode's Deployment, and reads back how it was set up.
package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

const selector = "app.kubernetes.io/name=anynode"

// Install is how the controller runs. The zero value is a cluster without one.
type Install struct {
	Deployment *appsv1.Deployment
	Helper     dispatch.Settings
	// Searched is the namespace that was looked in, or empty for all.
	Searched string
	// Takeover is the other provisioner whose classes it serves, if any.
	Takeover string
	// Snapshots says whether it serves VolumeSnapshots.
	Snapshots bool
	// MonitoringInterval is zero while monitoring is off.
	MonitoringInterval time.Duration
	// MaxPause is its limit for the pause of a move, or zero for the default.
	MaxPause time.Duration
	// TakeoverSource is where its settings were read, such as "ConfigMap NAMESPACE/NAME", or empty.
	TakeoverSource string

	resolveTakenOver class.Resolver
}

// Find looks for the Deployment in a namespace, or in all. If there is none it
// returns the defaults. Overrides are controller flags that win over the Deployment's.
func Find(ctx context.Context, client kubernetes.Interface, namespace string, overrides ...string) (Install, error) {
	list, err := client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return Install{}, fmt.Errorf("look for anynode's Deployment: %w", err)
	}
	found := Install{Searched: namespace}
	var args []string
	for i, deployment := range list.Items {
		containers := deployment.Spec.Template.Spec.Containers
		n := slices.IndexFunc(containers, func(c v1.Container) bool { return c.Name == names.ControllerContainer })
		if n < 0 {
			continue
		}
		if found.Deployment != nil {
			return Install{}, fmt.Errorf("anynode is installed in both %s and %s; choose one with --install-namespace",
				found.Deployment.Namespace, deployment.Namespace)
		}
		found.Deployment, args = &list.Items[i], containers[n].Args
	}
	if err := found.parse(slices.Concat(args, overrides)); err != nil {
		return Install{}, err
	}
	if found.Deployment != nil {
		found.Helper.FollowImage(found.Deployment)
	}
	if found.Takeover != "" {
		err = found.readTakeover(ctx, client)
	}
	return found, err
}

func (i *Install) parse(args []string) error {
	flags := pflag.NewFlagSet("controller", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	i.Helper.AddFlags(flags)
	flags.StringVar(&i.Takeover, "takeover-provisioner", "", "")
	flags.BoolVar(&i.Snapshots, "snapshots", false, "")
	flags.DurationVar(&i.MonitoringInterval, "monitoring-interval", 0, "")
	period.Var(flags, &i.MaxPause, "move-max-pause", 0, "")
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("read the controller's arguments: %w", err)
	}
	return nil
}

// Serves says whether the controller answers to a provisioner's name.
func (i Install) Serves(provisioner string) bool {
	return provisioner == names.Provisioner || provisioner != "" && provisioner == i.Takeover
}

// Resolve is the class.Resolver of this install.
func (i Install) Resolve(storageClass *storagev1.StorageClass, claim *v1.PersistentVolumeClaim) (*class.Class, error) {
	if storageClass.Provisioner == i.Takeover && i.resolveTakenOver != nil {
		return i.resolveTakenOver(storageClass, claim)
	}
	return class.Native(storageClass, claim)
}

// Dispatcher starts helpers as the controller would. Without a Deployment they run in namespace.
func (i Install) Dispatcher(ctx context.Context, client kubernetes.Interface, namespace string) (*dispatch.Dispatcher, error) {
	const orCheck = "or try the nodes first with: kubectl anynode check --helper-image IMAGE"
	switch {
	case i.Deployment != nil:
		namespace = i.Deployment.Namespace
	case i.Helper.Image == "" && i.Searched != "":
		return nil, fmt.Errorf("anynode is not installed in namespace %s; correct --install-namespace, %s", i.Searched, orCheck)
	case i.Helper.Image == "":
		return nil, errors.New("anynode is not installed; install it, " + orCheck)
	}
	if err := i.Helper.Validate(); err != nil {
		return nil, err
	}
	return dispatch.New(ctx, client, dispatch.Config{Settings: i.Helper, Namespace: namespace, StartedBy: names.ByPlugin}), nil
}
