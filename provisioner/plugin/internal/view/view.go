// Package view reads, in a fixed number of list calls, all that may keep a pod or a claim waiting.
package view

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

// View is the cluster at one moment.
type View struct {
	Taken time.Time
	// Namespace is empty for all.
	Namespace string
	// Unseen are the parts that the user may not list. They are empty here.
	Unseen []Part

	Install install.Install
	state.Lists
	Pods []v1.Pod
	// PendingPods are those of all namespaces, where other provisioners' helpers are found.
	PendingPods  []v1.Pod
	Events       []v1.Event
	VolumeEvents []v1.Event
	// NodeEvents are anynode's own.
	NodeEvents []v1.Event
	// LeaseEvents are read only if the controller is not ready, and Capacities only if a pod waits for room.
	LeaseEvents []v1.Event
	Capacities  []storagev1.CSIStorageCapacity

	Deployments  []appsv1.Deployment
	ReplicaSets  []appsv1.ReplicaSet
	StatefulSets []appsv1.StatefulSet
	DaemonSets   []appsv1.DaemonSet
	Jobs         []batchv1.Job
	CronJobs     []batchv1.CronJob
	Tenants      []Tenant

	Snapshots         []snapshot.Snapshot
	SnapshotContents  []snapshot.Content
	SnapshotClasses   []snapshot.Class
	LacksSnapshotCRDs bool
}

// Part is what one list call reads, in words for the user.
type Part string

// The parts that rules and their callers ask after.
const (
	Install    Part = "anynode's Deployment"
	Nodes      Part = "nodes"
	Classes    Part = "storageclasses"
	Volumes    Part = "persistentvolumes"
	Claims     Part = "persistentvolumeclaims"
	Pods       Part = "pods"
	Events     Part = "events"
	NodeEvents Part = "events of nodes"
	Capacities Part = "csistoragecapacities"
)

// LacksStorage are the scheduler's words for a node whose published capacity is too small.
const LacksStorage = "did not have enough free storage"

// Saw says whether all these parts were read, so that what they lack does not exist.
func (s *View) Saw(parts ...Part) bool {
	return !slices.ContainsFunc(parts, func(part Part) bool { return slices.Contains(s.Unseen, part) })
}

// TenantVersion is the API version of the MinIO operator's Tenant.
const TenantVersion = "minio.min.io/v2"

// Tenant is as much of a MinIO Tenant as tolerations need.
type Tenant struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              TenantSpec `json:"spec"`
}

// TenantSpec is a Tenant's spec.
type TenantSpec struct {
	Pools []Pool `json:"pools"`
	// Tolerations is no field of a Tenant. It is where people put them by mistake.
	Tolerations []v1.Toleration `json:"tolerations"`
}

// Pool is the part of a Tenant that becomes one StatefulSet.
type Pool struct {
	Name        string          `json:"name"`
	Tolerations []v1.Toleration `json:"tolerations"`
}
