//go:build e2e

package snapshots_test

import (
	"fmt"
	"os"
	"path"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// transferForEver moves money between accounts, on one connection. In WAL mode, SQLite writes its index of the log through mmap.
const transferForEver = `
sqlite3 /data/bank.db 'pragma journal_mode=wal; create table accounts(id integer primary key, balance, note); create table transfers(id integer primary key);
  insert into accounts select value, 0, randomblob(500) from generate_series(0, 9999); create index by_balance on accounts(balance);'
n=0
while :; do
  n=$((n+1))
  echo "begin; update accounts set balance = balance - $n where id = $((n*7919 % 10000));
    update accounts set balance = balance + $n where id = $((n*104729 % 10000)); insert into transfers values ($n); commit;"
  usleep 2000
done | sqlite3 -cmd '.timeout 60000' -cmd 'pragma wal_autocheckpoint=50' -cmd '.bail on' /data/bank.db`

// auditBank prints "ok", the sum of the balances, the number of transfers that are missing, and the number that are there.
const auditBank = `"$1/sqlite/bin/sqlite3" -cmd '.timeout 60000' "$2/bank.db" "select (select * from pragma_integrity_check) || ' ' ||
  (select sum(balance) from accounts) || ' ' || (select (max(id) - count(*)) || ' ' || count(*) from transfers)"`

// audit reads the database from the node, and returns its number of transfers.
func (r rig) audit(volume harness.Volume) (transfers int, _ error) {
	report, err := r.TrySh(volume.Node, auditBank, r.Root, volume.Path)
	if err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(report, "ok 0 0 %d", &transfers); err != nil {
		return 0, fmt.Errorf("the audit of %s gives %q", volume.Path, report)
	}
	return transfers, nil
}

// installSQLite returns what gives a busybox the program, and the node's C library.
func (r rig) installSQLite(node string) harness.PodEdit {
	r.Run(r.RepoPath("e2e/cluster/tools"), "sqlite")
	r.Sh(node, `mkdir -p "$1"`, r.Root)
	r.Run(os.Getenv("ANYNODE_ENGINE"), "cp", path.Join(os.Getenv("ANYNODE_CACHE"), "tools", "sqlite3-"+os.Getenv("SQLITE_VERSION")), node+":"+r.Root+"/sqlite")
	r.Defer(func() { r.Sh(node, `rm -r "$1/sqlite"`, r.Root) })
	return func(pod *corev1.Pod) {
		container := &pod.Spec.Containers[0]
		container.Env = append(container.Env, corev1.EnvVar{Name: "PATH", Value: "/bin:/sqlite/bin"})
		for host, inPod := range map[string]string{r.Root + "/sqlite": "/sqlite", "/usr/lib": "/lib", "/usr/lib64": "/lib64"} {
			volume := corev1.Volume{Name: "node" + strconv.Itoa(len(pod.Spec.Volumes))}
			volume.HostPath = &corev1.HostPathVolumeSource{Path: host}
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: inPod, ReadOnly: true})
		}
	}
}

func (r rig) snapshotSQLite(t trial) {
	node := harness.NoSchedule
	class := r.Class(harness.Parameter("paths", r.LoopDisk(node, "disk", t.filesystem, "1G").Path))
	r.Claim("bank", class)
	r.Pod("bank", transferForEver, r.installSQLite(node), harness.Mount("bank", "/data"), r.ScheduleTo(node))
	r.AwaitPod("bank", corev1.PodRunning)
	source := r.AwaitBound("bank")
	// The node must not open the database first: its files would be root's.
	r.Await("the pod to write", func() error {
		if log := r.Log("bank"); log != "wal\n50" {
			return fmt.Errorf("it has printed %q", log)
		}
		return nil
	})
	var times timings
	for i := range t.rounds {
		name, committed := fmt.Sprint("s", i), 0
		r.Await("a transfer", func() (err error) { committed, err = r.audit(source); return err })
		times = append(times, r.timeSnapshot(name, "bank", "anynode"))
		restored := r.Provision("from-"+name, class, node, from(name))
		r.kubectl("delete", "volumesnapshot", name, "--wait=false")
		if found, err := r.audit(restored); found < committed || err != nil {
			r.T.Errorf("snapshot %s has %d transfers (%v), and %d were committed before it was asked for", name, found, err, committed)
		}
		r.Delete(restored)
		times[i].pauses = r.pauses(name)
	}
	r.AwaitPod("bank", corev1.PodRunning)
	r.T.Logf("SQLite on %s: %s", t.filesystem, times)
}
