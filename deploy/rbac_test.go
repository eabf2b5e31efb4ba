package deploy_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
)

func TestTheControllerCannotWritePodsElsewhereOrReadSecrets(t *testing.T) {
	objects := render(t, everyFeature)
	for _, rule := range find[rbacv1.ClusterRole](t, objects, "ClusterRole", "anynode").Rules {
		writes := slices.ContainsFunc(rule.Verbs, func(verb string) bool {
			return verb != "get" && verb != "list" && verb != "watch"
		})
		for _, resource := range rule.Resources {
			if writes && !slices.Contains([]string{"events", "nodes", "pods/eviction", "storageclasses"}, resource) && !strings.HasPrefix(resource, "persistentvolume") {
				t.Errorf("%s can be written cluster-wide", resource)
			}
		}
	}
	for _, o := range objects {
		if strings.HasSuffix(o.Kind, "Role") && strings.Contains(o.text, "*") {
			t.Errorf("%s %s has a wildcard", o.Kind, o.Name)
		}
	}
	for _, rule := range slices.Concat(
		find[rbacv1.Role](t, objects, "Role", "anynode").Rules, find[rbacv1.ClusterRole](t, objects, "ClusterRole", "anynode").Rules,
	) {
		if slices.Contains(rule.Resources, "secrets") && !slices.Equal(rule.Verbs, []string{"create"}) {
			t.Errorf("the controller may %v secrets", rule.Verbs)
		}
	}
}

func TestNoRightComesWithoutItsFeature(t *testing.T) {
	plain, full := run(t, template(chart, "")), run(t, template(chart, everyFeature))
	for _, text := range []string{"csistoragecapacities", "local-path-config", "daemonsets", "[storageclasses]\n    verbs: [patch]", "kind: CSIDriver", "kind: Service\n", "monitoring.coreos.com"} {
		if strings.Contains(plain, text) || !strings.Contains(full, text) {
			t.Errorf("%q must come with its feature, and only then", text)
		}
	}
	driver := find[storagev1.CSIDriver](t, split(t, full), "CSIDriver", "local.anynode.io").Spec
	if !*driver.StorageCapacity || *driver.AttachRequired {
		t.Errorf("CSIDriver: %v", &driver)
	}
}

func TestHelpersGetNoRightAndNoToken(t *testing.T) {
	objects := render(t, everyFeature)
	if mount := find[corev1.ServiceAccount](t, objects, "ServiceAccount", "anynode-helper").AutomountServiceAccountToken; mount == nil || *mount {
		t.Error("the helpers' token is mounted")
	}
	for _, o := range objects {
		if strings.HasSuffix(o.Kind, "RoleBinding") && strings.Contains(o.text, "anynode-helper") {
			t.Errorf("%s %s names the helpers", o.Kind, o.Name)
		}
	}
}

func TestClaimsAndPodsCanBeDeletedOnlyWithNodeLoss(t *testing.T) {
	for values, want := range map[string]bool{"": false, "nodeLoss: {enabled: true}": true} {
		objects := render(t, values)
		deletes := slices.ContainsFunc(find[rbacv1.ClusterRole](t, objects, "ClusterRole", "anynode").Rules, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Verbs, "delete") && (slices.Contains(rule.Resources, "pods") || slices.Contains(rule.Resources, "persistentvolumeclaims"))
		})
		flagged := slices.ContainsFunc(objects, func(o object) bool { return strings.Contains(o.text, "--recreate-on-node-loss=true") })
		if deletes != want || flagged != want {
			t.Errorf("with %q, the right is given: %t, and the flag: %t", values, deletes, flagged)
		}
	}
}

func TestNodesCanBePatchedOnlyWithProtectNodes(t *testing.T) {
	for values, want := range map[string][]string{"": {"get", "list", "watch", "patch"}, "protectNodes: false": {"get", "list", "watch"}} {
		objects := render(t, values)
		var verbs []string
		for _, rule := range find[rbacv1.ClusterRole](t, objects, "ClusterRole", "anynode").Rules {
			if slices.Contains(rule.Resources, "nodes") {
				verbs = append(verbs, rule.Verbs...)
			}
		}
		flagged := slices.ContainsFunc(objects, func(o object) bool { return strings.Contains(o.text, "--protect-nodes=true") })
		if !slices.Equal(verbs, want) || flagged != slices.Contains(want, "patch") {
			t.Errorf("with %q, the controller may %v nodes, and has the flag: %t", values, verbs, flagged)
		}
	}
}
