//go:build e2e

// Package manual_test does what the manual tells its reader to do.
package manual_test

import (
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// read returns a file of the repository with the cluster's image, and with each of the old texts replaced by the new one after it.
func read(s *harness.Scenario, name string, oldNew ...string) string {
	s.T.Helper()
	text, err := os.ReadFile(s.RepoPath(name))
	s.Must(err)
	return strings.NewReplacer(append(oldNew, "image: busybox", "image: "+harness.Busybox)...).Replace(string(text))
}

// ownClass has the scenario remove a class when it ends. Classes of the examples keep their deleted volumes.
func ownClass(s *harness.Scenario, name string) {
	s.T.Helper()
	s.Run("kubectl", "label", "storageclass", name, labels.Set(s.ClusterMeta(name).Labels).String())
	s.LeavesData()
}

func awaitLog(s *harness.Scenario, pod, want string) {
	s.T.Helper()
	s.Await(fmt.Sprintf("pod %s to print %q", pod, want), func() error {
		log, err := s.Pods().GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(s.Ctx)
		if err == nil && !strings.Contains(string(log), want) {
			return fmt.Errorf("%q", log)
		}
		return err
	})
}

func TestExampleClaimAndItsClone(t *testing.T) {
	s := harness.Shared(t)
	s.Apply(read(s, "deploy/examples/basic.yaml"))
	s.AwaitPod("writer", corev1.PodSucceeded)
	s.Apply(read(s, "deploy/examples/clone.yaml"))
	awaitLog(s, "reader", "hello")
}

func TestExampleStatefulSet(t *testing.T) {
	s := harness.Shared(t)
	// This node has the taint already, and a shared scenario may not label it.
	s.Apply(read(s, "deploy/examples/statefulset.yaml",
		"/var/lib/anynode", s.Base, "{dedicated: storage}", "{kubernetes.io/hostname: "+harness.NoExecute+"}"))
	ownClass(s, "notes")
	awaitLog(s, "notes-0", "started")
}

func TestExamplePool(t *testing.T) {
	s := harness.Shared(t)
	s.LoopDisk(harness.Untainted, "disk1", "ext4", "20G")
	s.LoopDisk(harness.Untainted, "disk2", "ext4", "20G")
	s.Apply(read(s, "deploy/examples/pool.yaml", "/mnt", s.Root))
	ownClass(s, "pool")
	s.AwaitPod("database", corev1.PodSucceeded)
	if disk := path.Dir(s.AwaitBound("tables").Path); disk == path.Dir(s.AwaitBound("journal").Path) {
		t.Errorf("both claims are on %s", disk)
	}
}

func TestExampleQuota(t *testing.T) {
	s := harness.Shared(t)
	disk := s.LoopDisk(harness.Untainted, "quota", "btrfs", "256M")
	s.Sh(harness.Untainted, `btrfs quota enable "$1" && btrfs quota rescan -W "$1"`, disk.Path)
	s.Apply(read(s, "deploy/examples/quota.yaml", "/mnt", s.Root))
	ownClass(s, "limited")
	awaitLog(s, "filler", "Disk quota exceeded")
}

func TestExampleShared(t *testing.T) {
	s := harness.Shared(t)
	s.Share("share", harness.Untainted)
	s.Apply(read(s, "deploy/examples/shared.yaml", "/mnt", s.Root))
	ownClass(s, "shared")
	s.Await("both pods to be seen by one", func() error {
		log, err := s.TryRun("kubectl", "logs", "-n", s.Namespace, "--tail=1", "deployment/visitors")
		if err == nil && strings.Count(log, "visitors-") != 2 {
			return fmt.Errorf("%q", log)
		}
		return err
	})
}
