package dialect

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dialect/internal/script"
)

// RancherConfigMap is the name of the ConfigMap with Rancher's settings.
const RancherConfigMap = "local-path-config"

const (
	rancherOtherNodes = "DEFAULT_PATH_FOR_NON_LISTED_NODES"
	// maxPathsOnNode is also the limit of anynode's own classes.
	maxPathsOnNode = 64
)

// rancherConfig is the ConfigMap's config.json.
type rancherConfig struct {
	rancherPaths
	ByClass         map[string]rancherPaths `json:"storageClassConfigs"`
	SetupCommand    string                  `json:"setupCommand"`
	TeardownCommand string                  `json:"teardownCommand"`
}

type rancherPaths struct {
	Nodes []struct {
		Node  string   `json:"node"`
		Paths []string `json:"paths"`
	} `json:"nodePathMap"`
	Shared string `json:"sharedFileSystemPath"`
}

// parseRancherConfig is as lenient as Rancher: keys match in any case, and unknown keys and trailing text are passed over.
func parseRancherConfig(text string) (config rancherConfig, err error) {
	err = json.NewDecoder(strings.NewReader(text)).Decode(&config)
	return config, err
}

// strayRancherKeys returns the keys that mean nothing to Rancher, at the top and in the part that is about this class.
func strayRancherKeys(text, className string) (stray []string) {
	note := func(object []byte, known ...string) {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(object, &members) // readRancherConfig reports what cannot be read.
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, key) }) && !slices.Contains(stray, key) {
				stray = append(stray, key)
			}
		}
	}
	var parts struct {
		Nodes   []json.RawMessage          `json:"nodePathMap"`
		ByClass map[string]json.RawMessage `json:"storageClassConfigs"`
	}
	// cmdTimeoutSeconds is the patience with Rancher's own helper pods, of which none is left to run.
	note([]byte(text), "nodePathMap", "sharedFileSystemPath", "storageClassConfigs", "setupCommand", "teardownCommand", "cmdTimeoutSeconds")
	_ = json.Unmarshal([]byte(text), &parts)
	if own, listed := parts.ByClass[className]; listed {
		note(own, "nodePathMap", "sharedFileSystemPath")
		parts.Nodes = nil
		_ = json.Unmarshal(own, &parts)
	}
	for _, node := range parts.Nodes {
		note(node, "node", "paths")
	}
	return stray
}

func (c rancherConfig) sharedPaths() []string {
	paths := []string{c.Shared}
	for _, ofClass := range c.ByClass {
		paths = append(paths, ofClass.Shared)
	}
	return paths
}

// allPaths leaves out the sharedPaths.
func (c rancherConfig) allPaths() []string {
	nodes := slices.Clone(c.Nodes)
	for _, ofClass := range c.ByClass {
		nodes = append(nodes, ofClass.Nodes...)
	}
	var paths []string
	for _, node := range nodes {
		paths = append(paths, node.Paths...)
	}
	return paths
}

func (c rancherConfig) checkTeardown(s Settings) error {
	const remedy = "If it is there to keep data, use keepDeleted instead (annotate the class parameters.anynode.io/keepDeleted=7d). " +
		"Putting the stock teardown back deletes every Released volume that is held now, so first set the reclaim policy of those you need to Retain"
	if c.TeardownCommand != "" {
		return fmt.Errorf("%s has a teardownCommand, which anynode does not run. %s", s.Source, remedy)
	}
	// Releases without scripts removed the directory.
	if s.Teardown == nil {
		return nil
	}
	if err := script.Teardown(*s.Teardown); err != nil {
		return fmt.Errorf("%s has a custom teardown script, which anynode does not run (%w). %s", s.Source, err, remedy)
	}
	return nil
}

func (p *problems) readRancherConfig(c *class.Class, s Settings, storageClass *storagev1.StorageClass) {
	only := storageClass.Parameters["nodePath"]
	switch {
	case s.Source == "" && only != "":
		c.Paths = p.basePath("nodePath", only)
		return
	case s.Source == "":
		// There are three stock paths, and a guess could put data on the wrong disk.
		p.addf("its base paths are not known, so create the ConfigMap %s again, in namespace local-path-storage", RancherConfigMap)
		return
	}
	config, err := parseRancherConfig(s.ConfigJSON)
	if err != nil {
		p.addf("config.json of %s cannot be read (%.200v)", s.Source, err)
		return
	}

	const remedy = "so take it out if plain directories will do"
	if config.SetupCommand != "" {
		p.addf("%s has a setupCommand, which anynode does not run, %s", s.Source, remedy)
	} else if s.Setup != nil {
		made, err := script.Setup(*s.Setup)
		if err != nil {
			p.addf("%s has a custom setup script, which anynode does not run (%v), %s", s.Source, err, remedy)
		}
		c.Owner, c.Group, c.Mode = made.Owner, made.Group, made.Mode
	}
	if err := config.checkTeardown(s); err != nil {
		p.addf("%v", err)
	}

	paths, listed := config.ByClass[storageClass.Name]
	if len(config.ByClass) == 0 {
		paths, listed = config.rancherPaths, true
	}
	switch {
	case !listed:
		p.addf("storageClassConfigs of %s lacks the class, so add it", s.Source)
	case paths.Shared != "" && len(paths.Nodes) > 0:
		p.addf("%s has both sharedFileSystemPath and nodePathMap, which Rancher refuses too, so keep one", s.Source)
	case paths.Shared != "":
		// Rancher passes over the class's nodePath here.
		c.Shared, c.Paths = true, p.basePath("sharedFileSystemPath", paths.Shared)
	default:
		p.readRancherPaths(c, paths, only)
	}
}

// readRancherPaths keeps, if the class has a nodePath, only that one of each node's paths.
func (p *problems) readRancherPaths(c *class.Class, paths rancherPaths, nodePath string) {
	var only []string
	if nodePath != "" {
		only = p.basePath("nodePath", nodePath)
	}
	usable := 0
	for _, entry := range paths.Nodes {
		var bases []string
		for _, typed := range entry.Paths {
			bases = append(bases, p.basePath("in nodePathMap,", typed)...)
		}
		slices.Sort(bases)
		bases = slices.DeleteFunc(slices.Compact(bases), func(base string) bool { return nodePath != "" && !slices.Contains(only, base) })
		if len(bases) > maxPathsOnNode {
			p.addf("nodePathMap must name at most %d paths for node %.80q", maxPathsOnNode, entry.Node)
		}
		usable += len(bases)
		if entry.Node == rancherOtherNodes {
			c.Paths = bases
		} else {
			c.NodePaths = append(c.NodePaths, class.NodePaths{Paths: bases, Selects: func(node *v1.Node) bool { return node.Name == entry.Node }})
		}
	}
	switch {
	case usable == 0 && nodePath != "":
		p.addf("nodePath %.80q is no node's path in nodePathMap, so add it there", nodePath)
	case usable == 0:
		p.addf("nodePathMap gives no node a usable path, so add one")
	}
}
