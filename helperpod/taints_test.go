package helperpod_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod"
)

func TestEveryTaintIsToleratedAndNoOther(t *testing.T) {
	var universe []v1.Taint
	for _, key := range []string{"test", "Test", "a.example/test", v1.TaintNodeUnschedulable} {
		for _, value := range []string{"", "true", "false"} {
			for _, effect := range []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute, v1.TaintEffectPreferNoSchedule} {
				universe = append(universe, v1.Taint{Key: key, Value: value, Effect: effect})
			}
		}
	}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var taints []v1.Taint
		for range random.IntN(8) {
			taints = append(taints, universe[random.IntN(len(universe))])
		}
		tolerations := helperpod.Tolerations(taints)

		for _, probe := range universe {
			// A node has one taint for each key and effect, and one without a value stands for any.
			want := slices.Contains(taints, probe) || slices.Contains(taints, v1.Taint{Key: probe.Key, Effect: probe.Effect})
			if got := corev1helpers.TolerationsTolerateTaint(klog.Background(), tolerations, &probe, false); got != want {
				t.Fatalf("seed %d: with taints %v, tolerating %v is %t", seed, taints, probe, got)
			}
		}
	}
}
