package metrics

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/monitor/usage"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// series maps a metric's name and label values, in the order of the labels' names, to its value.
type series map[string]float64

// expect compares the collector's series whose names have the prefix. Counters at zero are left out.
func expect(t *testing.T, collector prometheus.Collector, prefix string, want series) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := series{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			words := []string{family.GetName()}
			for _, label := range metric.GetLabel() {
				words = append(words, label.GetValue())
			}
			key := strings.Join(words, " ")
			value := metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + metric.GetHistogram().GetSampleSum()
			if strings.HasPrefix(key, prefix) && (value != 0 || metric.GetGauge() != nil) {
				got[strings.TrimSpace(strings.TrimPrefix(key, prefix))] = value
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s*:\n got %v\nwant %v", prefix, got, want)
	}
}

func faults(base string, causes ...task.Cause) error {
	failed := &dispatch.FaultError{}
	for _, cause := range causes {
		failed.Faults = append(failed.Faults, task.Fault{Cause: cause, Base: base})
	}
	return failed
}

func TestAFailureIsNotCountedUnderTheWrongCause(t *testing.T) {
	for want, err := range map[string]error{
		"NoRoom":         faults("/a", task.NoRoom),
		"DiskError":      faults("/a", task.HoldsSibling, task.DiskError),
		"NodeDown":       &helperpod.TaintError{NodeDown: true},
		"ForbiddenTaint": &helperpod.TaintError{},
		"HelperRefused":  &helperpod.StartError{Stage: helperpod.StageAPIServer},
		"HelperRejected": errors.Join(&helperpod.StartError{Stage: helperpod.StageKubelet}, helperpod.ErrUnknown),
		"HelperImage":    &helperpod.StartError{Stage: helperpod.StageImage},
		"HelperStart":    &helperpod.StartError{Stage: helperpod.StageContainer},
		"NoAnswer":       helperpod.ErrUnknown,
		"Other":          errors.New("read the node: connection refused"),
	} {
		o := newOperations()
		o.count(dispatch.Finished{Job: dispatch.Job{Task: task.Task{Create: &task.Create{}}}, Err: fmt.Errorf("%w; a remedy", err)})
		expect(t, o, "anynode_operations_total", series{want + " create failure": 1})
	}
}

func TestANodeCannotInventLabelValues(t *testing.T) {
	o := newOperations()
	for i := range 100 {
		o.count(dispatch.Finished{Job: dispatch.Job{Task: task.Task{Delete: &task.Location{}}}, Err: faults("/a", task.Cause(fmt.Sprint(i)))})
	}
	expect(t, o, "anynode_operations_total", series{"Other delete failure": 100})
}

func TestOperationsAreNotMixedUpAndFailuresAreNotTimed(t *testing.T) {
	o := newOperations()
	for i, tsk := range []task.Task{
		{Create: &task.Create{}}, {Create: &task.Create{Source: &task.Location{}}}, {Resize: &task.Resize{}},
		{Delete: &task.Location{}}, {DeleteForeign: &task.DeleteForeign{}}, {Prune: &task.Location{}}, {Scan: &task.Scan{}},
	} {
		o.count(dispatch.Finished{Job: dispatch.Job{Task: tsk}, Took: time.Duration(i+1) * time.Second})
		o.count(dispatch.Finished{Job: dispatch.Job{Task: tsk}, Took: time.Hour, Err: helperpod.ErrUnknown})
	}
	expect(t, o, "anynode_operation_duration_seconds", series{"create": 1, "clone": 2, "resize": 3, "delete": 4 + 5, "prune": 6, "scan": 7})
}

func TestQueuesAndHelpersAreNotMixedUp(t *testing.T) {
	h := newHelpers(func(work dispatch.Work) dispatch.Load {
		return map[dispatch.Work]dispatch.Load{dispatch.WorkDelete: {Queued: 40, Helpers: 2}}[work]
	})
	h.count(dispatch.Report{Work: dispatch.WorkCreate})
	h.count(dispatch.Report{Work: dispatch.WorkScan, Err: helperpod.ErrUnknown})
	want := series{}
	for _, work := range dispatch.AllWork() {
		want[string(work)] = 0
	}
	want["delete"] = 40
	expect(t, h, "anynode_queued_tasks", want)
	want["delete"] = 2
	expect(t, h, "anynode_helpers_running", want)
	expect(t, h, "anynode_helpers_total", series{"success create": 1, "failure scan": 1})
}

// twoDisks has seen /a and /b on node n1, both healthy. Editing inUse changes the cluster.
func twoDisks() (n *nodes, inUse map[string]map[string]basePath) {
	inUse = map[string]map[string]basePath{"n1": {"/a": {}, "/b": {}}}
	n = newNodes(func(node string) map[string]basePath { return inUse[node] }, func() map[string]int { return map[string]int{"n1": 3} })
	n.noteDisks(dispatch.Report{Node: "n1", Disks: map[string]task.Disk{"/a": {Size: 100, Free: 60, Reserved: 500}, "/b": {Size: 7}}})
	return n, inUse
}

