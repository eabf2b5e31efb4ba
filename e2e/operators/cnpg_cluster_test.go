//go:build e2e && operators

package operators_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/postgres"
)

// pgManifest takes a name, the number of instances, an image, a class, a size and further fields of the spec.
const pgManifest = `
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: %[1]s}
spec:
  instances: %[2]d
  imageName: %[3]s
  storage: {storageClass: %[4]s, size: %[5]s}
  walStorage: {storageClass: %[4]s, size: %[5]s}
  affinity:
    tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: test, operator: Exists}
      - {key: dedicated, operator: Exists}
  # The next four are for the test alone: it has no password, little time and a busy machine.
  postgresql: {pg_hba: [host all postgres all trust]}
  resources: {requests: {cpu: 200m}}
  probes:
    startup: {periodSeconds: 3}
    readiness: {periodSeconds: 3, failureThreshold: 20}
    liveness: {failureThreshold: 12, isolationCheck: {enabled: false}}
  primaryLease: {leaseDurationSeconds: 60, renewDeadlineSeconds: 50}
  %[6]s
`

// pgStartLimit is for up to three instances, which the operator makes one after the other.
const pgStartLimit = 8 * time.Minute

// pgCluster is a Cluster as its user has written it.
type pgCluster struct {
	rig       *cnpgRig
	name      string
	instances int
	size      string
	// spec has further lines of YAML, indented by two spaces from the second on.
	spec string
}

// pgStatus has the fields of a Cluster's or a Backup's status that are of use here.
type pgStatus struct {
	Phase, PhaseReason, Error     string
	CurrentPrimary, TargetPrimary string
	ReadyInstances                int
}

func (r *cnpgRig) status(resource, name string) (pgStatus, error) {
	var object struct{ Status pgStatus }
	body, err := r.Client.Discovery().RESTClient().Get().SetHeader("Accept", "application/json").
		AbsPath("/apis/postgresql.cnpg.io/v1/namespaces", r.Namespace, resource, name).DoRaw(r.Ctx)
	if err == nil {
		err = json.Unmarshal(body, &object)
	}
	return object.Status, err
}

// apply tries again, since the operator's webhook answers a little later than its pod is ready.
func (r *cnpgRig) apply(manifest string) {
	r.T.Helper()
	r.Await("the operator to take a manifest", func() error {
		if out := r.Paste(`kubectl apply -n "$1" -f -`, manifest, r.Namespace); out.Status != 0 {
			return errors.New(out.Stderr)
		}
		return nil
	})
}

func (r *cnpgRig) kubectl(args ...string) {
	r.T.Helper()
	r.Run("kubectl", append([]string{"--namespace", r.Namespace}, args...)...)
}

func (c pgCluster) apply() {
	c.rig.T.Helper()
	c.rig.apply(fmt.Sprintf(pgManifest, c.name, c.instances, pgImage, c.rig.class, c.size, c.spec))
}

// delete returns once Kubernetes has removed the pods and the claims too.
func (c pgCluster) delete() {
	c.rig.T.Helper()
	c.rig.kubectl("delete", "clusters.postgresql.cnpg.io", c.name, "--ignore-not-found")
	c.awaitNoPod()
	c.rig.Await("the claims of "+c.name+" to go", func() error {
		if left := c.claims(); len(left) > 0 {
			return fmt.Errorf("%v", left)
		}
		return nil
	})
}

func (c pgCluster) claims() (names []string) {
	c.rig.T.Helper()
	claims, err := c.rig.Claims().List(c.rig.Ctx, metav1.ListOptions{LabelSelector: "cnpg.io/cluster=" + c.name})
	c.rig.Must(err)
	for _, claim := range claims.Items {
		names = append(names, claim.Name)
	}
	return names
}

// pods leaves out those of the operator's Jobs.
func (c pgCluster) pods() []corev1.Pod {
	c.rig.T.Helper()
	pods, err := c.rig.Pods().List(c.rig.Ctx, metav1.ListOptions{LabelSelector: "cnpg.io/podRole=instance,cnpg.io/cluster=" + c.name})
	c.rig.Must(err)
	return pods.Items
}

func (c pgCluster) awaitNoPod() {
	c.rig.T.Helper()
	c.rig.Await("the pods of "+c.name+" to go", func() error {
		if left := c.pods(); len(left) > 0 {
			return fmt.Errorf("pod %s", left[0].Name)
		}
		return nil
	})
}

