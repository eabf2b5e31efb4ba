package plugin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

func TestPlanWarnsOfALimitBelowTheShortestPause(t *testing.T) {
	for limit, warns := range map[time.Duration]bool{time.Second: true, time.Minute: false} {
		if text := describePause(moving.Step{Group: &move.Group{}, MaxPause: limit}); strings.Contains(text, "raise --max-pause") != warns {
			t.Errorf("%s: got %q", limit, text)
		}
	}
}

func stepOf(claim, to string, pods ...*move.Pod) moving.Step {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	members := []move.Member{{Claim: &v1.PersistentVolumeClaim{ObjectMeta: named(claim)}}}
	return moving.Step{Group: &move.Group{From: &v1.Node{ObjectMeta: named("n1")}, Members: members, Pods: pods}, To: &v1.Node{ObjectMeta: named(to)}}
}

func TestPlanDoesNotPromiseANodeThatMayLackAShare(t *testing.T) {
	for want, shares := range map[string][]string{
		"From node n1 to node n2, if the data fits its disks:":                                 nil,
		"From node n1 to node n2, if the data fits its disks and it has the share /mnt/share:": {"/mnt/share"},
	} {
		step := stepOf("data", "n2")
		step.Shares = shares
		if got := headingOf(step); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPlanListsIdleClaimsByTargetAndEvictionsLast(t *testing.T) {
	running := &move.Pod{Pod: &v1.Pod{Spec: v1.PodSpec{NodeName: "n1"}}}
	steps := []moving.Step{stepOf("db", "n2", running), stepOf("x", "n2"), stepOf("b", "n3"), stepOf("cache", "n2", running), stepOf("a", "n2")}
	var got [][]string
	for _, section := range sectionsOf(steps) {
		var claims []string
		for _, step := range section {
			claims = append(claims, step.Members[0].Claim.Name)
		}
		got = append(got, claims)
	}
	if want := "[[a x] [b] [cache] [db]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