func TestAHelperThatSawOneDiskDoesNotHideOrRenewTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _ := twoDisks()
		time.Sleep(time.Minute)
		n.noteDisks(dispatch.Report{Node: "n1", Disks: map[string]task.Disk{"/b": {Size: 7, Free: 2, Reserved: 1}}})
		n.noteDisks(dispatch.Report{Node: "n1", Err: helperpod.ErrUnknown})
		expect(t, n, "anynode_", series{
			"disk_healthy n1 /a": 1, "disk_size_bytes n1 /a": 100, "disk_free_bytes n1 /a": 60, "disk_reserved_bytes n1 /a": 500,
			"disk_healthy n1 /b": 1, "disk_size_bytes n1 /b": 7, "disk_free_bytes n1 /b": 2, "disk_reserved_bytes n1 /b": 1,
			"disk_age_seconds n1 /a": 60, "disk_age_seconds n1 /b": 0, "orphans n1": 3,
		})
	})
}

func TestAnAbsentDiskShowsItsCauseAndNoFigures(t *testing.T) {
	n, inUse := twoDisks()
	inUse["n1"]["/c"], inUse["n1"]["/d"] = basePath{mountRules: []task.MountRule{{Required: true}}}, basePath{}
	inUse["n1"]["/ram"] = basePath{mountRules: []task.MountRule{{Required: true}}}
	n.noteDisks(dispatch.Report{Node: "n1", Disks: map[string]task.Disk{
		"/a": {Size: 1 << 40, Fault: &task.Fault{Cause: task.Unmounted}},
		"/b": {Fault: &task.Fault{Cause: task.Hung}},
		"/c": {Size: 1 << 40, System: true},
		"/d": {Fault: &task.Fault{Cause: "invented"}},
		// A mount point that the system keeps in RAM, with no disk on it.
		"/ram": {Size: 1 << 30, Type: "tmpfs", Identity: task.Identity{Root: "/disk1"}},
	}})
	expect(t, n, "anynode_disk_healthy", series{"n1 /a": 0, "n1 /b": 0, "n1 /c": 0, "n1 /d": 0, "n1 /ram": 0})
	expect(t, n, "anynode_disk_fault", series{"Unmounted n1 /a": 1, "Hung n1 /b": 1, "Unmounted n1 /c": 1, "Other n1 /d": 1, "Unmounted n1 /ram": 1})
	expect(t, n, "anynode_disk_size_bytes", series{})
}

func TestFiguresThatNothingWillRenewComeToAnEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, inUse := twoDisks()
		inUse["n1"]["/a"] = basePath{maxAge: time.Minute}
		expect(t, n, "anynode_disk_healthy", series{"n1 /a": 1, "n1 /b": 1})
		time.Sleep(time.Minute)
		expect(t, n, "anynode_disk_healthy", series{"n1 /b": 1})
	})
}

func TestAVolumeShowsOnlyTheFiguresThatItHas(t *testing.T) {
	of := func(name, node string, found *task.Usage) usage.Volume {
		v := usage.Volume{
			Claim: &v1.PersistentVolumeClaim{}, PV: &v1.PersistentVolume{},
			Node: node, NodeReady: node == "up", Base: "/a", Usage: found, Age: time.Minute,
		}
		v.Claim.Namespace, v.Claim.Name, v.PV.Name, v.PV.Spec.StorageClassName = "ns", name, "pv-"+name, "fast"
		v.PV.Spec.Capacity = v1.ResourceList{v1.ResourceStorage: resource.MustParse("9")}
		return v
	}
	all := volumes(func() []usage.Volume {
		return []usage.Volume{
			of("a", "up", &task.Usage{Counted: true, Bytes: 7, Inodes: new(int64(2))}), of("b", "up", &task.Usage{Fault: &task.Fault{}}), of("c", "down", nil),
		}
	})
	expect(t, all, "anynode_volume_used_", series{"bytes ns a": 7, "inodes ns a": 2})
	expect(t, all, "anynode_volume_healthy", series{"ns a": 1, "ns b": 0})
	expect(t, all, "anynode_volume_size_bytes", series{"ns a": 9, "ns b": 9, "ns c": 9})
	expect(t, all, "anynode_volume_age_seconds", series{"ns a": 60, "ns b": 60, "ns c": 60})
	expect(t, all, "anynode_volume_info ns down", series{"/a pv-c c fast": 1})
	expect(t, all, "anynode_node_ready", series{"up": 1, "down": 0})
}

func TestADiskThatNoHelperCanMountDoesNotStayHealthy(t *testing.T) {
	n, _ := twoDisks()
	n.noteFaults(dispatch.Finished{Job: dispatch.Job{Node: "n1"}, Err: faults("/a", task.DiskError)})
	n.noteFaults(dispatch.Finished{Job: dispatch.Job{Node: "n1"}, Err: faults("/b", task.Occupied)})
	expect(t, n, "anynode_disk_healthy", series{"n1 /a": 0, "n1 /b": 1})

	n.noteDisks(dispatch.Report{Node: "n1", Disks: map[string]task.Disk{"/a": {Size: 100}}})
	expect(t, n, "anynode_disk_healthy", series{"n1 /a": 1, "n1 /b": 1})
}

func TestSeriesDoNotOutliveTheirPathOrNode(t *testing.T) {
	n, inUse := twoDisks()
	delete(inUse["n1"], "/a")
	expect(t, n, "anynode_disk_healthy", series{"n1 /b": 1})

	// A new node of the same name does not inherit the figures.
	n.forget("n1")
	expect(t, n, "anynode_disk_", series{})
}
