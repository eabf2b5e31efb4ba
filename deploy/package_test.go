package deploy_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"
)

// release packages the checkout, and returns the directory and the chart's version.
func release(t *testing.T) (directory, version string) {
	t.Helper()
	var metadata struct{ Version string }
	if err := yaml.Unmarshal([]byte(read(t, chart, "Chart.yaml")), &metadata); err != nil {
		t.Fatal(err)
	}
	directory = t.TempDir()
	run(t, exec.Command("./package", directory))
	return directory, metadata.Version
}

func TestTheManifestIsNotStale(t *testing.T) {
	directory, version := release(t)
	if diff := cmp.Diff(read(t, "anynode.yaml"), read(t, directory, "anynode-"+version+".yaml")); diff != "" {
		t.Errorf("run `make generate` (-committed +rendered):\n%s", diff)
	}
}

func TestNoPackageRunsAnotherVersion(t *testing.T) {
	directory, version := release(t)
	for name, manifest := range map[string]string{
		"chart archive": run(t, template(directory+"/anynode-"+version+".tgz", "")),
		"manifest":      read(t, directory, "anynode-"+version+".yaml"),
		"addon":         run(t, template(directory+"/microk8s-addons/addons/anynode/chart", "")),
	} {
		if image := controller(t, split(t, manifest)).Containers[0].Image; image != "localhost/anynode:"+version {
			t.Errorf("the %s runs %s, not version %s", name, image, version)
		}
	}
}

// The rules are those that `microk8s addons repo add` applies to its clone.
func TestMicrok8sWouldNotRefuseTheAddonRepository(t *testing.T) {
	directory, version := release(t)
	clone := t.TempDir()
	run(t, exec.Command("git", "clone", directory+"/microk8s-addons-"+version+".bundle", clone))

	addons := decode[struct {
		Repository struct {
			Description string
			Addons      []struct {
				Name, Description, Version string
				CheckStatus                string   `json:"check_status"`
				Architectures              []string `json:"supported_architectures"`
			}
		} `json:"microk8s-addons"`
	}](t, read(t, clone, "addons.yaml")).Repository.Addons
	if len(addons) != 1 {
		t.Fatalf("addons: %+v", addons)
	}
	addon := addons[0]
	if addon.Description == "" || addon.Version != version || !slices.Equal(addon.Architectures, []string{"amd64", "arm64"}) {
		t.Errorf("addon: %+v", addon)
	}
	for _, hook := range []string{"enable", "disable"} {
		if info, err := os.Stat(clone + "/addons/" + addon.Name + "/" + hook); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("hook %s is missing or not executable: %v", hook, err)
		}
	}
	deployment, ok := strings.CutPrefix(addon.CheckStatus, "deployment.apps/")
	if !ok {
		t.Fatalf("check_status %q names no Deployment", addon.CheckStatus)
	}
	find[appsv1.Deployment](t, split(t, run(t, template(clone+"/addons/anynode/chart", ""))), "Deployment", deployment)
}
