//go:build e2e && operators

package operators_test

import (
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// cnpgRig is a scenario with a Cluster of three instances, and a fourth node to spare.
type cnpgRig struct {
	harness.Exclusive
	class string
	pg    *pgCluster
}

// It follows docs/how-to/databases.md. Each step leaves the Cluster healthy, so any can be
// run without the others: make e2e-operators RUN=CloudNativePG/xfs/Undelete
func TestCloudNativePG(t *testing.T) {
	// The build can take longer than a scenario's command may.
	if out, err := exec.CommandContext(t.Context(), "../cluster/tools", "cloudnative-pg", "postgresql", "busybox").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	harness.RunSnapshotController(t)
	installCNPG(harness.Alone(t).Scenario)
	for _, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			r := startCNPG(t, filesystem)
			r.step("Grow", r.grow)
			r.step("HotBackup", r.recoverHotBackup)
			r.step("ColdBackup", r.recoverColdBackup)
			r.step("ReplicaFromSnapshot", r.addReplicaFromSnapshot)
			r.step("Evacuate", r.evacuatePrimary)
			r.step("MoveSingleInstance", r.moveSingleInstance)
			r.step("MoveHibernated", r.moveHibernated)
			r.step("Undelete", r.undelete)
			r.step("NodeLossByRelease", r.releaseLostInstance)
			r.step("NodeLossByController", r.recreateLostInstance)
		})
	}
}

func startCNPG(t *testing.T, filesystem string) *cnpgRig {
	t.Helper()
	r := &cnpgRig{Exclusive: harness.Alone(t)}
	var small, large harness.Disk
	for _, node := range r.Nodes() {
		// By room alone, the large drive would get every volume.
		small, large = r.LoopDisk(node.Name, "small", filesystem, "6G"), r.LoopDisk(node.Name, "large", filesystem, "24G")
	}
	tainted := []string{harness.ControlPlane, harness.NoSchedule, harness.NoExecute}
	r.class = r.Class(harness.Parameter("paths", small.Path+","+large.Path), func(class *storagev1.StorageClass) {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelHostname, Values: tainted}},
		}}
	})
	r.Defer(func() {
		r.kubectl("delete", "clusters.postgresql.cnpg.io,backups.postgresql.cnpg.io,volumesnapshots", "--all", "--wait=false")
	})
	r.startArchive()
	r.pg = &pgCluster{rig: r, name: "pg", instances: 3, size: "1Gi", spec: "backup: {volumeSnapshot: {className: anynode}, barmanObjectStore: " + pgObjectStore + "}"}
	r.pg.apply()
	r.pg.awaitHealthy()
	r.pg.expectApart()
	if slices.Contains(slices.Collect(maps.Values(r.pg.nodes())), harness.Untainted) {
		t.Errorf("an instance runs on the untainted node: %v", r.pg.nodes())
	}
	r.pg.primary().Fill(1)
	return r
}

// allowSpareNode lets the class use the untainted node from now on.
func (r *cnpgRig) allowSpareNode() {
	r.T.Helper()
	r.kubectl("patch", "storageclass", r.class, "--patch", `{"allowedTopologies": null}`)
}

// step runs a subtest on the scenario, unless an earlier one has failed.
func (r *cnpgRig) step(name string, run func()) {
	outer := r.T
	if outer.Failed() {
		return
	}
	outer.Run(name, func(t *testing.T) {
		r.T = t
		t.Cleanup(func() { r.T = outer })
		run()
	})
}

// other returns a Cluster of one instance that goes when the step ends.
func (r *cnpgRig) other(name, spec string) *pgCluster {
	r.T.Helper()
	c := &pgCluster{rig: r, name: name, instances: 1, size: r.pg.size, spec: spec}
	r.Defer(c.delete)
	c.apply()
	c.awaitHealthy()
	return c
}

