package moving_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

func TestCancellingLiftsOnlyACordonThatTheEvacuationSet(t *testing.T) {
	e := moving.Evacuation{To: "n2"}
	for name, test := range map[string]struct {
		stage         func(*v1.Node)
		staysCordoned bool
	}{
		"an open node":         {func(*v1.Node) {}, false},
		"a second run":         {e.Begin, false},
		"another's cordon":     {func(node *v1.Node) { node.Spec.Unschedulable = true }, true},
		"after an end by hand": {func(node *v1.Node) { e.Begin(node); node.Spec.Taints = nil }, true},
	} {
		node := &v1.Node{}
		test.stage(node)
		e.Begin(node)
		if !node.Spec.Unschedulable || len(node.Spec.Taints) != 1 || move.EvacuationTarget(node) != "n2" {
			t.Errorf("%s: the evacuation has left %v", name, node)
		}
		e.End(node)
		if node.Spec.Unschedulable != test.staysCordoned || len(node.Spec.Taints)+len(node.Annotations) > 0 {
			t.Errorf("%s: cancelling has left %v", name, node)
		}
	}
}

func TestDrivesAreClosedAndOpenedOneByOne(t *testing.T) {
	node, first, second := &v1.Node{}, moving.Evacuation{Path: "/mnt/a"}, moving.Evacuation{Path: "/mnt/b"}
	first.Begin(node)
	second.Begin(node)
	second.Begin(node)
	first.End(node)
	if got := node.Annotations[names.EvacuatePaths]; got != "/mnt/b" || node.Spec.Unschedulable {
		t.Errorf("the closed drives are %q, on %v", got, node.Spec)
	}
}
