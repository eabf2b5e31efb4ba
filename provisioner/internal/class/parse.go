package class

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// parameter is one key of a StorageClass, and how its value is stored.
type parameter struct {
	key string
	set func(c *Class, value string) error
}

var parameters = append([]parameter{
	{"paths", func(c *Class, v string) (err error) { c.Paths, err = ParsePaths(v); return err }},
	{"nodePaths", func(c *Class, v string) (err error) { c.NodePaths, err = parseNodePaths(v); return err }},
	{"pathPattern", func(c *Class, v string) (err error) { c.Pattern, err = ParsePattern(v); return err }},
	{"owner", func(c *Class, v string) (err error) { c.Owner, err = ParseID(v); return err }},
	{"group", func(c *Class, v string) (err error) { c.Group, err = ParseID(v); return err }},
	{"mode", func(c *Class, v string) (err error) { c.Mode, err = ParseMode(v); return err }},
	{"volumeType", func(c *Class, v string) (err error) { c.HostPath, err = ParseVolumeType(v); return err }},
	{"nodeAffinityKey", func(c *Class, v string) error { c.NodeAffinityKeys = []string{v}; return CheckLabelKey(v) }},
	{"shared", func(c *Class, v string) (err error) { c.Shared, err = either(v, "false", "true"); return err }},
	{"requireMount", func(c *Class, v string) (err error) { c.RequireMount, err = parseRequireMount(v); return err }},
	{"spread", func(c *Class, v string) (err error) {
		c.RequireSpread, err = either(v, "preferred", "required")
		return err
	}},
	{"overcommit", func(c *Class, v string) (err error) {
		c.SetsOvercommit = true
		c.Overcommit, err = parseRatio(v)
		return err
	}},
	{"quota", func(c *Class, v string) (err error) { c.Quota, err = either(v, "off", "enforce"); return err }},
	{keepDeleted, func(_ *Class, v string) error { _, err := ParseKeepDeleted(v); return err }},
	{onNodeLoss, func(_ *Class, v string) error { _, err := parseNodeLoss(v); return err }},
}, inUseParameters...)

// InvalidError lists everything that is wrong with a class.
type InvalidError struct {
	Class    string
	Problems []string
}

func (e *InvalidError) Error() string {
	return fmt.Sprintf("class %q is invalid: %s. Override a bad value with the class's annotation %sKEY, or delete the class and create it again, "+
		"which leaves its volumes alone", e.Class, strings.Join(e.Problems, "; "), names.ParameterPrefix)
}

// Native is the Resolver of anynode's own classes.
func Native(storageClass *storagev1.StorageClass, _ *v1.PersistentVolumeClaim) (*Class, error) {
	if storageClass.Provisioner != names.Provisioner {
		return nil, nil
	}
	return Parse(storageClass)
}

// Parse reads anynode's own parameters, and the annotations that override them. Its error is an *InvalidError.
func Parse(storageClass *storagev1.StorageClass) (*Class, error) {
	c := Default(storageClass.Name)
	settings, problems := settingsOf(storageClass.Parameters, "")
	overrides, more := overridesOf(storageClass)
	maps.Copy(settings, overrides)
	problems = slices.Concat(problems, more, c.apply(settings))
	if problems = append(problems, c.Conflicts(storageClass)...); len(problems) > 0 {
		return nil, &InvalidError{Class: storageClass.Name, Problems: problems}
	}
	return c, nil
}

// Conflicts returns the problems that lie between settings, in any dialect.
func (c *Class) Conflicts(storageClass *storagev1.StorageClass) []string {
	var problems []string
	if len(c.Paths) == 0 && len(c.NodePaths) == 0 {
		problems = append(problems, "there is no base path, so name one, such as "+DefaultPath)
	}
	if c.HostPath && len(storageClass.MountOptions) > 0 {
		problems = append(problems, "hostPath volumes cannot have mountOptions, so remove them or use local volumes")
	}
	return append(problems, c.conflictsWithShared()...)
}

func (c *Class) conflictsWithShared() (problems []string) {
	conflict := func(isSet bool, problem string) {
		if c.Shared && isSet {
			problems = append(problems, "a shared class "+problem)
		}
	}
	conflict(slices.Contains(c.Paths, DefaultPath), "cannot use "+DefaultPath+", which is each node's own, so name the share in paths")
	conflict(len(c.NodePaths) > 0, "has the same paths on every node, so replace nodePaths with paths and allowedTopologies")
	conflict(!slices.Equal(c.NodeAffinityKeys, []string{v1.LabelHostname}), "ties no volume to a node, so remove nodeAffinityKey")
	conflict(c.RequireMount == MountNever, `always needs its share to be mounted, so remove requireMount: "false"`)
	conflict(c.Quota, "cannot enforce quotas, which only the share's server could set, so remove quota")
	return problems
}

func nearestParameter(typed string) (nearest parameter, exact bool) {
	typed = strings.ToLower(strings.TrimSpace(shorten(typed)))
	distance := func(p parameter) int { return levenshtein.ComputeDistance(typed, strings.ToLower(p.key)) }
	nearest = slices.MinFunc(parameters, func(a, b parameter) int { return distance(a) - distance(b) })
	return nearest, distance(nearest) == 0
}
