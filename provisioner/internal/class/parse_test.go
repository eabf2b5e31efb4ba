package class_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

type parameters = map[string]string

func parse(p parameters) (*class.Class, error) {
	return class.Parse(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Parameters: p})
}

func mustParse(t *testing.T, p parameters) *class.Class {
	t.Helper()
	c, err := parse(p)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestClassAsPeopleTypeIt(t *testing.T) {
	got := mustParse(t, parameters{
		"Paths": "/mnt/a/,\r\n /mnt//b ,\n", " VolumeType ": "HostPath\n", "MODE": "2770", "owner": " 1000", "Group": "2000", //nolint:gocritic // As typed.
		"nodeaffinitykey": "hds-name", "spread": "Required", "requireMount": "True", "overcommit": "1.5", "quota": "Enforce",
		"pathPattern": "",
	})
	want := &class.Class{
		Name: "fast", Paths: []string{"/mnt/a", "/mnt/b"}, HostPath: true, Mode: 0o2770, Owner: 1000, Group: 2000,
		NodeAffinityKeys: []string{"hds-name"}, RequireSpread: true, RequireMount: class.MountAlways, Overcommit: 1.5, Quota: true,
		SetsOvercommit: true, InUse: class.DefaultInUse(),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for _, typed := range []string{"- /mnt/a\n- /mnt/b\n", `["/mnt/a", '/mnt/b']`, "/mnt/a,/mnt/b,/mnt/a/"} {
		if got := mustParse(t, parameters{"paths": typed}).Paths; !slices.Equal(got, want.Paths) {
			t.Errorf("%q gives %q", typed, got)
		}
	}
}

func TestDefaults(t *testing.T) {
	want := &class.Class{Name: "fast", Paths: []string{"/var/lib/anynode"}, Mode: 0o777, NodeAffinityKeys: []string{"kubernetes.io/hostname"}}
	want.InUse = class.InUse{Mode: "pause", MaxPause: 5 * time.Second, Deadline: 10 * time.Minute}
	if diff := cmp.Diff(want, mustParse(t, nil)); diff != "" {
		t.Error(diff)
	}
}

func TestBadValueIsNamedWithItsRule(t *testing.T) {
	var tooMany []string
	for i := range 65 {
		tooMany = append(tooMany, fmt.Sprint("/mnt/", i))
	}
	for _, test := range []struct{ key, value, want string }{
		{"pahts", "/mnt/a", `unknown parameter "pahts" (did you mean "paths"?)`},
		{"paths", "", "there is no base path"},
		{"paths", "data", `"data" must be an absolute path`},
		{"paths", "/mnt/../etc", `without ".."`},
		{"paths", "/mnt/a /mnt/b", "put commas between them"},
		{"paths", "/mnt/a,/mnt/a/b", "lies inside the other"},
		{"paths", strings.Join(tooMany, ","), "at most 64 paths"},
		{"paths", "/" + strings.Repeat("a", 255), "at most 255 bytes"},
		{"nodePaths", "- selector: {a: b}", "must be a YAML list"},
		{"nodePaths", "- paths: [/etc]", `in entry 1, "/etc" is a system path`},
		{"nodePaths", "- nodeSelector: {'a b': c}", "nodeSelector must hold node labels"},
		{"mode", "0999", `mode "0999": must be three or four octal digits`},
		{"mode", "17777", "octal"},
		{"mode", "77", "octal"},
		{"owner", "minio", "numeric id"},
		{"group", "4294967295", "numeric id"},
		{"volumeType", "nfs", `must be "local" or "hostPath"`},
		{"nodeAffinityKey", "a=b", "key of a node label"},
		{"overcommit", "NaN", "ratio"},
		{"overcommit", "0", "ratio"},
		{"pathPattern", "{{ .PVName", "must be a Go template"},
		{"pathPattern", "{{ .PVC.Title }}", "Title"},
		{"pathPattern", "{{ if true }}{{ range 9999999999 }}{{ end }}{{ end }}", "range and template are not allowed"},
		{"pathPattern", strings.Repeat("a", 1025), "at most 1024 bytes"},
	} {
		if _, err := parse(parameters{test.key: test.value}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s %.40q: got %v, want %q", test.key, test.value, err, test.want)
		}
	}
}

func TestSystemPathsAreRefusedAndTheirNeighboursAreNot(t *testing.T) {
	for _, base := range []string{"/", "//", "/etc", "/etc/x", "/proc/", "/var", "/var/lib", "/var/lib/kubelet/pods", "/tmp", "/usr/local", "/mnt/a/.anynode/trash"} {
		if _, err := class.CleanBasePath(base); err == nil || !strings.Contains(err.Error(), "system path") {
			t.Errorf("%s: got %v", base, err)
		}
	}
	for _, base := range []string{"/etcd-data", "/mnt", "/var/mnt/a", "/var/snap/microk8s/common/x", "/tmp/x", "/usr/local/x", "/mnt/my disk"} {
		if _, err := class.CleanBasePath(base); err != nil {
			t.Error(err)
		}
	}
}

func TestAllProblemsAreReportedTogether(t *testing.T) {
	_, err := class.Parse(&storagev1.StorageClass{
		Parameters:   parameters{"mode": "rwx", "qouta": "off", "paths": "/a", "Paths": "/b", "volumeType": "hostPath"},
		MountOptions: []string{"noatime"},
	})
	for _, want := range []string{`mode "rwx"`, `did you mean "quota"`, "are the same parameter", "cannot have mountOptions"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFirstMatchingNodePathsEntryWins(t *testing.T) {
	c := mustParse(t, parameters{"paths": "/data", "nodePaths": `
- nodeSelector: {gpu: true}
  paths: []
- nodeSelector: {disks: 2, tier: ssd}
  paths: /mnt/a, /mnt/b
- nodeSelector: {tier: ssd}
  paths: [/mnt/a/]
`})
	for _, test := range []struct {
		labels map[string]string
		want   []string
	}{
		{map[string]string{"gpu": "true", "tier": "ssd"}, nil},
		{map[string]string{"disks": "2", "tier": "ssd"}, []string{"/mnt/a", "/mnt/b"}},
		{map[string]string{"tier": "ssd"}, []string{"/mnt/a"}},
		{nil, []string{"/data"}},
	} {
		if got := c.PathsOn(&v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: test.labels}}); !slices.Equal(got, test.want) {
			t.Errorf("labels %v give %q, want %q", test.labels, got, test.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("paths", "/mnt/a/, - /mnt/b")
	f.Add("nodePaths", "- nodeSelector: {a: b}\n  paths: [/mnt/a]")
	f.Add("mode", "0770")
	f.Add("overcommit", "1.0")
	f.Fuzz(func(t *testing.T, key, value string) {
		c, err := parse(parameters{key: value})
		if err != nil {
			return
		}
		paths := c.Paths
		for _, entry := range c.NodePaths {
			paths = append(paths, entry.Paths...)
		}
		for _, base := range paths {
			if clean, err := class.CleanBasePath(base); err != nil || clean != base || task.Overlap(base, "/etc") {
				t.Errorf("accepted the base path %q", base)
			}
		}
		if c.Mode > 0o7777 || c.Overcommit < 0 {
			t.Errorf("accepted %+v", c)
		}
	})
}
