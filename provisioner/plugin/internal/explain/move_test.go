package explain

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

func TestWhyAMoveOrAnImportWaits(t *testing.T) {
	ask := func(s stage) { s.Volumes[0].Annotations[names.MoveTo] = "b" }
	park := func(s stage) { s.Volumes[0].Spec.NodeAffinity = volume.Park(s.Volumes[0].Spec.NodeAffinity, "id") }
	evacuate := func(s stage) {
		s.Volumes[0].Annotations[names.Format], s.Nodes[0].Spec.Taints = "1", []v1.Taint{move.EvacuateTaint()}
	}
	importInto := func(s stage) {
		s.Volumes, s.Claims[0].Spec.VolumeName, s.Claims[0].Status.Phase = nil, move.ImportedVolume("id"), v1.ClaimPending
	}
	warn := func(reason string) func(stage) { return func(s stage) { s.warn("c", reason, "the disk is full") } }
	goOn := func(s stage) { s.warn("c", names.ReasonMoveWaiting, "The move goes on").Type = v1.EventTypeNormal }
	awaitHelper := func(since time.Duration) func(stage) {
		return func(s stage) {
			pending := dispatch.PendingError{Progress: helperpod.Progress{Pod: "helper"}}
			s.warn("c", names.ReasonMoveWaiting, "the disk is full: "+pending.Error()).FirstTimestamp.Time = s.Taken.Add(-since)
		}
	}
	stopController := func(s stage) { s.Install.Deployment.Status.ReadyReplicas = 0 }

	for name, c := range map[string]struct {
		steps []func(stage)
		want  []Cause
	}{
		"asked for":                    {[]func(stage){ask}, []Cause{InProgress}},
		"asked for, and refused":       {[]func(stage){ask, warn(names.ReasonMoveWaiting)}, []Cause{MoveWaiting}},
		"refused, and then going on":   {[]func(stage){ask, warn(names.ReasonMoveWaiting), goOn}, []Cause{InProgress}},
		"refused, and then withdrawn":  {[]func(stage){warn(names.ReasonMoveWaiting)}, nil},
		"an evacuation that failed":    {[]func(stage){evacuate, warn(names.ReasonMoveUndone)}, []Cause{MoveWaiting}},
		"parked, and held up":          {[]func(stage){park, warn(names.ReasonMoveWaiting)}, []Cause{MoveWaiting}},
		"parked, without a controller": {[]func(stage){park, stopController}, []Cause{ControllerDown}},
		"a helper is starting":         {[]func(stage){park, awaitHelper(time.Second)}, []Cause{InProgress}},
		"a helper does not start":      {[]func(stage){park, awaitHelper(time.Hour)}, []Cause{MoveWaiting}},
		"an import":                    {[]func(stage){importInto}, []Cause{InProgress}},
		"an import that is held up":    {[]func(stage){importInto, warn(names.ReasonImportWaiting)}, []Cause{MoveWaiting}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage()
			s.node("a")
			s.bound("c", "a")
			for _, step := range c.steps {
				step(s)
			}
			var texts []string
			if slices.Contains(c.want, MoveWaiting) {
				texts = []string{"the disk is full", "kubectl anynode moves"}
			}
			expect(t, All(s.View, kubectl.Flags{}), c.want, texts...)
		})
	}
}
