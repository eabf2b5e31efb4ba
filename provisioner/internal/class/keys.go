package class

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// maxTypos is how many edits may lie between a word and a misspelling of it.
const maxTypos = 2

// CheckKeys fails if a key that is meant for anynode cannot be read. The class may be of any provisioner.
// Any such key may be a misspelt keepDeleted, so nothing of the class is deleted meanwhile.
func CheckKeys(storageClass *storagev1.StorageClass) error {
	_, problems := overridesOf(storageClass)
	if storageClass.Provisioner == names.Provisioner {
		_, more := settingsOf(storageClass.Parameters, "")
		problems = append(problems, more...)
	}
	if len(problems) > 0 {
		return fmt.Errorf("class %q has a key that cannot be read: %s", storageClass.Name, strings.Join(problems, "; "))
	}
	return nil
}

// misplacedOverrides finds the overrides that would be overlooked: annotations with a wrong prefix, and labels.
func misplacedOverrides(storageClass *storagev1.StorageClass) (problems []string) {
	for _, typed := range slices.Sorted(maps.Keys(storageClass.Annotations)) {
		if meant, isMeant := overrideMeantBy(typed); isMeant && !hasPrefix(typed, names.ParameterPrefix) {
			problems = append(problems, fmt.Sprintf("unknown annotation %s (did you mean %q?)", quote(typed), meant))
		}
	}
	for _, typed := range slices.Sorted(maps.Keys(storageClass.Labels)) {
		if meant, isMeant := overrideMeantBy(typed); isMeant {
			problems = append(problems, fmt.Sprintf("%s is a label (did you mean the annotation %q?)", quote(typed), meant))
		}
	}
	return problems
}

// overrideMeantBy returns the annotation that a key is nearly.
func overrideMeantBy(typed string) (annotation string, isMeant bool) {
	typed = strings.ToLower(shorten(typed))
	split := strings.LastIndexAny(typed, "/.") + 1
	prefix, name := typed[:split], typed[split:]
	nearest, _ := nearestParameter(name)
	isOurs := strings.Contains(prefix, "anynode") || isNearly(prefix, names.ParameterPrefix)
	// Without a prefix, a word such as "owner" or "group" may well be somebody else's.
	isBareKeepDeleted := prefix == "" && nearest.key == keepDeleted
	return names.ParameterPrefix + nearest.key, isNearly(name, nearest.key) && (isOurs || isBareKeepDeleted)
}

func isNearly(typed, word string) bool {
	return levenshtein.ComputeDistance(typed, strings.ToLower(word)) <= maxTypos
}

func hasPrefix(typed, prefix string) bool {
	return strings.HasPrefix(strings.ToLower(typed), prefix)
}
