package deploy_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	storagev1 "k8s.io/api/storage/v1"
)

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		`toleration: []`:                                          "toleration",
		`image: {repo: anynode}`:                                  "repo",
		`image: {repository: "anynode:1"}`:                        "repository",
		`image: {tag: 1.10}`:                                      "put it in quotes",
		`helper: {tolerations: []}`:                               "tolerations",
		`helper: {resources: {request: {cpu: 1}}}`:                "request",
		`resources: {limits: {memory: 1GB}}`:                      "memory",
		`takeover: {provisoner: openebs.io/local}`:                "provisoner",
		`tolerations: [{key: a, operator: Equals, value: b}]`:     "operator",
		`tolerations: [{key: a, effect: NoScheduled}]`:            "effect",
		`tolerations: [{key: a, efect: NoSchedule}]`:              "efect",
		`tolerations: [{key: a, operator: Exists, value: b}]`:     "value",
		`tolerations: [{effect: NoSchedule}]`:                     "key",
		`tolerations: [{key: a, tolerationSeconds: 5}]`:           "effect",
		`forbiddenTaints: ["a=b:NoSchedule"]`:                     "forbiddenTaints",
		`goneGracePeriod: 1M`:                                     "goneGracePeriod",
		`classes: [{reclaimPolicy: Recycle}]`:                     "reclaimPolicy",
		`classes: [{isDefault: true}]`:                            "isDefault",
		`classes: [{parameters: {path: /mnt}}]`:                   `unknown parameter "path"`,
		`classes: [{parameters: {mode: 0770}}]`:                   "mode as 504",
		`classes: [{parameters: {quota: off}}]`:                   "quota as false",
		`classes: [{name: a}, {name: a}]`:                         `two are named "a"`,
		`classes: [{default: true}, {name: fast, default: true}]`: "anynode and fast",
	} {
		out, err := template(chart, values).CombinedOutput()
		if err == nil {
			t.Errorf("%s was accepted", values)
		} else if !strings.Contains(string(out), want) {
			t.Errorf("%s: the error lacks %q: %s", values, want, out)
		}
	}
}

func TestTheSchemaDoesNotRefuseAParentChart(t *testing.T) {
	parent := t.TempDir()
	if err := os.CopyFS(parent+"/charts/anynode", os.DirFS(chart)); err != nil {
		t.Fatal(err)
	}
	write(t, parent+"/Chart.yaml", `{apiVersion: v2, name: parent, version: 1.0.0,
  dependencies: [{name: anynode, version: "*", alias: disks, condition: disks.enabled}]}`)
	objects := split(t, run(t, template(parent, `{global: {region: north}, disks: {enabled: true, priorityClassName: storage}}`)))
	if got := controller(t, objects).PriorityClassName; got != "storage" {
		t.Errorf("priority class %q", got)
	}
}

