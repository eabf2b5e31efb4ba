package dialect

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

const (
	rancherName         = "rancher.io/local-path"
	rancherSelectedNode = "local.path.provisioner/selected-node"
)

// rancherStockPaths are those of the manifest and the chart, of kind, and of k3s.
var rancherStockPaths = []string{"/opt/local-path-provisioner", "/var/local-path-provisioner", "/var/lib/rancher/k3s/storage"}

// rancher is Rancher's local-path-provisioner, which k3s and kind ship.
type rancher struct{ name string }

func (rancher) Program() string { return "local-path-provisioner" }

func (r rancher) Namespaces() []string {
	if r.name == rancherName {
		return []string{"local-path-storage", metav1.NamespaceSystem}
	}
	// What is in kube-system is likely k3s' own, running beside the chart's.
	return []string{"local-path-storage"}
}

func (r rancher) IsController(workload *Workload) bool {
	container := containerOf(workload, r.Program())
	if container == nil {
		return false
	}
	if name := flagOf(container, "provisioner-name"); name != "" {
		return name == r.name
	}
	name, known := envOf(container, "PROVISIONER_NAME")
	return !known || cmp.Or(name, rancherName) == r.name
}

func (r rancher) ReadSettings(workload *Workload, configMap *v1.ConfigMap) *Settings {
	if workload != nil && !r.usesStockConfigMap(workload) {
		return &Settings{Source: workload.String(), Problem: fmt.Sprintf("%s takes its config.json from elsewhere than a ConfigMap %s, "+
			"so copy the settings to one of that name beside it, and delete the %s", workload, RancherConfigMap, workload.Kind)}
	}
	if configMap == nil {
		return nil
	}
	s := &Settings{Source: "ConfigMap " + configMap.Namespace + "/" + configMap.Name, ConfigJSON: configMap.Data["config.json"]}
	if script, found := configMap.Data["setup"]; found {
		s.Setup = &script
	}
	if script, found := configMap.Data["teardown"]; found {
		s.Teardown = &script
	}
	return s
}

func (r rancher) usesStockConfigMap(workload *Workload) bool {
	container := containerOf(workload, r.Program())
	var mounted []string
	for _, v := range workload.Pod.Volumes {
		if v.ConfigMap != nil {
			mounted = append(mounted, v.ConfigMap.Name)
		}
	}
	// A value that is no file's name is the configuration itself.
	return strings.HasSuffix(cmp.Or(flagOf(container, "config"), ".json"), ".json") &&
		cmp.Or(flagOf(container, "configmap-name"), RancherConfigMap) == RancherConfigMap &&
		(len(mounted) == 0 || slices.Contains(mounted, RancherConfigMap))
}

func (rancher) Mark(pv *v1.PersistentVolume, node string) {
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, rancherSelectedNode, node)
}

func (rancher) readClass(c *class.Class, s Settings, storageClass *storagev1.StorageClass, claim *v1.PersistentVolumeClaim) (p problems) {
	p.readRancherConfig(c, s, storageClass)

	var err error
	if text := storageClass.Parameters["pathPattern"]; text != "" {
		c.Pattern, err = class.ParsePattern(text)
		p.check("pathPattern", text, err)
	}
	if key := storageClass.Parameters["nodeAffinityKey"]; key != "" && !c.Shared {
		c.NodeAffinityKeys = []string{key}
		p.check("nodeAffinityKey", key, class.CheckLabelKey(key))
	}
	setting, volumeType := "the annotation defaultVolumeType", cmp.Or(storageClass.Annotations["defaultVolumeType"], "hostPath")
	if claim != nil && claim.Annotations["volumeType"] != "" {
		setting, volumeType = "the claim's annotation volumeType", claim.Annotations["volumeType"]
	}
	c.HostPath, err = class.ParseVolumeType(strings.TrimSpace(volumeType))
	p.check(setting, volumeType, err)

	p.readRancherNumber(&c.Owner, "userPattern", class.ParseID, storageClass, claim)
	p.readRancherNumber(&c.Group, "groupPattern", class.ParseID, storageClass, claim)
	p.readRancherNumber(&c.Mode, "permPattern", class.ParseMode, storageClass, claim)
	return p
}

