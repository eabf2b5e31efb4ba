// Package survey sets what is on the nodes' disks beside what the API server knows.
package survey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/mounts"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

// Survey is the cluster's nodes, PVs and classes. It is not safe for concurrent use.
type Survey struct {
	Install install.Install
	Nodes   []*v1.Node
	// Classes are the valid ones that anynode serves, and Invalid what is wrong with the others.
	Classes []Class
	Invalid []error

	view    *state.View
	locator *volume.Locator
	mounts  mounts.History
	// snapshots are what the VolumeSnapshotContents record.
	snapshots []snapshot.Stored

	skipsIdleControlPlane bool
	// shareHosts, unless nil, has the only node that scans each share, by disk id.
	shareHosts map[string]string
}

// Class is a StorageClass with its parsed parameters.
type Class struct {
	*class.Class
	// Object is nil for base paths that no StorageClass names.
	Object *storagev1.StorageClass
}

// Take lists the nodes, PVs and classes.
func Take(ctx context.Context, client kubernetes.Interface, installed install.Install) (*Survey, error) {
	view, err := state.ReadWithoutClaims(ctx, client)
	if err != nil {
		return nil, err
	}
	s := New(installed, view)
	if installed.Deployment != nil {
		// A user who may not read the history still gets the other signs of a missing disk.
		if err := s.mounts.Load(ctx, client.CoreV1().ConfigMaps(installed.Deployment.Namespace)); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	s.mounts.NoteVolumes(view.AllVolumes())
	return s, nil
}

// New returns the survey of what the view has.
func New(installed install.Install, view *state.View) *Survey {
	s := &Survey{Install: installed, Nodes: view.AllNodes(), view: view, locator: volume.NewLocator(view.AllNodes())}
	for _, storageClass := range view.AllClasses() {
		if c, err := installed.Resolve(storageClass, nil); err != nil {
			s.Invalid = append(s.Invalid, err)
		} else if c != nil {
			s.Classes = append(s.Classes, Class{c, storageClass})
		}
	}
	return s
}

// AddPaths has scans look at base paths that no class names.
func (s *Survey) AddPaths(paths []string) {
	extra := class.Default("")
	extra.Paths, extra.RequireMount = paths, class.MountNever
	s.Classes = append(s.Classes, Class{Class: extra})
}

// Select returns the nodes with these names, or all for none.
func (s *Survey) Select(names []string) ([]*v1.Node, error) {
	names = slices.Clone(names)
	for i, typed := range names {
		name := strings.TrimPrefix(typed, "node/")
		names[i] = name
		if s.view.Node(name) == nil {
			return nil, fmt.Errorf("there is no node %q; list them with: kubectl get nodes", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(node *v1.Node) bool { return len(names) > 0 && !slices.Contains(names, node.Name) }), nil
}
