// Package postgres runs a real PostgreSQL server in a scenario.
//
// The cluster reaches no registry, so the programs are copied onto the nodes, and a busybox pod mounts them.
package postgres

import (
	"fmt"
	"os"
	"path"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// The volumes that a server can have.
const (
	Data = "data"
	WAL  = "wal"
)

// clientNode runs the client programs. No scenario stops it.
var clientNode = harness.ControlPlane

// original is where the programs were installed. They have that path built in, so a pod gets them there too.
var original = path.Join(os.Getenv("ANYNODE_CACHE"), "tools", "postgres-"+os.Getenv("POSTGRESQL_VERSION"))

var programs = "/opt/postgresql-" + os.Getenv("POSTGRESQL_VERSION")

// serve makes a database cluster unless the volume has one. SIGINT is the shutdown that does not wait for clients.
const serve = `
if [ ! -e /data/pg/PG_VERSION ]; then
  initdb -D /data/pg -U postgres --auth=trust --locale=C --no-sync $([ ! -d /wal ] || echo --waldir=/wal/pg)
  echo 'host all all all trust' >>/data/pg/pg_hba.conf
fi
postgres -D /data/pg -h '*' -k /tmp -c dynamic_shared_memory_type=sysv &
trap 'kill -INT $!; wait $!; exit' TERM
wait $!`

// Server is a StatefulSet of one PostgreSQL, behind a Service.
type Server struct {
	harness.Workload
	s       *harness.Scenario
	address string
	// connectSeconds bounds each client's wait for a connection.
	connectSeconds int
}

// Start deploys a server with the volume Data, or Data and WAL, and waits until it answers.
// Of the workload, the caller gives all but the script. A claim that exists already is used, with its database.
func Start(s *harness.Scenario, w harness.Workload) *Server {
	s.T.Helper()
	install(s)
	w.Script, w.Edits = serve, append([]harness.PodEdit{harness.Graceful, mountPrograms}, w.Edits...)
	service, err := s.Client.CoreV1().Services(s.Namespace).Create(s.Ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{harness.WorkloadLabel: w.Name}, Ports: []corev1.ServicePort{{Port: 5432}}},
	}, metav1.CreateOptions{})
	s.Must(err)
	s.Deploy(w)
	server := &Server{Workload: w, s: s, address: service.Spec.ClusterIP, connectSeconds: 2}
	server.AwaitReady()
	return server
}

// Connect waits until a server that something else runs lets the user postgres in. Loads of one name add up what was acknowledged.
func Connect(s *harness.Scenario, name, address string) *Server {
	s.T.Helper()
	connecting.Do(func() { install(s) })
	// Such a server uses TLS, which is slow on a busy machine.
	server := &Server{Workload: harness.Workload{Name: name}, s: s, address: address, connectSeconds: 20}
	server.AwaitReady()
	return server
}

// connecting saves each further Connect a look at every node, of which one may be down by then.
var connecting sync.Once

var installing sync.Mutex

func install(s *harness.Scenario) {
	s.T.Helper()
	installing.Lock()
	defer installing.Unlock()
	s.Run(s.RepoPath("e2e/cluster/tools"), "postgresql")
	for _, node := range s.Nodes() {
		if s.Exists(node.Name, programs) {
			continue
		}
		staged := programs + "." + s.Namespace
		s.Run(os.Getenv("ANYNODE_ENGINE"), "cp", original, node.Name+":"+staged)
		// initdb refuses a user without a name. Another run may have been quicker to install.
		s.Sh(node.Name, `echo "postgres:x:$3:$3::/tmp:/bin/sh" >"$1/passwd"; mv -T "$1" "$2" || rm -r "$1"`, staged, programs, fmt.Sprint(harness.User))
	}
}

// mountPrograms also gives the pod the node's C library, which they load.
func mountPrograms(pod *corev1.Pod) {
	container := &pod.Spec.Containers[0]
	container.Env = append(container.Env, corev1.EnvVar{Name: "PATH", Value: programs + "/bin:/bin"})
	for i, mount := range []struct{ host, pod string }{
		{programs, programs}, {programs, original}, {programs + "/passwd", "/etc/passwd"}, {"/usr/lib", "/lib"}, {"/usr/lib64", "/lib64"},
	} {
		volume := corev1.Volume{Name: fmt.Sprint("node", i)}
		volume.HostPath = &corev1.HostPathVolumeSource{Path: mount.host}
		pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: mount.pod, ReadOnly: true})
	}
}

// TryClient runs a bash script in which psql, pgbench and the other client programs reach the server.
func (db *Server) TryClient(script string, args ...string) (string, error) {
	settings := fmt.Sprintf("export PATH=%s/bin:$PATH PGHOST=%s PGUSER=postgres PGCONNECT_TIMEOUT=%d\n", programs, db.address, db.connectSeconds)
	return db.s.TrySh(clientNode, settings+script, args...)
}

// Client is TryClient for a script that must succeed.
func (db *Server) Client(script string, args ...string) string {
	db.s.T.Helper()
	out, err := db.TryClient(script, args...)
	db.s.Must(err)
	return out
}

// SQL runs statements in one session, and returns their rows, one on each line.
func (db *Server) SQL(statements string) string {
	db.s.T.Helper()
	return db.Client(`psql -qAt -v ON_ERROR_STOP=1 -c "$1"`, statements)
}

// AwaitReady waits until the server answers.
func (db *Server) AwaitReady() {
	db.s.T.Helper()
	db.s.Await("PostgreSQL "+db.Name+" to answer", func() error {
		_, err := db.TryClient(`psql -c 'select 1'`)
		return err
	})
}

// ExpectIntact has pg_amcheck read every table and index, and compare the two.
func (db *Server) ExpectIntact() {
	db.s.T.Helper()
	db.Client(`pg_amcheck --install-missing --heapallindexed postgres >&2`)
}