// readRancherNumber renders a template that a class has as a parameter, or else as an annotation.
func (p *problems) readRancherNumber(number *uint32, key string, parse func(string) (uint32, error),
	storageClass *storagev1.StorageClass, claim *v1.PersistentVolumeClaim,
) {
	text := cmp.Or(storageClass.Parameters[key], storageClass.Annotations[key])
	if text == "" {
		return
	}
	pattern, err := class.ParsePattern(text)
	if err != nil || claim == nil {
		p.check(key, text, err)
		return
	}
	value, err := pattern.Render("pvc-"+string(claim.UID), claim)
	if value = strings.TrimSpace(value); err == nil && value != "" {
		if *number, err = parse(value); err != nil {
			err = fmt.Errorf("for this claim it gives %.80q, which %w", value, err)
		}
	}
	p.check(key, text, err)
}

func (rancher) ignored(s Settings, storageClass *storagev1.StorageClass) []string {
	// allowUnsafePathPattern changes nothing: whatever it says, no directory may leave its base path or overlap another.
	ignored := otherParameters(storageClass, "nodePath", "pathPattern", "allowUnsafePathPattern", "nodeAffinityKey",
		"userPattern", "groupPattern", "permPattern")
	for _, key := range strayRancherKeys(s.ConfigJSON, storageClass.Name) {
		ignored = append(ignored, fmt.Sprintf("the key %.80q of config.json", key))
	}
	return ignored
}

func (rancher) basePaths(s Settings, classes []*storagev1.StorageClass) []string {
	if s.Source != "" {
		config, _ := parseRancherConfig(s.ConfigJSON) // checkPlain reports the error.
		return config.allPaths()
	}
	paths := slices.Clone(rancherStockPaths)
	for _, storageClass := range classes {
		paths = append(paths, storageClass.Parameters["nodePath"])
	}
	return paths
}

func (rancher) sharedPaths(s Settings) []string {
	config, _ := parseRancherConfig(s.ConfigJSON) // checkPlain reports the error.
	return config.sharedPaths()
}

func (rancher) fits(dir string, pv *v1.PersistentVolume, storageClass *storagev1.StorageClass) bool {
	// Up to 0.0.12 the PV's name stood alone.
	if dir == pv.Name || strings.HasPrefix(dir, pv.Name+"_") && !strings.Contains(dir, "/") {
		return true
	}
	if storageClass == nil || storageClass.Parameters["pathPattern"] == "" {
		return false
	}
	// A pattern may use labels that went with the claim. The PV's name is proof without them.
	if strings.Contains(path.Base(dir), pv.Name) {
		return true
	}
	pattern, err := class.ParsePattern(storageClass.Parameters["pathPattern"])
	ref := pv.Spec.ClaimRef
	if err != nil || ref == nil {
		return false
	}
	rendered, err := pattern.Render(pv.Name, &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID},
	})
	return err == nil && path.Clean("/"+rendered) == "/"+dir
}

func (rancher) checkPlain(s Settings, _ *v1.PersistentVolume) error {
	if s.Source == "" {
		return nil
	}
	config, err := parseRancherConfig(s.ConfigJSON)
	if err != nil {
		return fmt.Errorf("config.json of %s cannot be read: %w", s.Source, err)
	}
	return config.checkTeardown(s)
}

func (rancher) nodeName(pv *v1.PersistentVolume) (string, error) {
	required := requirementsOf(pv)
	if len(required) == 0 {
		return "", errors.New("it is tied to no node, so it may be on a shared filesystem")
	}
	// Releases before the annotation may have written the node's name as the label's value.
	return cmp.Or(pv.Annotations[rancherSelectedNode], required[0].Values[0]), nil
}
