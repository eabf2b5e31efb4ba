//go:build e2e && operators

package operators_test

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// cnpgKustomization changes the released manifest only so far as a small, busy machine without a registry needs it.
const cnpgKustomization = `
resources: [manifest.yaml]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: cnpg-controller-manager, namespace: cnpg-system}
      spec:
        template:
          spec:
            nodeSelector: {node-role.kubernetes.io/control-plane: ""}
            tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
            containers:
              - name: manager
                image: "%[1]s"
                imagePullPolicy: Never
                args: [controller, --webhook-port=9443]
                env: [{name: OPERATOR_IMAGE_NAME, value: "%[1]s"}]
                resources: {limits: null}
                startupProbe: {failureThreshold: 60, periodSeconds: 3, timeoutSeconds: 10}
                readinessProbe: {timeoutSeconds: 10}
                livenessProbe: null
`

// pgImageFiles are PostgreSQL at the path that its programs have built in, a shell, the libraries that those load, and the operator's user.
const pgImageFiles = `
postgres=$1 busybox=$(command -v busybox)
mkdir -p ".$postgres" bin etc usr/local
cp -a "$postgres"/{bin,lib,share} ".$postgres"
ln -s "$postgres/bin" usr/local/bin
cp "$busybox" bin/busybox
ln -s busybox bin/sh
for program in cat nc rm; do ln -s busybox "bin/$program"; done
{ ldd "$busybox" "$postgres"/bin/* "$postgres"/lib/*.so 2>/dev/null || true; } |
  grep -oE '[[:space:]]/(usr/)?lib[^ ]*' | sort -u | xargs cp -L --parents -t .
echo 'postgres:x:26:26::/var/lib/postgresql:/bin/sh' >etc/passwd
` + pgArchiveClients

// pgImage has a tag that starts with the version, which the operator reads from it.
var pgImage = fmt.Sprintf("localhost/postgresql:%s-%x", os.Getenv("POSTGRESQL_VERSION"), crc32.ChecksumIEEE([]byte(pgImageFiles)))

// installCNPG runs the operator until the scenario ends.
func installCNPG(s *harness.Scenario) {
	s.T.Helper()
	version, tools := os.Getenv("CLOUDNATIVE_PG_VERSION"), filepath.Join(os.Getenv("ANYNODE_CACHE"), "tools")
	built, image := filepath.Join(tools, "cloudnative-pg-"+version), "localhost/cloudnative-pg:"+version
	s.InstallDNS()
	s.PackImage(image, `install -D "$1" "operator/manager_$2"; ln -s "operator/manager_$2" manager`, filepath.Join(built, "manager"), runtime.GOARCH)
	s.PackImage(pgImage, pgImageFiles, filepath.Join(tools, "postgres-"+os.Getenv("POSTGRESQL_VERSION")))

	dir := s.T.TempDir()
	s.Run("cp", filepath.Join(built, "manifest.yaml"), dir)
	s.Must(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), fmt.Appendf(nil, cnpgKustomization, image), 0o600))
	s.Defer(func() {
		if s.T.Failed() {
			log, err := s.TryRun("kubectl", "logs", "--namespace=cnpg-system", "deployment/cnpg-controller-manager", "--tail=30")
			s.T.Log("the operator's log ends:\n", log, err)
		}
		s.Run("kubectl", "delete", "--kustomize", dir, "--ignore-not-found")
	})
	s.Run("kubectl", "apply", "--server-side", "--force-conflicts", "--kustomize", dir)
	s.Run("kubectl", "rollout", "status", "--namespace=cnpg-system", "deployment/cnpg-controller-manager", "--timeout=4m")
}
