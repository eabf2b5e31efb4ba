//go:build e2e

package snapshots_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
	"github.com/anynode-storage/anynode/e2e/internal/postgres"
)

func TestVolumesInUseWithTheSnapshotController(t *testing.T) {
	runController(t)
	scenarios := map[string]func(rig){"hopeless": hopelessSnapshotFailsForGood, "twenty": twentyAtOnceLeaveRoom}
	for _, filesystem := range []string{"ext4", "xfs"} {
		scenarios["postgres-"+filesystem] = func(r rig) { r.snapshotPostgres(trial{filesystem: filesystem, rounds: 3}) }
		scenarios["sqlite-"+filesystem] = func(r rig) { r.snapshotSQLite(trial{filesystem: filesystem, rounds: 3}) }
	}
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) { scenario(start(t)) })
	}
}

func everySnapshotOfABusyDatabaseStarts(r rig) {
	r.snapshotPostgres(trial{filesystem: "btrfs", rounds: 5})
}

// trial is a series of snapshots of a database under load.
type trial struct {
	filesystem string
	// gibibytes is the size of a PostgreSQL database. Zero is pgbench's smallest.
	gibibytes, rounds int
	// onlyTimed restores none of the snapshots.
	onlyTimed bool
}

// fill makes a large database of pages that are a tenth full, which are written just once. A snapshot
// has the same work with it, and loading and checking its rows takes a tenth of the time.
func (t trial) fill(db *postgres.Server) {
	if t.gibibytes == 0 {
		db.Fill(1)
		return
	}
	const mebibytesPerUnit = 132
	db.Fill(t.gibibytes<<10/mebibytesPerUnit+1, "--fillfactor=10", "--init-steps=dtgvp")
}

// snapshotPostgres restores each snapshot beside the running server, checks it, and removes it before the next.
func (r rig) snapshotPostgres(t trial) {
	node := harness.NoExecute
	// The disk holds the database with its log, a snapshot and a restored copy. It is sparse.
	class := r.Class(harness.Parameter("paths", r.LoopDisk(node, "disk", t.filesystem, fmt.Sprint(4*t.gibibytes+6, "G")).Path))
	workload := func(name string) harness.Workload {
		return harness.Workload{Name: name, Class: class, Size: "200Mi", Volumes: []string{postgres.Data}, Edits: []harness.PodEdit{r.ScheduleTo(node)}}
	}
	transactions := func(db *postgres.Server) int {
		count, err := strconv.Atoi(db.SQL("select count(*) from pgbench_history"))
		r.Must(err)
		return count
	}
	db := postgres.Start(r.Scenario, workload("db"))
	t.fill(db)
	// A database that has just been loaded has a log of a gigabyte, and all of its pages to write.
	db.SQL("checkpoint")
	load := db.StartLoad(100)
	var times timings
	for i := range t.rounds {
		// Checkpoints write the tables too, and not only the log.
		if load.AwaitProgress(); i%2 == 1 {
			db.Client(`psql -c checkpoint </dev/null >/dev/null 2>&1 &`)
		}
		name, committed := fmt.Sprint("s", i), transactions(db)
		times = append(times, r.timeSnapshot(name, db.Claim(postgres.Data), "anynode"))
		if !t.onlyTimed {
			w := workload("from-" + name)
			r.Claim(w.Claim(postgres.Data), class, from(name), harness.Size(w.Size), harness.On(node))
			restored := postgres.Start(r.Scenario, w)
			r.kubectl("delete", "volumesnapshot", name, "--wait=false")
			restored.ExpectIntact()
			restored.ExpectBalanced()
			if found := transactions(restored); found < committed {
				r.T.Errorf("snapshot %s has %d transactions, and %d were committed before it was asked for", name, found, committed)
			}
			copied := r.AwaitBound(w.Claim(postgres.Data))
			r.kubectl("delete", "statefulset/"+w.Name)
			r.Delete(copied)
		}
		r.kubectl("delete", "volumesnapshot", name, "--ignore-not-found")
		times[i].pauses = r.pauses(name)
	}
	db.ExpectAll(load.Stop())
	if restarts := r.AwaitWorkload(db.Workload).Status.ContainerStatuses[0].RestartCount; restarts > 0 {
		r.T.Errorf("PostgreSQL was restarted %d times", restarts)
	}
	r.T.Logf("PostgreSQL of %s on %s: %s", db.SQL("select pg_size_pretty(pg_database_size('postgres'))"), t.filesystem, times)
}
