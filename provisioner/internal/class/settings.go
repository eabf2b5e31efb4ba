package class

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// setting is a value that a class gives a parameter.
type setting struct {
	parameter
	// prefix is that of the annotation which the value came from, or empty.
	prefix string
	value  string
}

// Value returns one parameter as it is in force, unchecked, or "". The class may be of any provisioner.
func Value(storageClass *storagev1.StorageClass, key string) string {
	settings, _ := settingsOf(storageClass.Parameters, "") // Parse reports the problems.
	overrides, _ := overridesOf(storageClass)
	maps.Copy(settings, overrides)
	return settings[key].value
}

// Overrides returns the annotations that change the class's parameters, as sorted key=value pairs.
func Overrides(storageClass *storagev1.StorageClass) (pairs []string) {
	overrides, _ := overridesOf(storageClass) // Parse reports the problems.
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		pairs = append(pairs, key+"="+overrides[key].value)
	}
	return pairs
}

// Override applies the class's annotations to what another provisioner's settings gave, and returns their problems.
func (c *Class) Override(storageClass *storagev1.StorageClass) []string {
	overrides, problems := overridesOf(storageClass)
	return append(problems, c.apply(overrides)...)
}

func overridesOf(storageClass *storagev1.StorageClass) (map[string]setting, []string) {
	overrides, problems := settingsOf(storageClass.Annotations, names.ParameterPrefix)
	return overrides, append(problems, misplacedOverrides(storageClass)...)
}

// settingsOf reads the entries that have the prefix. It returns them by their parameter's key.
func settingsOf(entries map[string]string, prefix string) (settings map[string]setting, problems []string) {
	settings = map[string]setting{}
	spelling := map[string]string{}
	for _, typed := range slices.Sorted(maps.Keys(entries)) {
		if !hasPrefix(typed, prefix) {
			continue
		}
		switch p, exact := nearestParameter(typed[len(prefix):]); {
		case !exact:
			problems = append(problems, fmt.Sprintf("unknown parameter %s (did you mean %q?)", quote(typed), prefix+p.key))
		case spelling[p.key] != "":
			problems = append(problems, fmt.Sprintf("%q and %q are the same parameter, so keep one", spelling[p.key], typed))
		default:
			spelling[p.key] = typed
			settings[p.key] = setting{parameter: p, prefix: prefix, value: strings.TrimSpace(entries[typed])}
		}
	}
	return settings, problems
}

func (c *Class) apply(settings map[string]setting) (problems []string) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		s := settings[key]
		// Templating tools leave empty values behind, which mean the default. Empty
		// paths must not: volumes would go to a disk that nobody chose.
		if s.value == "" && key != "paths" {
			continue
		}
		// Set on a copy, so that a bad value does not show up again as a conflict.
		changed := *c
		if err := s.set(&changed, s.value); err != nil {
			problems = append(problems, fmt.Sprintf("%s%s %s: %v", s.prefix, key, quote(s.value), err))
			continue
		}
		*c = changed
	}
	return problems
}
