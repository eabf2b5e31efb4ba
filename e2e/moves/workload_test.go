//go:build e2e

package moves_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// idle is the script of a pod that only has to be there.
const idle = "trap exit TERM; sleep 1d & wait"

// unreadyWhileMarked makes a pod ready unless its volume has the file unready.
func unreadyWhileMarked(pod *corev1.Pod) {
	probe := corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: args("test", "!", "-e", "/data/unready")}}
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: probe, PeriodSeconds: 1, FailureThreshold: 1, TimeoutSeconds: 10}
}

// jobOn returns a Job without retries, which mounts each claim at /NAME.
func jobOn(s *harness.Scenario, script string, claims ...string) batchv1.JobSpec {
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		Containers:    []corev1.Container{{Name: "main", Image: harness.Busybox, Command: args("sh", "-ec", script)}},
		RestartPolicy: corev1.RestartPolicyNever,
	}}
	s.ScheduleTo(source, target)(pod)
	for _, claim := range claims {
		harness.Mount(claim, "/"+claim)(pod)
	}
	return batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: pod.Spec}}
}

func expectOn(s *harness.Scenario, node string, claims ...string) {
	s.T.Helper()
	for _, claim := range claims {
		if got := s.AwaitBound(claim).Node; got != node {
			s.T.Errorf("claim %s is on %s, want %s", claim, got, node)
		}
	}
}

func TestIdleClaimsAreJudgedByThePodThatWillCome(t *testing.T) {
	s := harness.Shared(t)
	class := s.Class()
	pinned := harness.Workload{Name: "db", Script: idle, Volumes: args("data"), Class: class, Edits: []harness.PodEdit{s.ScheduleTo(source)}}
	claimOn(s, pinned, source)
	s.Deploy(pinned)
	s.Run("kubectl", "-n", s.Namespace, "scale", "statefulset", pinned.Name, "--replicas=0")
	for _, claim := range args("in", "out", "unrelated") {
		s.Claim(claim, class, harness.On(source), func(claim *corev1.PersistentVolumeClaim) { claim.Labels = map[string]string{"chart": "shop"} })
	}
	expectOn(s, source, "in", "out", "unrelated")
	_, err := s.Client.BatchV1().CronJobs(s.Namespace).Create(s.Ctx, &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: "nightly"},
		Spec:       batchv1.CronJobSpec{Schedule: "@yearly", JobTemplate: batchv1.JobTemplateSpec{Spec: jobOn(s, "true", "in", "out")}},
	}, metav1.CreateOptions{})
	s.Must(err)

	s.Await("the pod to go", func() error { return harness.Gone(s.Pods().Get(s.Ctx, pinned.Pod(), metav1.GetOptions{})) })
	s.ExpectPlugin(2, args("move", pinned.Claim("data"), "--yes"), "the next pod db-0 of StatefulSet db", "Nothing was changed")
	s.ExpectPlugin(0, args("move", "in", "--yes"), "out is now in")
	expectOn(s, target, "in", "out")
	expectOn(s, source, "unrelated")

	s.Run("kubectl", "-n", s.Namespace, "annotate", "pvc", "unrelated", "anynode.io/move-to="+target)
	s.AwaitClaimEvent("unrelated", "asked for on the PV")
}

func TestJobWithoutRetriesIsLeftToFinish(t *testing.T) {
	s := harness.Shared(t)
	class := s.Class()
	in, _ := s.Provision("in", class, source), s.Provision("out", class, source)
	jobs := s.Client.BatchV1().Jobs(s.Namespace)
	spec := jobOn(s, "touch /in/started; until [ -e /in/end ]; do sleep 0.2; done", "in", "out")
	_, err := jobs.Create(s.Ctx, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "once"}, Spec: spec}, metav1.CreateOptions{})
	s.Must(err)
	s.AwaitTree(source, in.Path, args("started"))

	s.ExpectPlugin(0, args("move", "in", "--yes", "--wait=false"), "The move will wait", "no retry left")
	awaitMoves(s, "left running until it has finished")
	s.WriteFile(source, in.Path+"/end", "")
	// The Job is over by now, so only what the PVs have recorded brings the second claim along.
	s.AwaitClaimEvent("out", "Moved to")
	job, err := jobs.Get(s.Ctx, "once", metav1.GetOptions{})
	if s.Must(err); job.Status.Succeeded != 1 || job.Status.Failed != 0 {
		t.Errorf("the Job has %+v", job.Status)
	}
	s.Must(jobs.Delete(s.Ctx, "once", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

// startReplicas makes the StatefulSet db, whose two replicas are ready on source and on the second node.
func startReplicas(s *harness.Scenario, second string, edits ...harness.PodEdit) {
	s.T.Helper()
	w := harness.Workload{Name: "db", Script: idle, Volumes: args("data"), Class: s.Class(), Edits: append(edits, s.ScheduleTo(source, target))}
	s.Provision("data-db-0", w.Class, source)
	s.Provision("data-db-1", w.Class, second)
	s.Deploy(w)
	s.Run("kubectl", "-n", s.Namespace, "scale", "statefulset", w.Name, "--replicas=2")
	s.Await("both replicas to be ready", func() error { return awaitReadyReplicas(s, 2) })
}

func awaitReadyReplicas(s *harness.Scenario, want int32) error {
	set, err := s.Client.AppsV1().StatefulSets(s.Namespace).Get(s.Ctx, "db", metav1.GetOptions{})
	if err == nil && set.Status.ReadyReplicas != want {
		err = fmt.Errorf("%d are ready", set.Status.ReadyReplicas)
	}
	return err
}

func TestMoveAgainstATopologySpreadIsRefused(t *testing.T) {
	s := harness.Shared(t)
	startReplicas(s, target, func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{harness.WorkloadLabel: "db"}},
		}}
	})
	s.ExpectPlugin(2, args("move", "data-db-0", "--yes"), "the topology spread of pod db-0 rules it out", "Nothing was changed")

	s.Run("kubectl", "-n", s.Namespace, "create", "pdb", "primary", "--selector=statefulset.kubernetes.io/pod-name=db-0", "--min-available=1")
	s.Run("kubectl", "-n", s.Namespace, "patch", "statefulset", "db", "--type=json", "-p",
		`[{"op":"remove","path":"/spec/template/spec/topologySpreadConstraints"}]`)
	awaitRemedy := func(remedy string) {
		s.Await("the plan to say: "+remedy, func() error {
			if out := s.Plugin("move", "data-db-0", "--dry-run"); !strings.Contains(out.Stdout, remedy) {
				return errors.New(out.Stdout + out.Stderr)
			}
			return nil
		})
	}
	awaitRemedy("switch over to a replica")
	s.Run("kubectl", "-n", s.Namespace, "patch", "pdb", "primary", "-p", `{"spec":{"minAvailable":null,"maxUnavailable":0}}`)
	awaitRemedy(`Loosen the budget "primary"`)
}

