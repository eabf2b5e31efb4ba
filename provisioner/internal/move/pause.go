package move

import (
	"cmp"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

// A move's pause is the time for which it keeps pods from their volumes. Their own shutdown and start come on top.
const (
	// DefaultMaxPause is the limit unless the controller or the move has another.
	DefaultMaxPause = 5 * time.Minute
	// SwitchTime is the part of a pause that is not the last pass: two swaps of the PV, and the fence.
	SwitchTime = 2 * time.Second
	// AssumedRate is the bytes a second that are reckoned with where nothing has been measured.
	AssumedRate = 200 << 20

	// passStart is what a pass takes that has nothing to read.
	passStart = 2 * time.Second
)

// PauseToRead guesses the pause if the last pass has to read so many bytes.
func PauseToRead(bytes int64) time.Duration {
	return SwitchTime + passStart + time.Duration(bytes/AssumedRate)*time.Second
}

// MaxPauseOf returns the shortest limit that one of the PVs asks for, or else the standard one.
func MaxPauseOf(pvs []*v1.PersistentVolume, standard time.Duration) (time.Duration, error) {
	var shortest time.Duration
	for _, pv := range pvs {
		typed, isAsked := pv.Annotations[names.MoveMaxPause]
		if !isAsked {
			continue
		}
		limit, err := period.Parse(typed)
		if err != nil {
			return standard, fmt.Errorf("the annotation %s=%q of PV %s %w", names.MoveMaxPause, typed, pv.Name, err)
		} else if limit == 0 {
			return standard, fmt.Errorf("the annotation %s of PV %s is 0, and every move has a pause; give a time such as 30s or 1h", names.MoveMaxPause, pv.Name)
		}
		shortest = min(limit, cmp.Or(shortest, limit))
	}
	return cmp.Or(shortest, standard), nil
}
