package class_test

import (
	"strings"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

func TestSnapshotClassIsReadAsPeopleTypeIt(t *testing.T) {
	for want, typed := range map[class.InUse]map[string]string{
		{Mode: task.PauseWriters, MaxPause: 5 * time.Second, Deadline: 10 * time.Minute}: {"whileInUse": ""},
		{Mode: task.CopyAnyway, MaxPause: time.Second / 2, Deadline: time.Hour}:          {" WhileInUse": "Copy ", "maxpause": "0.5 s", "deadline": "1 hour"}, //nolint:gocritic // People type such spaces.
	} {
		if got, err := class.ParseInUse(typed); got != want || err != nil {
			t.Errorf("%v gives %+v (%v), want %+v", typed, got, err, want)
		}
	}
}

func TestEachProblemOfASnapshotClassIsNamed(t *testing.T) {
	_, err := class.ParseInUse(map[string]string{"whileInUse": "true", "maxPause": "5h", "deadline": "0", "paths": "/mnt"})
	for _, want := range []string{"must be pause, wait or copy", `maxPause "5h"`, `deadline "0"`, `unknown parameter "paths"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v lacks %q", err, want)
		}
	}
}