// awaitHealthy returns the name of the primary. The pods are asked too, since the status may be from before a change.
func (c pgCluster) awaitHealthy() string {
	c.rig.T.Helper()
	var status pgStatus
	c.rig.AwaitWithin(pgStartLimit, "Cluster "+c.name+" to be healthy", func() (err error) {
		if status, err = c.rig.status("clusters", c.name); err != nil {
			return err
		}
		pods := c.pods()
		hasAll := len(pods) == c.instances && status.ReadyInstances == c.instances && !slices.ContainsFunc(pods, pgIsDown)
		if !hasAll || status.Phase != "Cluster in healthy state" || status.CurrentPrimary != status.TargetPrimary {
			return fmt.Errorf("%d pods and %+v", len(pods), status)
		}
		return nil
	})
	return status.CurrentPrimary
}

func pgIsDown(pod corev1.Pod) bool {
	isReady := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return !isReady || pod.DeletionTimestamp != nil
}

// nodes has the node of each instance, by its name.
func (c pgCluster) nodes() map[string]string {
	c.rig.T.Helper()
	nodes := map[string]string{}
	for _, pod := range c.pods() {
		nodes[pod.Name] = pod.Spec.NodeName
	}
	return nodes
}

// expectApart fails unless each instance has a node to itself, and there one drive for its data and another for its WAL.
func (c pgCluster) expectApart() {
	c.rig.T.Helper()
	nodes := c.nodes()
	if len(slices.Compact(slices.Sorted(maps.Values(nodes)))) != c.instances {
		c.rig.T.Errorf("instances share a node: %v", nodes)
	}
	for instance := range nodes {
		data, wal := c.rig.AwaitBound(instance), c.rig.AwaitBound(instance+"-wal")
		if base := data.PV.Annotations["anynode.io/base-path"]; base == wal.PV.Annotations["anynode.io/base-path"] {
			c.rig.T.Errorf("the data and the WAL of %s are both in %q", instance, base)
		}
	}
}

// primary connects through the Service, as an application does.
func (c pgCluster) primary() *postgres.Server {
	c.rig.T.Helper()
	service, err := c.rig.Client.CoreV1().Services(c.rig.Namespace).Get(c.rig.Ctx, c.name+"-rw", metav1.GetOptions{})
	c.rig.Must(err)
	return postgres.Connect(c.rig.Scenario, c.name, service.Spec.ClusterIP)
}

// underLoad writes to the Cluster before, during and after a change. Every instance must then have each
// transaction that was acknowledged, in this load or an earlier one. It returns those.
func (c *pgCluster) underLoad(change func()) postgres.Acknowledged {
	c.rig.T.Helper()
	load := c.primary().StartLoad(10)
	change()
	c.awaitHealthy()
	load.AwaitProgress()
	acknowledged := load.Stop()
	c.expectAll(acknowledged)
	return acknowledged
}

// expectAll lets each instance catch up with the primary first.
func (c pgCluster) expectAll(acknowledged postgres.Acknowledged) {
	c.rig.T.Helper()
	written := c.primary().SQL("select pg_current_wal_flush_lsn()")
	for _, pod := range c.pods() {
		db := postgres.Connect(c.rig.Scenario, pod.Name, pod.Status.PodIP)
		c.rig.Await(pod.Name+" to reach "+written, func() error {
			if behind := db.SQL("select pg_last_wal_replay_lsn() where pg_is_in_recovery() and pg_last_wal_replay_lsn() < '" + written + "'"); behind != "" {
				return fmt.Errorf("it is at %s", behind)
			}
			return nil
		})
		db.ExpectAll(acknowledged)
	}
}

// backUp takes the snapshots NAME and NAME-wal.
func (c pgCluster) backUp(name string, online bool) {
	c.rig.T.Helper()
	// A hot backup would otherwise wait for the next one.
	c.primary().SQL("checkpoint")
	configuration := ""
	if online {
		configuration = "onlineConfiguration: {immediateCheckpoint: true}"
	}
	c.rig.apply(fmt.Sprintf(`{apiVersion: postgresql.cnpg.io/v1, kind: Backup, metadata: {name: %s},
  spec: {cluster: {name: %s}, method: volumeSnapshot, online: %t, %s}}`, name, c.name, online, configuration))
	c.rig.AwaitWithin(pgStartLimit, "Backup "+name+" to complete", func() error {
		status, err := c.rig.status("backups", name)
		if status.Phase == "failed" {
			c.rig.T.Fatalf("Backup %s failed: %s", name, status.Error)
		}
		if err == nil && status.Phase != "completed" {
			return fmt.Errorf("%+v", status)
		}
		return err
	})
}
