package move_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

func TestGoingBackIsRefusedWhereItWouldLeaveAWorkloadDown(t *testing.T) {
	taintOld := func(key string) func(*cluster) {
		return func(c *cluster) { c.nodes["b"].Spec.Taints = []v1.Taint{{Key: key, Effect: v1.TaintEffectNoSchedule}} }
	}
	unmanage := func(c *cluster) { c.db.OwnerReferences = nil }
	for name, test := range map[string]struct {
		stage      func(*cluster)
		allowsLoss bool
		want       string
	}{
		"a selector":         {stage: func(c *cluster) { c.db.Spec.NodeSelector = map[string]string{v1.LabelHostname: "a"} }, want: "node selector"},
		"a new taint":        {stage: taintOld("gpu"), want: "does not tolerate its taint gpu"},
		"a cordon":           {stage: taintOld(v1.TaintNodeUnschedulable), want: "<nil>"},
		"a bare pod":         {stage: unmanage, want: "--evict-unmanaged"},
		"a bare pod allowed": {stage: unmanage, allowsLoss: true, want: "<nil>"},
		"a lost target":      {stage: func(c *cluster) { delete(c.nodes, "a") }, want: "<nil>"},
	} {
		c := newCluster()
		test.stage(c)
		job := move.Job{Namespace: "shop", From: "b", To: "a", Volumes: []move.Volume{{Claim: "data"}}}
		if got := fmt.Sprint(c.world().CheckPodsReturn(t.Context(), job, test.allowsLoss)); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
