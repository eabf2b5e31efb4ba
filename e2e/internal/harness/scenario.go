// Package harness runs scenarios on the kind cluster that `make deploy` sets up.
//
// A scenario starts with Shared, and then runs beside others, or with Alone,
// and may then disturb the cluster. It has a namespace and a directory on each
// node to itself. When it ends, its changes are undone and its claims deleted,
// and it fails if a PV, a directory, a record or a helper stays behind.
//
// Methods end the test when they fail, so call them from the test's goroutine.
package harness

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
)

// scenarioLabel marks the classes and PVs that a scenario made, with its namespace.
const scenarioLabel = "e2e.anynode.io/scenario"

// Scenario is one test's share of the cluster.
type Scenario struct {
	T      *testing.T
	Client kubernetes.Interface
	// Ctx outlives T.Context, which ends before the test's cleanups run.
	Ctx       context.Context
	Namespace string
	// Root is the scenario's directory on every node. Keep all its base paths and mounts below it.
	Root string
	// Base is the base path of a class that names no other. It lies below Root.
	Base string

	alone      bool
	leavesData bool
	helpers    *recorder
	evidence   sync.Once
}

// Shared starts a scenario that disturbs nothing, in parallel with others of its kind.
func Shared(t *testing.T) *Scenario {
	t.Helper()
	t.Parallel()
	return start(t, false)
}

func start(t *testing.T, alone bool) *Scenario {
	t.Helper()
	client, err := connect()
	if err != nil {
		t.Fatal(err)
	}
	namespace := namespaceFor(t.Name())
	root := "/var/lib/e2e/" + namespace
	s := &Scenario{
		T: t, Client: client, Ctx: context.WithoutCancel(t.Context()),
		Namespace: namespace, Root: root, Base: root + "/volumes", alone: alone,
	}
	s.recordHelpers()
	s.createNamespace()
	s.scheduleTeardown()
	return s
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func namespaceFor(test string) string {
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(test, "Test")), "-")
	return "e2e-" + name[:min(len(name), 24)] + "-" + rand.String(5)
}

func (s *Scenario) createNamespace() {
	s.T.Helper()
	namespace := &corev1.Namespace{ObjectMeta: s.ClusterMeta(s.Namespace)}
	_, err := s.Client.CoreV1().Namespaces().Create(s.Ctx, namespace, metav1.CreateOptions{})
	s.Must(err)

	// Pods are refused until this account exists, and its controller may be slow.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	_, err = s.Client.CoreV1().ServiceAccounts(s.Namespace).Create(s.Ctx, account, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		s.Must(err)
	}
}

// ClusterMeta is the metadata of a class or a PV that is removed when the scenario ends.
func (s *Scenario) ClusterMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{scenarioLabel: s.Namespace}}
}

// Must ends the test if there is an error.
func (s *Scenario) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Defer runs undo when the scenario ends: the last first, before the claims are
// deleted, and after the evidence of a failure has been saved. The function that
// it returns runs undo at once instead.
func (s *Scenario) Defer(undo func()) (now func()) {
	// Not sync.OnceFunc, which turns a t.Fatal in undo into a panic.
	var once sync.Once
	now = func() { once.Do(undo) }
	s.T.Cleanup(func() {
		if s.T.Failed() {
			s.evidence.Do(s.saveEvidence)
		}
		now()
	})
	return now
}
