//go:build e2e && minio

// Package minio_test runs the examples with the real MinIO server: make e2e-minio.
package minio_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// clientNode runs MinIO's client, and has the object's original.
var clientNode = harness.ControlPlane

type run struct {
	harness.Exclusive
	tenant
	// endpoint is a server that stays up throughout.
	endpoint string
}

func TestPoolSurvivesALostServerAndASwappedDrive(t *testing.T) {
	s := harness.Alone(t)
	r := &run{Exclusive: s, tenant: readExample[tenant](s.Scenario, "minio-tenant.yaml")}
	r.LeavesData()
	r.equipNodes()
	r.startPool()
	r.expectOneVolumeOnEachDrive()
	r.awaitClient("the object to be written", `
		head -c 4M /dev/urandom >/tmp/original
		mc mb --ignore-existing pool/bucket && mc cp /tmp/original pool/bucket/object`)

	lost, sibling := r.AwaitBound(r.claim(0, 1)), r.AwaitBound(r.claim(0, 0))
	r.awaitShard(lost)
	uncordon := r.Cordon(lost.Node)
	r.stopServer(0)
	r.expectObject()

	// The drive comes out, and its claim is replaced before the new drive is in.
	drive := path.Dir(lost.Path)
	r.Sh(lost.Node, `umount "$1"`, drive)
	r.Run("kubectl", "--namespace", r.Namespace, "delete", "pvc", lost.Claim)
	r.stopServer(0)
	uncordon()
	r.AwaitClaimEvent(lost.Claim, "the disk of "+drive+" is not mounted", path.Dir(sibling.Path)+" is on a filesystem that holds a sibling")
	if left := r.Sh(lost.Node, `ls -A "$1"`, drive); left != "" {
		t.Errorf("the system disk has %q in %s", left, drive)
	}

	r.LoopDisk(lost.Node, path.Base(drive), "ext4", "900G")
	replacement := r.AwaitBound(lost.Claim)
	if replacement.Node != lost.Node || path.Dir(replacement.Path) != drive {
		t.Fatalf("the new volume is %s on %s, want it in %s on %s", replacement.Path, replacement.Node, drive, lost.Node)
	}
	r.expectOneVolumeOnEachDrive()
	r.awaitShard(replacement)
	r.expectObject()
	r.Run("kubectl", "delete", "pv", lost.PV.Name)
}

func (r *run) equipNodes() {
	r.install("mc", clientNode)
	for _, node := range r.Nodes() {
		if node.Name != harness.ControlPlane {
			r.install("minio", node.Name)
			r.LoopDisk(node.Name, "disk1", "ext4", "900G")
			r.LoopDisk(node.Name, "disk2", "ext4", "900G")
		}
	}
}

func (r *run) install(program, node string) {
	link, err := exec.LookPath(program)
	r.Must(err)
	file, err := filepath.EvalSymlinks(link)
	r.Must(err)
	r.Run(os.Getenv("ANYNODE_ENGINE"), "cp", file, node+":"+path.Join(path.Dir(serverProgram), program))
}

func (r *run) startPool() {
	createExampleClass(r.Scenario)
	hosts := r.createServices(r.Scenario)
	r.endpoint = hosts[len(hosts)-1].IP

	began := time.Now()
	_, err := r.Client.AppsV1().StatefulSets(r.Namespace).Create(r.Ctx, r.statefulSet(hosts), metav1.CreateOptions{})
	r.Must(err)
	want := r.pool().Servers * r.pool().VolumesPerServer
	r.Await("all claims to be bound", func() error {
		claims, err := r.Claims().List(r.Ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		bound := 0
		for _, claim := range claims.Items {
			if claim.Status.Phase == corev1.ClaimBound {
				bound++
			}
		}
		if bound < want {
			return fmt.Errorf("%d of %d", bound, want)
		}
		return nil
	})
	r.T.Logf("%d claims were bound in %.1f s, by %d helpers", want, time.Since(began).Seconds(), len(r.Helpers("create")))
}

// expectOneVolumeOnEachDrive asks the kernel. All nodes share one, so loop devices are told apart by name.
func (r *run) expectOneVolumeOnEachDrive() {
	r.T.Helper()
	holders := map[string]string{}
	for server := range r.pool().Servers {
		for n := range r.pool().VolumesPerServer {
			volume := r.AwaitBound(r.claim(server, n))
			device := r.Sh(volume.Node, `findmnt -n -o source --target "$1"`, volume.Path)
			if isDrive, _ := path.Match("/dev/loop*", device); !isDrive || holders[device] != "" {
				r.T.Fatalf("claim %s is on %s; the others are on %v", volume.Claim, device, holders)
			}
			holders[device] = volume.Claim
		}
	}
}

// stopServer waits until the StatefulSet has replaced the server's pod. kubectl's own wait can take the new pod for the old.
func (r *run) stopServer(n int) {
	r.T.Helper()
	old, err := r.Pods().Get(r.Ctx, r.server(n), metav1.GetOptions{})
	r.Must(err)
	r.Run("kubectl", "--namespace", r.Namespace, "delete", "pod", old.Name, "--wait=false")
	r.Await("the server's pod to be replaced", func() error {
		now, err := r.Pods().Get(r.Ctx, old.Name, metav1.GetOptions{})
		if err == nil && now.UID == old.UID {
			return errors.New("the old pod is still there")
		}
		return err
	})
}

func (r *run) awaitClient(what, script string) {
	r.T.Helper()
	r.AwaitWithin(5*time.Minute, what, func() error {
		_, err := r.TrySh(clientNode, `export MC_HOST_pool=$1; `+script, fmt.Sprintf("http://%s:%s@%s:9000", user, password, r.endpoint))
		return err
	})
}

func (r *run) expectObject() {
	r.T.Helper()
	r.awaitClient("the object to be read back", `mc cat pool/bucket/object | cmp - /tmp/original`)
}

func (r *run) awaitShard(volume harness.Volume) {
	r.T.Helper()
	r.AwaitWithin(5*time.Minute, "the object's shard in "+volume.Claim, func() error {
		_, err := r.TrySh(volume.Node, `ls "$1"/bucket/object/*/part.1`, volume.Path)
		return err
	})
}
