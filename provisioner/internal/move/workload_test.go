package move_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

var ofOperator = []metav1.OwnerReference{{APIVersion: "postgresql.cnpg.io/v1", Kind: "Cluster", UID: "pg", Controller: new(true)}}

// stopDB leaves the claim without a pod.
func (c *cluster) stopDB() { c.db.Status.Phase = v1.PodSucceeded }

// templateOf returns the template of a pod with these claims, which does not run.
func (c *cluster) templateOf(claims ...string) v1.PodTemplateSpec {
	pod := c.pod("template-"+claims[0], "", claims...)
	pod.Status.Phase = v1.PodSucceeded
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
}

// idleSet adds the StatefulSet db at zero replicas, whose first replica has its claims on a, and asks to move that.
func (c *cluster) idleSet() *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "db"}}
	set.Spec.Replicas, set.Spec.Template.Labels = new(int32(0)), ofDB.MatchLabels
	for _, name := range []string{"data", "wal"} {
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}})
		c.claim(name+"-db-0", "a")
	}
	c.stopDB()
	c.objects, c.asked = append(c.objects, set), "data-db-0"
	return set
}

// record does what the controller does when it sees the pod.
func (c *cluster) record(pod *v1.Pod) {
	usage := move.UsageOf(pod)
	for i, claim := range c.claims {
		for _, used := range usage.Claims() {
			if used == claim.Name && usage.Tells(claim) {
				usage.Record(c.volumes[i], claim.Name, func(string) bool { return true })
			}
		}
	}
	pod.Status.Phase = v1.PodSucceeded
}

func TestIdleClaimsMoveWithThoseOfTheirPodAndNoOthers(t *testing.T) {
	owned := func(c *cluster) {
		c.stopDB()
		c.claim("wal", "a")
		c.claim("other", "a")
		for _, claim := range c.claims {
			claim.OwnerReferences = ofOperator
		}
	}
	expectPlans(t, map[string]planCase{
		"a replica of a set that is scaled down": {func(c *cluster) {
			c.idleSet()
			c.claim("data-db-1", "a")
		}, "[data-db-0 wal-db-0] to b"},
		"a CronJob between its runs": {func(c *cluster) {
			c.stopDB()
			c.claim("out", "a")
			cronJob := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "nightly"}}
			cronJob.Spec.JobTemplate.Spec.Template = c.templateOf("data", "out")
			c.objects = append(c.objects, cronJob)
		}, "[data out] to b"},
		"by a shared owner, if nothing else is known": {owned, "[data other wal] to b"},
		"by the record, and not by the owner":         {func(c *cluster) { owned(c); c.record(c.pod("pg", "a", "data", "wal")) }, "[data wal] to b"},
		"alone, if that is how it was used":           {func(c *cluster) { owned(c); c.record(c.db) }, "[data] to b"},
		"by every pod that has used it": {func(c *cluster) {
			owned(c)
			c.record(c.pod("pg", "a", "data", "wal"))
			c.record(c.pod("backup", "a", "data", "other"))
		}, "[data other wal] to b"},
		"not for equal labels, nor because all are leaving": {func(c *cluster) {
			c.stopDB()
			unrelated, _ := c.claim("unrelated", "a")
			c.claims[0].Labels, unrelated.Labels = ofDB.MatchLabels, ofDB.MatchLabels
			c.nodes["a"].Spec.Taints = []v1.Taint{move.EvacuateTaint()}
		}, "[data] to b"},
		"not more than a journal holds": {func(c *cluster) {
			for i := range move.MaxClaims {
				c.claim(fmt.Sprint("run", i), "a")
				c.pod(fmt.Sprint("run", i), "a", "data", fmt.Sprint("run", i))
			}
		}, "no more can move at once"},
	})
}

func TestIdleClaimIsJudgedByThePodThatWillCome(t *testing.T) {
	onlyC := map[string]string{v1.LabelHostname: "c"}
	taint := []v1.Taint{{Key: "db", Effect: v1.TaintEffectNoSchedule}}
	expectPlans(t, map[string]planCase{
		"its selector": {func(c *cluster) { c.idleSet().Spec.Template.Spec.NodeSelector = onlyC }, "] to c"},
		"its selector, against a node that is named": {func(c *cluster) {
			c.idleSet().Spec.Template.Spec.NodeSelector, c.to = onlyC, "b"
		}, "node affinity of the next pod db-0 of StatefulSet db rules it out"},
		"its tolerations": {func(c *cluster) {
			c.nodes["b"].Spec.Taints = taint
			c.idleSet().Spec.Template.Spec.Tolerations = []v1.Toleration{{Key: "db", Operator: v1.TolerationOpExists}}
		}, "] to b"},
		"a taint that it lacks a toleration for": {func(c *cluster) { c.idleSet(); c.nodes["b"].Spec.Taints, c.to = taint, "b" }, "does not tolerate"},
		"its anti-affinity to another idle replica": {func(c *cluster) {
			keepApart(c.db)
			c.idleSet().Spec.Template.Spec.Affinity, c.to = c.db.Spec.Affinity, "b"
			c.claim("data-db-1", "b")
		}, "keeps it from the next pod db-1"},
		"the selector of an operator's last pod": {func(c *cluster) {
			c.db.OwnerReferences, c.db.Spec.NodeSelector = ofOperator, onlyC
			c.record(c.db)
		}, "[data] to c"},
		"not the selector of a pod that was run by hand": {func(c *cluster) {
			c.db.OwnerReferences, c.db.Spec.NodeSelector = nil, onlyC
			c.record(c.db)
		}, "[data] to b"},
	})
}

