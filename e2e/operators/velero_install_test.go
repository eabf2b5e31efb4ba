//go:build e2e && operators

package operators_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

const (
	veleroCredentials = "[default]\naws_access_key_id=backup\naws_secret_access_key=test-password\n"

	packVelero = `mkdir plugins && mkdir -m 1777 tmp && cp "$1"/velero "$1"/velero-restore-helper . && cp "$1"/velero-plugin-for-aws plugins/`

	// veleroStore is MinIO, in a busybox that gets the program as a mount. Its arguments are the image, the node and the program's path.
	veleroStore = `
{apiVersion: v1, kind: Namespace, metadata: {name: velero}}
---
{apiVersion: v1, kind: Service, metadata: {name: minio, namespace: velero}, spec: {selector: {app: minio}, ports: [{port: 9000}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: minio, namespace: velero}
spec:
  selector: {matchLabels: {app: minio}}
  template:
    metadata: {labels: {app: minio}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: minio
          image: %s
          command: [sh, -ec, "mkdir -p /tmp/objects/velero; exec minio server /tmp/objects"]
          env: [{name: MINIO_ROOT_USER, value: backup}, {name: MINIO_ROOT_PASSWORD, value: test-password}, {name: MINIO_UPDATE, value: "off"}]
          readinessProbe: {httpGet: {path: /minio/health/ready, port: 9000}, periodSeconds: 2, timeoutSeconds: 30}
          volumeMounts: [{name: minio, mountPath: /bin/minio}]
      nodeName: %s
      volumes: [{name: minio, hostPath: {path: %s}}]
`

	// veleroChanges has the node agent tolerate all taints, as the manual asks. The rest suits the test cluster:
	// the server runs beside anynode, the plugin is in its image, and the S3 client is not to look for a cloud.
	veleroChanges = `
resources: [velero.yaml]
patches:
  - target: {kind: DaemonSet}
    patch: |
      - {op: add, path: /spec/template/spec/tolerations, value: [{operator: Exists}]}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/nodeSelector, value: {node-role.kubernetes.io/control-plane: ""}}
      - {op: add, path: /spec/template/spec/tolerations, value: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}
      - {op: remove, path: /spec/template/spec/initContainers}
      - {op: test, path: /spec/template/spec/containers/0/volumeMounts/0/name, value: plugins}
      - {op: remove, path: /spec/template/spec/containers/0/volumeMounts/0}
  - target: {kind: Deployment|DaemonSet}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: AWS_EC2_METADATA_DISABLED, value: "true"}}
`
)

// velero is a scenario in a cluster that has Velero, with MinIO as its store.
type velero struct{ *harness.Scenario }

// installVelero removes it again when the scenario ends.
func installVelero(s *harness.Scenario) velero {
	s.T.Helper()
	v, version := velero{s}, os.Getenv("VELERO_VERSION")
	image := "localhost/velero:" + version
	s.Run(s.RepoPath("e2e/cluster/tools"), "minio", "velero")
	s.PackImage(image, packVelero, filepath.Join(os.Getenv("ANYNODE_CACHE"), "tools", "velero-"+version, "bin"))
	s.Defer(func() { s.Run("velero", "uninstall", "--force") })
	address := v.startStore()

	dir := s.T.TempDir()
	write := func(name, text string) { s.Must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("credentials", veleroCredentials)
	write("kustomization.yaml", veleroChanges)
	write("velero.yaml", s.Run("velero", "install", "--dry-run", "--output=yaml", "--image="+image, "--plugins="+image,
		"--use-node-agent", "--default-volumes-to-fs-backup", "--use-volume-snapshots=false",
		"--velero-pod-cpu-request=10m", // With its usual request, it can be preempted on a small machine, which fails its backup.
		"--provider=aws", "--bucket=velero", "--secret-file="+filepath.Join(dir, "credentials"),
		"--backup-location-config=region=minio,s3ForcePathStyle=true,s3Url=http://"+address+":9000"))
	s.Run("velero", "install", "--crds-only")
	s.Run("kubectl", "apply", "--server-side", "--force-conflicts", "--kustomize", dir)
	v.kubectl("rollout", "status", "daemonset/node-agent")
	v.awaitPhase("backupstoragelocation/default", "Available")
	return v
}

func (v velero) startStore() (address string) {
	v.T.Helper()
	program, err := filepath.EvalSymlinks(filepath.Join(os.Getenv("ANYNODE_CACHE"), "bin", "minio"))
	v.Must(err)
	v.Sh(harness.NoSchedule, `mkdir -p "$1"`, v.Root)
	v.Run(os.Getenv("ANYNODE_ENGINE"), "cp", program, harness.NoSchedule+":"+v.Root+"/minio")
	if out := v.Paste("kubectl apply -f -", fmt.Sprintf(veleroStore, harness.Busybox, harness.NoSchedule, v.Root+"/minio")); out.Status != 0 {
		v.T.Fatal(out.Stderr)
	}
	v.kubectl("rollout", "status", "deployment/minio")
	return v.kubectl("get", "service/minio", "-o=jsonpath={.spec.clusterIP}")
}

// kubectl works in Velero's namespace.
func (v velero) kubectl(args ...string) string {
	v.T.Helper()
	return v.Run("kubectl", append([]string{"--namespace=velero"}, args...)...)
}

// awaitPhase ends the test at once if the object has failed instead.
func (v velero) awaitPhase(object, want string) {
	v.T.Helper()
	v.AwaitWithin(10*time.Minute, object+" to be "+want, func() error {
		time.Sleep(2 * time.Second) // Each look starts a kubectl, and Velero needs the processor.
		phase := v.kubectl("get", object, "-o=jsonpath={.status.phase}")
		if phase == want {
			return nil
		}
		if slices.Contains([]string{"Completed", "Failed", "FailedValidation", "PartiallyFailed"}, phase) {
			v.T.Fatalf("%s is %s, want %s; Velero's errors are:\n%s", object, phase, want, strings.Join(v.logLines("level=error"), "\n"))
		}
		return fmt.Errorf("phase %q", phase)
	})
}

func (v velero) logLines(text string) []string {
	v.T.Helper()
	return slices.DeleteFunc(strings.Split(v.kubectl("logs", "deployment/velero"), "\n"), func(line string) bool { return !strings.Contains(line, text) })
}