// setParameter changes the class until the step ends.
func (r *cnpgRig) setParameter(key, value, former string) {
	r.T.Helper()
	set := func(value string) {
		r.kubectl("annotate", "--overwrite", "storageclass", r.class, "parameters.anynode.io/"+key+"="+value)
	}
	r.Defer(func() { set(former) })
	set(value)
}

func (r *cnpgRig) grow() {
	r.pg.underLoad(func() {
		r.pg.size = "2Gi"
		r.pg.apply()
		for _, claim := range r.pg.claims() {
			r.Await("claim "+claim+" to grow", func() error {
				if size := r.GetClaim(claim).Status.Capacity.Storage().String(); size != r.pg.size {
					return fmt.Errorf("it has %s", size)
				}
				return nil
			})
		}
	})
}

// pgSnapshotsOf is what a Cluster says to start from a Backup's snapshots.
func pgSnapshotsOf(backup string) string {
	const snapshot = "{apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: %s}"
	return fmt.Sprintf("volumeSnapshots: {storage: "+snapshot+", walStorage: "+snapshot+"}", backup, backup+"-wal")
}

func (r *cnpgRig) recoverHotBackup() {
	acknowledged := r.pg.underLoad(func() { r.pg.backUp("hot", true) })
	r.pg.archiveWAL()
	recovered := r.other("from-hot", "bootstrap: {recovery: {source: pg, "+pgSnapshotsOf("hot")+"}}\n"+
		"  externalClusters: [{name: pg, barmanObjectStore: "+pgObjectStore+"}]")
	recovered.expectApart()
	recovered.expectAll(acknowledged)
	recovered.primary().ExpectIntact()
}

// recoverColdBackup uses no archive, so all that the new Cluster has is from the snapshots.
func (r *cnpgRig) recoverColdBackup() {
	earlier := r.pg.underLoad(func() {})
	r.pg.underLoad(func() { r.pg.backUp("cold", false) })
	recovered := r.other("from-cold", "bootstrap: {recovery: {"+pgSnapshotsOf("cold")+"}}")
	recovered.expectApart()
	recovered.expectAll(earlier)
	recovered.primary().ExpectIntact()
}

func (r *cnpgRig) addReplicaFromSnapshot() {
	r.allowSpareNode()
	r.pg.underLoad(func() {
		r.pg.backUp("seed", true)
		r.pg.instances = 4
		r.pg.apply()
	})
	r.pg.expectApart()
	if source := r.GetClaim("pg-4").Spec.DataSource; source == nil || source.Name != "seed" {
		r.T.Errorf("the replica was made from %v, want the snapshot", source)
	}
	added := r.AwaitBound("pg-4")
	r.pg.instances = 3
	r.pg.apply()
	r.pg.awaitHealthy()
	r.AwaitDeleted(added)
}

// expectMoved fails unless the instance runs on another node, and on the data that it had. The operator
// would copy a replica anew if it took its claims for lost, and put the old data aside.
func (r *cnpgRig) expectMoved(c *pgCluster, instance, from string) {
	r.T.Helper()
	c.expectApart()
	volume := r.AwaitBound(instance)
	if volume.Node == from || c.nodes()[instance] != volume.Node {
		r.T.Errorf("%s was on %s, has its data on %s, and runs on %s", instance, from, volume.Node, c.nodes()[instance])
	}
	if held := strings.Fields(r.Sh(volume.Node, `ls "$1"`, volume.Path)); !slices.Equal(held, []string{"pgdata"}) {
		r.T.Errorf("the volume of %s holds %v", instance, held)
	}
}

func (r *cnpgRig) evacuatePrimary() {
	r.allowSpareNode()
	primary := r.pg.awaitHealthy()
	node := r.pg.nodes()[primary]
	r.Defer(func() { r.ExpectPlugin(0, []string{"evacuate", node, "--cancel", "--yes"}) })
	r.pg.underLoad(func() {
		r.T.Log(r.ExpectPlugin(0, []string{"evacuate", node, "--yes"}, "It is safe to drain it").Stdout)
	})
	r.expectMoved(r.pg, primary, node)
}

