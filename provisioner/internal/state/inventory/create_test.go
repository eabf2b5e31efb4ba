package inventory_test

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/state/mounts"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

var oldDisk = task.Identity{ID: "old", Root: "/"}

func createJob(c *class.Class, dir string, claim metav1.ObjectMeta) (dispatch.Job, error) {
	static := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "static"}}
	static.Spec.HostPath = &v1.HostPathVolumeSource{Path: "/mnt/a/team/db/"}
	native := volume.New(volume.Volume{Location: task.Location{Volume: "native", Base: "/mnt/old", Dir: "x", Disk: oldDisk}}, volume.Spec{})
	others := []*class.Class{c, {Paths: []string{"/mnt/old", "/mnt/other", "/mnt/old/x/inside"}}, {Paths: []string{"/mnt/never-used"}}}
	return inventory.New(&v1.Node{}, []*v1.PersistentVolume{static, native}, others).
		CreateJob(inventory.Order{Volume: "new", Claim: &v1.PersistentVolumeClaim{ObjectMeta: claim}, Class: c, Dir: dir})
}

func mounted(job dispatch.Job) []string {
	var paths []string
	for _, base := range job.AllBases() {
		paths = append(paths, base.Path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func TestNoVolumeOverlapsAnother(t *testing.T) {
	c := &class.Class{Paths: []string{"/mnt/b", "/mnt/a"}}
	for _, dir := range []string{"team", "team/db", "team/db/inner"} {
		if _, err := createJob(c, dir, metav1.ObjectMeta{}); err == nil || !strings.Contains(err.Error(), "PV static") {
			t.Errorf("%s: got %v", dir, err)
		}
	}
	if _, err := createJob(c, "team/db2", metav1.ObjectMeta{}); err != nil {
		t.Error(err)
	}
}

func TestBasePathInsideAVolumeIsNeitherOfferedNorMounted(t *testing.T) {
	job, err := createJob(&class.Class{Paths: []string{"/mnt/a/team/db/vols", "/mnt/b"}, Overcommit: 1}, "d", metav1.ObjectMeta{})
	if err != nil {
		t.Fatal(err)
	}
	if offered := job.Task.Create.Bases; !slices.Equal(offered, []string{"/mnt/b"}) {
		t.Errorf("offered %v", offered)
	}
	if got := mounted(job); !slices.Equal(got, []string{"/mnt/b", "/mnt/old", "/mnt/other"}) {
		t.Errorf("mounted %v", got)
	}
	if _, err := createJob(&class.Class{Paths: []string{"/mnt/old/x"}}, "d", metav1.ObjectMeta{}); err == nil || !strings.Contains(err.Error(), "lies inside") {
		t.Errorf("with no other path, got %v", err)
	}
}

func TestPlainCreateMountsOnlyItsPathAndKnowsItsDisk(t *testing.T) {
	job, err := createJob(&class.Class{Paths: []string{"/mnt/old"}}, "d", metav1.ObjectMeta{})
	if err != nil || len(job.AllBases()) != 1 || !slices.Equal(job.Bases[0].Known, []task.Identity{oldDisk}) {
		t.Errorf("got %+v, %v", job.Bases, err)
	}
}

func TestSiblingsShareANamespaceAndLabelsOrAnOwner(t *testing.T) {
	groupOf := func(claim metav1.ObjectMeta) string {
		job, err := createJob(class.Default("c"), "d", claim)
		if err != nil {
			t.Fatal(err)
		}
		return job.Task.Create.Siblings
	}
	minio, owner := map[string]string{"app": "minio"}, []metav1.OwnerReference{{UID: "pod"}}
	groups := []string{
		groupOf(metav1.ObjectMeta{Namespace: "a", Labels: minio}),
		groupOf(metav1.ObjectMeta{Namespace: "b", Labels: minio}),
		groupOf(metav1.ObjectMeta{Namespace: "a", Labels: map[string]string{"app": "db"}}),
		groupOf(metav1.ObjectMeta{Namespace: "a", OwnerReferences: owner}),
		groupOf(metav1.ObjectMeta{Namespace: "a"}),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(groups)))) != len(groups) || groups[4] != "" {
		t.Errorf("want four different groups and none, got %q", groups)
	}
	// Records on disks hold this value, so it must never change.
	if got := groupOf(metav1.ObjectMeta{Namespace: "a", Name: "other", Labels: minio, OwnerReferences: owner}); got != groups[0] || got != "c35c668bdf643946212a900f" {
		t.Errorf("got %q and %q", got, groups[0])
	}
}

func TestOnlyADefaultPathWithoutConditionsIsMadeUnjudged(t *testing.T) {
	stock := []string{class.DefaultPath}
	for name, c := range map[string]*class.Class{
		"default":      class.Default("c"),
		"chosen path":  {Paths: []string{"/mnt/b"}},
		"pool":         {Paths: []string{class.DefaultPath, "/mnt/b"}},
		"requireMount": {Paths: stock, RequireMount: class.MountAlways},
		"quota":        {Paths: stock, Quota: true},
		"overcommit":   {Paths: stock, Overcommit: 1},
	} {
		if job, err := createJob(c, "d", metav1.ObjectMeta{}); err != nil || job.MakesPath != (name == "default") {
			t.Errorf("%s: got %t, %v", name, job.MakesPath, err)
		}
	}

	var history mounts.History
	history.Note("", map[string]task.Disk{class.DefaultPath: {Device: "8:16"}})
	order := inventory.Order{Claim: &v1.PersistentVolumeClaim{}, Class: class.Default("c"), Dir: "d"}
	if job, err := inventory.New(&v1.Node{}, nil, nil).WithHistory(&history).CreateJob(order); err != nil || job.MakesPath {
		t.Errorf("where a disk has been: got %t, %v", job.MakesPath, err)
	}
}
