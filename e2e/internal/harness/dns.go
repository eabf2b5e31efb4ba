package harness

import (
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dnsManifest puts one server behind the address that kubeadm tells the kubelets. It knows the cluster's own names, and asks no other server.
const dnsManifest = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: e2e-coredns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns}
data:
  Corefile: |
    cluster.local:5353 {
      kubernetes
      ready
    }
    .:5353 {
      template ANY ANY {
        rcode NXDOMAIN
      }
    }
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns}
spec:
  clusterIP: 10.96.0.10
  selector: {app: coredns}
  ports:
    - {name: udp, port: 53, targetPort: 5353, protocol: UDP}
    - {name: tcp, port: 53, targetPort: 5353, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns}
spec:
  selector: {matchLabels: {app: coredns}}
  template:
    metadata: {labels: {app: coredns}}
    spec:
      serviceAccountName: coredns
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - name: coredns
          image: IMAGE
          command: [/coredns, -conf, /config/Corefile]
          resources: {requests: {cpu: 100m}}
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 5, timeoutSeconds: 10}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: coredns}}]
`

// InstallDNS lets pods find Services by name, and leaves the server in the cluster. With kind's own node image it is there already.
func (s *Scenario) InstallDNS() {
	s.T.Helper()
	if Gone(s.Client.AppsV1().Deployments(metav1.NamespaceSystem).Get(s.Ctx, "coredns", metav1.GetOptions{})) == nil {
		image := "localhost/coredns:" + os.Getenv("COREDNS_VERSION")
		s.Run(s.RepoPath("e2e/cluster/tools"), "coredns")
		s.PackImage(image, `cp "$(command -v coredns)" coredns`)
		if out := s.Paste(`kubectl apply -n kube-system -f -`, strings.Replace(dnsManifest, "IMAGE", image, 1)); out.Status != 0 {
			s.T.Fatal(out.Stderr)
		}
	}
	s.Run("kubectl", "rollout", "status", "--namespace", metav1.NamespaceSystem, "deployment/coredns", "--timeout=3m")
}