func (r *cnpgRig) moveSingleInstance() {
	single := r.other("single", "enablePDB: false")
	single.primary().Fill(1)
	node := single.nodes()["single-1"]
	single.underLoad(func() { r.T.Log(r.ExpectPlugin(0, []string{"move", "single-1", "--yes"}).Stdout) })
	r.expectMoved(single, "single-1", node)
}

func (r *cnpgRig) moveHibernated() {
	r.allowSpareNode()
	acknowledged := r.pg.underLoad(func() {})
	primary, before := r.pg.awaitHealthy(), r.pg.nodes()
	r.kubectl("annotate", "--overwrite", "clusters.postgresql.cnpg.io", "pg", "cnpg.io/hibernation=on")
	r.pg.awaitNoPod()
	r.T.Log(r.ExpectPlugin(0, []string{"move", primary, "--yes"}).Stdout)
	r.kubectl("annotate", "--overwrite", "clusters.postgresql.cnpg.io", "pg", "cnpg.io/hibernation=off")
	r.pg.awaitHealthy()
	r.pg.expectAll(acknowledged)
	r.expectMoved(r.pg, primary, before[primary])
	for instance, node := range r.pg.nodes() {
		if instance != primary && node != before[instance] {
			r.T.Errorf("%s has moved too", instance)
		}
	}
}

func (r *cnpgRig) undelete() {
	r.setParameter("keepDeleted", "7d", "none")
	acknowledged := r.pg.underLoad(func() {})
	primary, claims := r.pg.awaitHealthy(), r.pg.claims()
	r.pg.delete()
	r.ExpectPlugin(0, slices.Concat([]string{"undelete", "--yes"}, claims))
	r.pg.apply()
	if now := r.pg.awaitHealthy(); now != primary {
		r.T.Errorf("%s is the primary, and %s was", now, primary)
	}
	r.pg.expectAll(acknowledged)
	r.pg.underLoad(func() {})
}

// loseReplica ends a worker that has a replica, has giveUp deal with its claims, and waits until the operator has made it again.
// It returns the replica's former PVs, once the node is back.
func (r *cnpgRig) loseReplica(giveUp func(claims ...string)) []harness.Volume {
	r.T.Helper()
	r.allowSpareNode()
	primary, pods := r.pg.awaitHealthy(), r.pg.pods()
	pod := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name != primary && pod.Spec.NodeName != harness.ControlPlane })]
	node, old := pod.Spec.NodeName, []harness.Volume{r.AwaitBound(pod.Name), r.AwaitBound(pod.Name + "-wal")}
	var bringBack func()
	r.pg.underLoad(func() {
		bringBack = r.StopKubelet(node)
		r.Kill(&pod)
		r.DeleteNode(node)
		giveUp(old[0].Claim, old[1].Claim)
		r.AwaitWithin(pgStartLimit, "no instance to be left on "+node, func() error {
			if nodes := r.pg.nodes(); slices.Contains(slices.Collect(maps.Values(nodes)), node) {
				return fmt.Errorf("%v", nodes)
			}
			return nil
		})
	})
	r.pg.expectApart()
	bringBack()
	return old
}

func (r *cnpgRig) releaseLostInstance() {
	old := r.loseReplica(func(claims ...string) { r.ExpectPlugin(0, append([]string{"release", "--yes"}, claims...)) })
	for _, volume := range old {
		r.AwaitDeleted(volume)
	}
}

func (r *cnpgRig) recreateLostInstance() {
	r.Reconfigure("--set", "nodeLoss.enabled=true", "--set", "goneGracePeriod=5s")
	r.setParameter("onNodeLoss", "recreate", "wait")
	for _, volume := range r.loseReplica(func(...string) {}) {
		r.ExpectPlugin(0, []string{"purge", volume.PV.Name, "--yes"})
		r.AwaitDeleted(volume)
	}
}
