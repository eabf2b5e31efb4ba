//go:build e2e && minio

package minio_test

import (
	"fmt"
	"os"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

const (
	// serverProgram is where each node has MinIO, which its pod mounts into a busybox.
	serverProgram  = "/usr/local/bin/minio"
	user, password = "tester", "tester-secret"
)

// tenant is what the operator reads of a Tenant to place its servers and their volumes.
type tenant struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Pools []pool }
}

type pool struct {
	Name                      string
	Servers, VolumesPerServer int
	VolumeClaimTemplate       corev1.PersistentVolumeClaim
	Tolerations               []corev1.Toleration
	NodeSelector              map[string]string
	Affinity                  *corev1.Affinity
	SecurityContext           *corev1.PodSecurityContext
}

func readExample[T any](s *harness.Scenario, name string) (example T) {
	s.T.Helper()
	data, err := os.ReadFile(s.RepoPath("deploy/examples/" + name))
	s.Must(err)
	s.Must(yaml.Unmarshal(data, &example))
	return example
}

// createExampleClass moves the example's /mnt to the scenario's Root, and changes nothing else.
func createExampleClass(s *harness.Scenario) {
	s.T.Helper()
	class := readExample[storagev1.StorageClass](s, "minio-class.yaml")
	class.ObjectMeta = s.ClusterMeta(class.Name)
	class.Parameters["paths"] = strings.ReplaceAll(class.Parameters["paths"], "/mnt", s.Root)
	_, err := s.Client.StorageV1().StorageClasses().Create(s.Ctx, &class, metav1.CreateOptions{})
	s.Must(err)
}

func (t tenant) pool() pool          { return t.Spec.Pools[0] }
func (t tenant) setName() string     { return t.Metadata.Name + "-" + t.pool().Name }
func (t tenant) server(n int) string { return fmt.Sprint(t.setName(), "-", n) }

func (t tenant) claim(server, volume int) string {
	return fmt.Sprint(t.pool().VolumeClaimTemplate.Name, volume, "-", t.server(server))
}

// createServices gives each server a fixed address, since the cluster has no DNS.
func (t tenant) createServices(s *harness.Scenario) (hosts []corev1.HostAlias) {
	s.T.Helper()
	for n := range t.pool().Servers {
		service, err := s.Client.CoreV1().Services(s.Namespace).Create(s.Ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: t.server(n)},
			Spec: corev1.ServiceSpec{
				Selector:                 map[string]string{appsv1.StatefulSetPodNameLabel: t.server(n)},
				Ports:                    []corev1.ServicePort{{Port: 9000}},
				PublishNotReadyAddresses: true,
			},
		}, metav1.CreateOptions{})
		s.Must(err)
		hosts = append(hosts, corev1.HostAlias{IP: service.Spec.ClusterIP, Hostnames: []string{service.Name}})
	}
	return hosts
}

// statefulSet has the names, labels and mounts that the operator gives a pool.
func (t tenant) statefulSet(hosts []corev1.HostAlias) *appsv1.StatefulSet {
	p := t.pool()
	labels := map[string]string{
		"v1.min.io/tenant": t.Metadata.Name, "v1.min.io/pool": p.Name, "v1.min.io/console": t.Metadata.Name + "-console",
	}
	drives := fmt.Sprintf("http://%s-{0...%d}:9000/export{0...%d}", t.setName(), p.Servers-1, p.VolumesPerServer-1)
	server := corev1.Container{
		Name: "minio", Image: harness.Busybox, Command: []string{serverProgram, "server", drives},
		Env: []corev1.EnvVar{
			{Name: "MINIO_ROOT_USER", Value: user}, {Name: "MINIO_ROOT_PASSWORD", Value: password},
			{Name: "MINIO_UPDATE", Value: "off"}, {Name: "MINIO_BROWSER", Value: "off"}, {Name: "HOME", Value: "/tmp"},
		},
		VolumeMounts: []corev1.VolumeMount{{Name: "program", MountPath: serverProgram, ReadOnly: true}},
	}
	var claims []corev1.PersistentVolumeClaim
	for n := range p.VolumesPerServer {
		claim := p.VolumeClaimTemplate
		claim.Name += fmt.Sprint(n)
		claims = append(claims, claim)
		server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: claim.Name, MountPath: fmt.Sprint("/export", n)})
	}
	program := corev1.Volume{Name: "program"}
	program.HostPath = &corev1.HostPathVolumeSource{Path: serverProgram}
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: t.setName()},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(p.Servers)), PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector: &metav1.LabelSelector{MatchLabels: labels}, VolumeClaimTemplates: claims,
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				Containers: []corev1.Container{server}, Volumes: []corev1.Volume{program}, HostAliases: hosts,
				Tolerations: p.Tolerations, NodeSelector: p.NodeSelector, Affinity: p.Affinity, SecurityContext: p.SecurityContext,
				EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(2)),
			}},
		},
	}
}
