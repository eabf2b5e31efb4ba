//go:build e2e && operators

package operators_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// The operator needs a WAL archive to recover a hot backup, and to make a replica from a snapshot.
// No volume of anynode has a part in that, so a pod that keeps files stands in for Barman and its object store.

// pgArchiveClients writes the programs that the operator calls. Their last arguments are the server's name and the files.
const pgArchiveClients = `
cat >bin/barman-cloud-wal-archive <<'END'
#!/bin/sh
shift $(($# - 2))
[ "$({ echo "put $1-${2##*/}"; cat "$2"; } | nc archive 9000)" = stored ]
END
cat >bin/barman-cloud-wal-restore <<'END'
#!/bin/sh
shift $(($# - 3))
echo "get $1-$2" | nc archive 9000 >"$3" || exit 2
[ -s "$3" ] || { rm "$3"; exit 1; }
END
echo '#!/bin/sh' >bin/barman-cloud-check-wal-archive
chmod 755 bin/barman-cloud-*
`

const pgArchiveServer = `
cd /tmp
cat >serve <<'END'
read -r verb name
case $verb in
  put) cat >"$name.part" && mv "$name.part" "$name" && echo stored ;;
  get) [ ! -e "$name" ] || cat "$name" ;;
esac
END
exec nc -ll -p 9000 -e sh serve`

// pgObjectStore is what a Cluster says to use the archive.
const pgObjectStore = `{destinationPath: "s3://archive", serverName: pg, s3Credentials: {inheritFromIAMRole: true}}`

func (r *cnpgRig) startArchive() {
	r.T.Helper()
	r.Pod("archive", pgArchiveServer, r.ScheduleTo(harness.ControlPlane), func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": "archive"} })
	r.Apply(`{apiVersion: v1, kind: Service, metadata: {name: archive}, spec: {selector: {app: archive}, ports: [{port: 9000}]}}`)
	r.AwaitPod("archive", corev1.PodRunning)
}

// archiveWAL returns once all that has been written so far is in the archive.
func (c pgCluster) archiveWAL() {
	c.rig.T.Helper()
	db := c.primary()
	last := db.SQL("select pg_walfile_name(pg_switch_wal())")
	c.rig.Await("WAL file "+last+" to be archived", func() error {
		if archived := db.SQL("select last_archived_wal from pg_stat_archiver"); archived < last {
			return fmt.Errorf("the last one is %q", archived)
		}
		return nil
	})
}