func TestNoValueIsLostOnItsWayToAFlag(t *testing.T) {
	got := controller(t, render(t, `
image: {tag: v1, pullPolicy: Never}
imagePullSecrets: [{name: a}, {name: b}]
logLevel: 4
extraArgs: [--kube-api-qps=99]
forbiddenTaints: [one, example.com/two]
goneGracePeriod: 0s
moves: {gracePeriod: 1h, bandwidthLimit: 50Mi, maxPause: 30s, parallel: 2}
takeover: {provisioner: microk8s.io/hostpath}
capacity: {enabled: true}
helper:
  labels: {kuma.io/sidecar-injection: null, backup: false}
  annotations: {note: 'a=b, "c": {d}'}
  resources: {requests: {cpu: 0.1, memory: 16000000}, limits: {memory: 64Mi}}
  priorityClassName: storage
  seLinuxType: spc_t
  startTimeout: 30s
`)).Containers[0].Args
	want := []string{
		"--answer-ip=$(POD_IP)",
		"--deployment=anynode",
		"--forbidden-taints=one,example.com/two",
		"--gone-grace-period=0s",
		"--helper-annotation=consul.hashicorp.com/connect-inject=false",
		"--helper-annotation=linkerd.io/inject=disabled",
		`--helper-annotation=note=a=b, "c": {d}`,
		"--helper-image-pull-policy=Never",
		"--helper-image=localhost/anynode:v1",
		"--helper-label=backup=false",
		"--helper-label=sidecar.istio.io/inject=false",
		"--helper-limits=memory=64Mi",
		"--helper-priority-class=storage",
		"--helper-pull-secrets=a,b",
		"--helper-requests=cpu=0.1,memory=16000000",
		"--helper-selinux-type=spc_t",
		"--helper-service-account=anynode-helper",
		"--helper-start-timeout=30s",
		"--kube-api-qps=99",
		"--move-bandwidth-limit=50Mi",
		"--move-grace-period=1h",
		"--move-max-pause=30s",
		"--move-parallel=2",
		"--protect-nodes=true",
		"--publish-capacity=true",
		"--takeover-provisioner=microk8s.io/hostpath",
		"--v=4",
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNoSettingOfAClassIsLost(t *testing.T) {
	got := find[storagev1.StorageClass](t, render(t, `
classes:
  - name: plain
  - name: fast
    default: true
    reclaimPolicy: Retain
    volumeBindingMode: Immediate
    allowVolumeExpansion: false
    annotations: {tier: 1}
    mountOptions: [noatime]
    allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
    parameters:
      Paths: [/mnt/a, /mnt/b]
      nodePaths: [{paths: /mnt/c}]
      pathPattern: "{{ .PVName }}"
      owner: 1000000
      mode: "0770"
      requireMount: true
      overcommit: 1.5
`), "StorageClass", "fast")
	want := decode[storagev1.StorageClass](t, `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast, annotations: {tier: "1", storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: local.anynode.io
reclaimPolicy: Retain
volumeBindingMode: Immediate
allowVolumeExpansion: false
mountOptions: [noatime]
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
parameters:
  Paths: /mnt/a,/mnt/b
  nodePaths: "- paths: /mnt/c"
  pathPattern: "{{ .PVName }}"
  owner: "1000000"
  mode: "0770"
  requireMount: "true"
  overcommit: "1.5"
`)
	got.Labels = nil
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Helm replaces a list, so `--set classes[0].default=true` drops the rest of the entry. Were the class to differ
// for it, the upgrade would fail on an immutable field.
func TestSettingOneFieldOfTheClassChangesNoOther(t *testing.T) {
	want := find[storagev1.StorageClass](t, render(t, ""), "StorageClass", "anynode")
	got := find[storagev1.StorageClass](t, render(t, `classes: [{default: true}]`), "StorageClass", "anynode")
	want.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestABlankKeyOfAClassIsOneThatIsLeftOut(t *testing.T) {
	want := find[storagev1.StorageClass](t, render(t, ""), "StorageClass", "anynode")
	got := find[storagev1.StorageClass](t, render(t, `
classes:
  - parameters:
    mountOptions:
    allowedTopologies:
    labels:
    annotations:
`), "StorageClass", "anynode")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEmptiedValuesDoNotBreakTheChart(t *testing.T) {
	pod := controller(t, render(t, `{classes: [], tolerations: null, nodeSelector: null, resources: null, podLabels: null,
  podAnnotations: null, priorityClassName: "", podSecurityContext: null, extraArgs: null, forbiddenTaints: null,
  helper: {labels: null, annotations: null, resources: null}}`))
	if pod.Tolerations != nil || pod.NodeSelector != nil || pod.PriorityClassName != "" || pod.SecurityContext != nil {
		t.Errorf("defaults remain in %+v", pod)
	}
}

func TestHelmLintFindsNothing(t *testing.T) {
	run(t, exec.Command("helm", "lint", "--strict", chart))
}