func TestReplicaWaitsWhileItsSetWouldNotMakeItAgain(t *testing.T) {
	s := harness.Shared(t)
	startReplicas(s, source, unreadyWhileMarked)
	mark := s.AwaitBound("data-db-0").Path + "/unready"
	s.WriteFile(source, mark, "")
	s.Await("the first replica to be unready", func() error { return awaitReadyReplicas(s, 1) })

	s.ExpectPlugin(0, args("move", "data-db-1", "--yes", "--wait=false"), "The move will wait")
	awaitMoves(s, "Checking", "until db-0 is ready")
	s.Sh(source, `rm "$1"`, mark)
	s.AwaitClaimEvent("data-db-1", "Removed the old copy")
	s.Must(awaitReadyReplicas(s, 2))
}

func TestMoveThatWouldPauseTooLongStopsNoPod(t *testing.T) {
	s := harness.Shared(t)
	w := startWriter(s, "app", s.Class())
	pod := s.AwaitWorkload(w.Workload).UID
	s.ExpectPlugin(2, args("move", w.claim(), "--max-pause", "0", "--yes"), "every move has a pause")
	s.ExpectPlugin(1, args("move", w.claim(), "--max-pause", "1s", "--yes"), "Expect a pause of about", "over the limit of 1s")
	if s.AwaitWorkload(w.Workload, source).UID != pod {
		t.Error("the pod was stopped")
	}
	s.AwaitTree(target, s.Base, nil)
}

func TestMoveBackGivesUpWhatWasWrittenSince(t *testing.T) {
	s := harness.Shared(t)
	w := harness.Workload{Name: "db", Script: idle, Volumes: args("data"), Class: s.Class(), Edits: []harness.PodEdit{unreadyWhileMarked, s.ScheduleTo(source, target)}}
	claim := w.Claim("data")
	old := s.Provision(claim, w.Class, source)
	// A pod that is not ready keeps the old copy for as long as the scenario needs it.
	s.WriteFile(source, old.Path+"/unready", "")
	s.Deploy(w)
	s.AwaitWorkload(w, source)
	s.ExpectPlugin(2, args("move", claim, "--back", "--yes"), "has no old copy")

	s.ExpectPlugin(0, args("move", claim, "--yes", "--wait=false"))
	s.AwaitClaimEvent(claim, "Moved to")
	s.AwaitWorkload(w, target)
	s.WriteFile(target, s.AwaitBound(claim).Path+"/later", "")
	s.Pod("visitor", idle, harness.Mount(claim, "/data"), s.ScheduleTo(target))
	s.AwaitPod("visitor", corev1.PodRunning)
	s.ExpectPlugin(2, args("move", claim, "--back", "--yes"), "pod visitor would not come back", "Nothing was changed")
	s.DeletePod("visitor")
	s.ExpectPlugin(0, args("move", claim, "--back", "--yes"), "is given up", "is the old copy on node "+source+" again")

	s.AwaitWorkload(w, source)
	s.AwaitTree(source, old.Path, args("unready"))
	s.AwaitTree(target, s.Base, nil)
}

// A scheduler profile's rule or a missing device is as hidden from the plan as this selector, which only the next pod gets.
func TestMoveGoesBackWhenThePodCannotBeScheduled(t *testing.T) {
	harness.Slow(t)
	s := harness.Shared(t)
	w := startWriter(s, "app", s.Class())
	s.Run("kubectl", "-n", s.Namespace, "patch", "statefulset", "app", "-p", fmt.Sprintf(
		`{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null},"template":{"spec":{"nodeSelector":{%q:%q}}}}}`,
		corev1.LabelHostname, s.GetNode(source).Labels[corev1.LabelHostname]))

	s.ExpectPlugin(1, args("move", w.claim(), "--yes"), "was not moved", "could not be scheduled on node "+target)
	w.awaitOn(source, 2)
	s.AwaitTree(target, s.Base, nil)
}
