//go:build e2e

package snapshots_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// The cluster reaches no registry, so a busybox gets each program, and the node's C library, as mounts.
const (
	programMounts = `
- {name: programs, mountPath: /bin/restic, subPath: restic}
- {name: programs, mountPath: /bin/minio, subPath: minio}
- {name: programs, mountPath: /bin/kubectl, subPath: kubectl}
- {name: lib, mountPath: /lib}
- {name: lib64, mountPath: /lib64}`
	programVolumes = `
- {name: programs, hostPath: {path: ROOT/bin}}
- {name: lib, hostPath: {path: /usr/lib}}
- {name: lib64, hostPath: {path: /usr/lib64}}`

	objectStore = `
apiVersion: batch/v1
kind: Job
metadata: {name: minio}
spec:
  template:
    metadata: {labels: {app: minio}}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - name: minio
          image: restic/restic:0.18.1
          command: [minio, server, /tmp/objects]
          env: [{name: MINIO_ROOT_USER, value: backup}, {name: MINIO_ROOT_PASSWORD, value: test-password}, {name: MINIO_UPDATE, value: "off"}]
          readinessProbe: {httpGet: {path: /minio/health/ready, port: 9000}, periodSeconds: 1}
          volumeMounts:
      volumes:
`
	describeFiles = `cd "$1" && find . -mindepth 1 -printf '%p %y %U:%G %m %l\n' | sort && cat closed/file`
)

// applyExample applies an example as it is written, but for its image, and with each of the old texts replaced by the new one after it.
func (r rig) applyExample(name string, oldNew ...string) {
	r.T.Helper()
	example, err := os.ReadFile(r.RepoPath("deploy/examples/" + name))
	r.Must(err)
	r.applyWithPrograms(strings.NewReplacer(oldNew...).Replace(string(example)))
}

var image = regexp.MustCompile(`image: (restic/restic:` + regexp.QuoteMeta(os.Getenv("RESTIC_VERSION")) + `|alpine/kubectl:\S+)`)

func (r rig) applyWithPrograms(manifest string) {
	r.T.Helper()
	manifest = image.ReplaceAllString(manifest, "image: "+harness.Busybox)
	manifest = addItems(manifest, "volumeMounts", programMounts)
	r.Apply(addItems(manifest, "volumes", strings.ReplaceAll(programVolumes, "ROOT", r.Root)))
}

// addItems puts the items at the start of each list of that name.
func addItems(manifest, list, items string) string {
	return regexp.MustCompile(`(?m)^( *)`+list+`:$`).ReplaceAllString(manifest, "$0"+strings.ReplaceAll(items, "\n", "\n${1}  "))
}

func (r rig) install(program string, nodes ...string) {
	path, err := filepath.EvalSymlinks(filepath.Join(os.Getenv("ANYNODE_CACHE"), "bin", program))
	r.Must(err)
	for _, node := range nodes {
		r.Sh(node, `mkdir -p "$1/bin"`, r.Root)
		r.Run(os.Getenv("ANYNODE_ENGINE"), "cp", path, node+":"+r.Root+"/bin/"+program)
	}
}

func TestResticSavesARunningClaimOnExt4AndBringsItBack(t *testing.T) {
	harness.Slow(t)
	r, node := rig{harness.Shared(t)}, harness.NoExecute
	r.Run(r.RepoPath("e2e/cluster/tools"), "minio", "restic")
	r.install("minio", harness.Untainted, node)
	r.install("restic", harness.Untainted, node)
	r.applyWithPrograms(objectStore)
	r.await("job/minio", ".status.ready", "1")
	address := r.kubectl("get", "pods", "--selector=app=minio", "-o=jsonpath={.items[0].status.podIP}")
	r.kubectl("create", "secret", "generic", "restic", "--from-literal=RESTIC_REPOSITORY=s3:http://"+address+":9000/backups",
		"--from-literal=RESTIC_PASSWORD=secret", "--from-literal=AWS_ACCESS_KEY_ID=backup", "--from-literal=AWS_SECRET_ACCESS_KEY=test-password")

	class := r.Class(harness.Parameter("paths", r.LoopDisk(node, "ext4", "ext4", "256M").Path), harness.Parameter("keepDeleted", "1d"))
	r.Claim("data", class, harness.Size("1Gi"))
	r.Pod("db", "mkdir -m 700 /data/closed; echo orders >/data/closed/file; ln -s closed/file /data/link; "+
		"while :; do date >>/data/log; sleep 0.1; done",
		harness.Mount("data", "/data"), r.ScheduleTo(node))
	r.AwaitPod("db", corev1.PodRunning)
	source := r.AwaitBound("data")
	r.applyExample("restic/backup.yaml", "storageClassName: anynode", "storageClassName: "+class)
	r.kubectl("create", "job", "tonight", "--from=cronjob/backup")
	r.await("job/tonight", ".status.succeeded", "1")
	want := r.Sh(node, describeFiles, source.Path)

	r.T.Log("The clone goes with the Job, whatever its class keeps.")
	clone := r.AwaitBound(r.kubectl("get", "pods", "--selector=job-name=tonight", "-o=jsonpath={.items[0].metadata.name}") + "-data")
	r.kubectl("delete", "job/tonight")
	r.AwaitDeleted(clone)

	r.T.Log("The volume is lost.")
	r.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/keepDeleted=none")
	r.DeletePod("db")
	r.Delete(source)
	r.applyExample("restic/restore.yaml", "storageClassName: anynode", "storageClassName: "+r.Class())
	r.await("job/restore", ".status.succeeded", "1")
	restored := r.AwaitBound("data")
	if got := r.Sh(restored.Node, describeFiles, restored.Path); got != want {
		r.T.Errorf("the claim came back with\n%s\nwant\n%s", got, want)
	}
}