func TestTopologySpreadIsWeighed(t *testing.T) {
	// Replicas run on a and b, and c holds the most.
	spread := func(edit func(*cluster, *v1.TopologySpreadConstraint)) func(*cluster) {
		return func(c *cluster) {
			c.pod("db2", "b")
			c.claim("ballast", "c")
			c.db.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: v1.LabelHostname, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: ofDB,
			}}
			edit(c, &c.db.Spec.TopologySpreadConstraints[0])
		}
	}
	type constraint = v1.TopologySpreadConstraint
	evacuateFullCluster := func(c *cluster) {
		c.pod("db3", "c")
		c.nodes["a"].Spec.Taints = []v1.Taint{move.EvacuateTaint()}
	}
	expectPlans(t, map[string]planCase{
		"a strict one":           {spread(func(*cluster, *constraint) {}), "to c"},
		"not a soft one":         {spread(func(_ *cluster, s *constraint) { s.WhenUnsatisfiable = v1.ScheduleAnyway }), "to b"},
		"by its skew":            {spread(func(_ *cluster, s *constraint) { s.MaxSkew = 2 }), "to b"},
		"a node without its key": {spread(func(_ *cluster, s *constraint) { s.TopologyKey = "zone" }), "lacks the label zone"},
		"the node that is left":  {spread(func(c *cluster, _ *constraint) { evacuateFullCluster(c) }), "where another has 0 and maxSkew is 1"},
		"not if its taint counts": {spread(func(c *cluster, s *constraint) {
			evacuateFullCluster(c)
			s.NodeTaintsPolicy = new(v1.NodeInclusionPolicyHonor)
		}), "to b"},
		"with too few domains": {spread(func(c *cluster, s *constraint) {
			evacuateFullCluster(c)
			s.NodeTaintsPolicy, s.MinDomains = new(v1.NodeInclusionPolicyHonor), new(int32(3))
		}), "where another has 0"},
		"not pods of another revision": {spread(func(c *cluster, s *constraint) {
			c.db.Labels["revision"], s.MatchLabelKeys = "2", []string{"revision"}
		}), "to b"},
	})
}

func TestPodThatAnEvictionWouldEndIsWaitedFor(t *testing.T) {
	ofJob := func(edit func(*batchv1.Job)) func(*cluster) {
		return func(c *cluster) {
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "once", UID: "once"}}
			c.db.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
			c.objects = append(c.objects, job)
			edit(job)
		}
	}
	onEviction := func(action batchv1.PodFailurePolicyAction) *batchv1.PodFailurePolicy {
		disruption := []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: v1.DisruptionTarget}}
		return &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{Action: action, OnPodConditions: disruption}}}
	}
	secondReplica := func(edit func(set *appsv1.StatefulSet, first *v1.Pod)) func(*cluster) {
		return func(c *cluster) {
			set := c.idleSet()
			c.claim("data-db-1", "a")
			c.pod("db-1", "a", "data-db-1")
			c.asked = "data-db-1"
			edit(set, c.pod("db-0", "a", "data-db-0"))
		}
	}
	const goesOn, waits = "to b.", "until it has finished"
	none := new(int32(0))
	expectPlans(t, map[string]planCase{
		"a Job without retries":       {ofJob(func(job *batchv1.Job) { job.Spec.BackoffLimit = none }), waits},
		"a Job that has used them up": {ofJob(func(job *batchv1.Job) { job.Status.Failed = 6 }), waits},
		"not a Job with one left":     {ofJob(func(job *batchv1.Job) { job.Status.Failed = 5 }), goesOn},
		"an index without retries":    {ofJob(func(job *batchv1.Job) { job.Spec.BackoffLimitPerIndex = none }), waits},
		"a Job with a deadline":       {ofJob(func(job *batchv1.Job) { job.Spec.ActiveDeadlineSeconds = new(int64(60)) }), waits},
		"a policy that fails the Job": {ofJob(func(job *batchv1.Job) { job.Spec.PodFailurePolicy = onEviction(batchv1.PodFailurePolicyActionFailJob) }), waits},
		"not a policy that forgives it": {ofJob(func(job *batchv1.Job) {
			job.Spec.BackoffLimit, job.Spec.PodFailurePolicy = none, onEviction(batchv1.PodFailurePolicyActionIgnore)
		}), goesOn},
		"a replica after one that is not ready": {secondReplica(func(*appsv1.StatefulSet, *v1.Pod) {}), "until db-0 is ready"},
		"not after one that is": {secondReplica(func(_ *appsv1.StatefulSet, first *v1.Pod) {
			first.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
		}), goesOn},
		"not in a parallel set": {secondReplica(func(set *appsv1.StatefulSet, _ *v1.Pod) { set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }), goesOn},
	})
}

func TestNoVolumeMovesToADriveThatIsBeingEvacuated(t *testing.T) {
	closing := func(node, paths, to string) func(*cluster) {
		return func(c *cluster) { c.nodes[node].Annotations, c.to = map[string]string{names.EvacuatePaths: paths}, to }
	}
	expectPlans(t, map[string]planCase{
		"one of two":            {closing("b", "/d1", names.AnyNode), "to b"},
		"both":                  {closing("b", "/d1/, /d2", names.AnyNode), "to c"},
		"the other of its node": {closing("a", "/d2", "a"), "in /d1 there already"},
	})
}
