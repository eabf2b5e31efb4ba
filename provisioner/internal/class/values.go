package class

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ParseID reads a numeric user or group id.
func ParseID(value string) (uint32, error) {
	id, err := strconv.ParseUint(value, 10, 32)
	// To chown, the largest value means "leave as it is".
	if err != nil || id == math.MaxUint32 {
		return 0, errors.New("must be a numeric id, such as 1000")
	}
	return uint32(id), nil
}

// ParseMode reads a mode as chmod does: always octal, with or without a prefix.
func ParseMode(value string) (uint32, error) {
	digits := strings.TrimPrefix(strings.ToLower(value), "0o")
	mode, err := strconv.ParseUint(digits, 8, 12)
	if err != nil || len(digits) < 3 {
		return 0, errors.New(`must be three or four octal digits, such as "0770"`)
	}
	return uint32(mode), nil
}

// ParseVolumeType reads local or hostPath.
func ParseVolumeType(value string) (hostPath bool, err error) {
	return either(value, "local", "hostPath")
}

// CheckLabelKey says why the value cannot be the key of a label.
func CheckLabelKey(value string) error {
	if len(validation.IsQualifiedName(value)) > 0 {
		return errors.New("must be the key of a node label, such as kubernetes.io/hostname")
	}
	return nil
}

func parseRatio(value string) (float64, error) {
	if strings.EqualFold(value, "unlimited") {
		return 0, nil
	}
	ratio, err := strconv.ParseFloat(value, 64)
	if err == nil && ratio > 0 && ratio <= 1000 {
		return ratio, nil
	}
	return 0, errors.New(`must be a ratio above 0 and up to 1000, such as "1.0", or "unlimited"`)
}

// either reads one of two words, and says whether it is the second.
func either(value, first, second string) (bool, error) {
	if !strings.EqualFold(value, first) && !strings.EqualFold(value, second) {
		return false, fmt.Errorf("must be %q or %q", first, second)
	}
	return strings.EqualFold(value, second), nil
}

// quote shows a user's value in an event, where one long value must not crowd out the rest.
func quote(value string) string {
	return strconv.Quote(shorten(value))
}

func shorten(value string) string {
	const most = 80
	if len(value) <= most {
		return value
	}
	return strings.ToValidUTF8(value[:most], "") + "..."
}
