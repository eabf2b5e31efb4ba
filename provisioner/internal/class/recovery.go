package class

import (
	"fmt"
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

// These two parameters bear on volumes that exist. They are read on their own, so that they
// hold for a replaced provisioner's class too, and when another parameter is wrong.
const (
	keepDeleted = "keepDeleted"
	onNodeLoss  = "onNodeLoss"
)

// KeepDeleted returns how long the data of a deleted claim stays. Set is false if the class does not say.
// It fails if the value or any key cannot be read.
func KeepDeleted(storageClass *storagev1.StorageClass) (kept time.Duration, set bool, err error) {
	if err := CheckKeys(storageClass); err != nil {
		return 0, false, err
	}
	value := Value(storageClass, keepDeleted)
	if value == "" {
		return 0, false, nil
	}
	if kept, err = ParseKeepDeleted(value); err != nil {
		return 0, false, fmt.Errorf("class %q has %s %s, which %w", storageClass.Name, keepDeleted, quote(value), err)
	}
	return kept, true, nil
}

// RecreatesOnNodeLoss says whether the class lets a claim be given up when its node is lost.
func RecreatesOnNodeLoss(storageClass *storagev1.StorageClass) bool {
	recreate, _ := parseNodeLoss(Value(storageClass, onNodeLoss)) // Parse reports a bad value.
	return recreate
}

func parseNodeLoss(value string) (recreate bool, err error) {
	return either(value, "wait", "recreate")
}

// ParseKeepDeleted reads a period, or "none" for zero.
func ParseKeepDeleted(value string) (time.Duration, error) {
	if strings.EqualFold(strings.TrimSpace(value), "none") {
		return 0, nil
	}
	return period.Parse(value)
}
