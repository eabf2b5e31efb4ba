package deploy_test

import (
	"errors"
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
func release(t *testing.T, repository ...string) (directory, version string) {
	t.Helper()
	var metadata struct{ Version string }
	if err := yaml.Unmarshal([]byte(read(t, chart, "Chart.yaml")), &metadata); err != nil {
		t.Fatal(err)
	}
	directory = t.TempDir()
	run(t, exec.Command("./package", append([]string{directory}, repository...)...))
	return directory, metadata.Version
}

func TestTheManifestIsNotStale(t *testing.T) {
	directory, version := release(t)
	if diff := cmp.Diff(read(t, "anynode.yaml"), read(t, directory, "anynode-"+version+".yaml")); diff != "" {
		t.Errorf("run `make generate` (-committed +rendered):\n%s", diff)
	}
}

func TestNoPackageRunsAnotherImage(t *testing.T) {
	const repository = "registry.example:5000/storage/anynode"
	directory, version := release(t, repository)
	for name, manifest := range map[string]string{
		"chart archive": run(t, template(directory+"/anynode-"+version+".tgz", "")),
		"manifest":      read(t, directory, "anynode-"+version+".yaml"),
		"addon":         run(t, template(directory+"/microk8s-addons/addons/anynode/chart", "")),
	} {
		if image := controller(t, split(t, manifest)).Containers[0].Image; image != repository+":"+version || strings.Contains(manifest, "localhost") {
			t.Errorf("the %s runs %s, or names localhost; want %s:%s", name, image, repository, version)
		}
	}
}

func TestReleaseRefusesWhatIsNoRegistryBeforeItBuilds(t *testing.T) {
	for _, registry := range []string{"", "storage", "registry.example/Storage", "registry.example/anynode:1.0"} {
		command := exec.Command("./release", registry)
		// Were it to go on, it would find no program to build or push with.
		command.Env = []string{"PATH=" + onlyPrograms(t, "bash", "dirname")}
		if out, err := command.CombinedOutput(); err == nil || !strings.Contains(string(out), "is not HOST[:PORT][/PATH]") {
			t.Errorf("%q: %v: %s", registry, err, out)
		}
	}
}

func onlyPrograms(t *testing.T, programs ...string) (directory string) {
	t.Helper()
	directory = t.TempDir()
	for _, program := range programs {
		path, err := exec.LookPath(program)
		if err = errors.Join(err, os.Symlink(path, directory+"/"+program)); err != nil {
			t.Fatal(err)
		}
	}
	return directory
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
	// A hook runs only if the files that it sources were packaged too.
	disable := exec.Command(clone + "/addons/anynode/disable")
	disable.Env = append(os.Environ(), "SNAP=testdata/snap")
	run(t, disable)
	deployment, ok := strings.CutPrefix(addon.CheckStatus, "deployment.apps/")
	if !ok {
		t.Fatalf("check_status %q names no Deployment", addon.CheckStatus)
	}
	find[appsv1.Deployment](t, split(t, run(t, template(clone+"/addons/anynode/chart", ""))), "Deployment", deployment)
}
