package dialect_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dialect"
)

const (
	microk8s = "microk8s.io/hostpath"
	rancher  = "rancher.io/local-path"
	openEBS  = "openebs.io/local"

	casConfig = "cas.openebs.io/config"
	twoNodes  = `"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/old"]},
		{"node": "a", "paths": ["/ssd/", "/hdd"]}, {"node": "b", "paths": []}]`
)

type texts = map[string]string

// setup is a class, the provisioner's settings, and the annotations of a claim.
type setup struct {
	provisioner             string
	settings                dialect.Settings
	parameters, annotations texts
	claim                   texts
}

func config(members string) dialect.Settings {
	return dialect.Settings{Source: "ConfigMap x/local-path-config", ConfigJSON: "{" + members + "}"}
}

func scripts(setup, teardown string) dialect.Settings {
	s := config(twoNodes)
	s.Setup, s.Teardown = &setup, &teardown
	return s
}

func dialectOf(t *testing.T, provisioner string) dialect.Dialect {
	t.Helper()
	d, err := dialect.For(provisioner)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func (s setup) storageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "old", Annotations: s.annotations}, Provisioner: s.provisioner, Parameters: s.parameters,
	}
}

func (s setup) read(t *testing.T) (*class.Class, *v1.PersistentVolumeClaim, error) {
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "data", Annotations: s.claim}}
	c, err := dialect.Class(dialectOf(t, s.provisioner), s.settings, s.storageClass(), claim)
	return c, claim, err
}

func node(name string, labels texts) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}

func TestClassesKeepTheirSettings(t *testing.T) {
	for name, test := range map[string]struct {
		setup
		want []string
	}{
		"microk8s, stock": {setup{provisioner: microk8s},
			[]string{"z=[/var/snap/microk8s/common/default-storage]", "dir=ns-data-pv ", "hostPath=true", "0:0 777", "keys=[kubernetes.io/hostname]"}},
		"microk8s, later name": {setup{provisioner: "k8s.canonical.com/hostpath"}, []string{"z=[/var/snap/k8s/common/default-storage]"}},
		"microk8s, PV_DIR":     {setup{provisioner: microk8s, settings: dialect.Settings{BasePath: "/env"}}, []string{"z=[/env]"}},
		"microk8s, pvDir": {setup{provisioner: microk8s, settings: dialect.Settings{BasePath: "/env"}, parameters: texts{"pvDir": "/mnt/x/"}},
			[]string{"z=[/mnt/x]"}},

		"Rancher, by node": {setup{provisioner: rancher, settings: config(twoNodes + `, "cmdTimeoutSeconds": 9`)},
			[]string{"a=[/hdd /ssd] b=[] z=[/old]", "dir=pv_ns_data ", "hostPath=true", "0:0 777"}},
		"Rancher, nodePath": {setup{provisioner: rancher, settings: config(twoNodes), parameters: texts{"nodePath": "/ssd"}},
			[]string{"a=[/ssd] b=[] z=[]"}},
		"Rancher, nodePath without a ConfigMap": {setup{provisioner: rancher, parameters: texts{"nodePath": "/ssd"}}, []string{"z=[/ssd]"}},
		"Rancher, by class": {setup{provisioner: "cluster.local/x-local-path-provisioner", settings: config(twoNodes +
			`, "storageClassConfigs": {"old": {"nodePathMap": [{"node": "b", "paths": ["/b"]}]}, "nfs": {"sharedFileSystemPath": "/nfs"}}`)},
			[]string{"a=[] b=[/b] z=[]"}},
		"Rancher, a share": {setup{provisioner: rancher, settings: config(`"sharedFileSystemPath": "/nfs/"`), parameters: texts{
			"nodePath": "/ssd", "nodeAffinityKey": "disk/id"}}, []string{"a=[/nfs] b=[/nfs] z=[/nfs]"}},
		"Rancher, pattern and key": {setup{provisioner: rancher, settings: config(twoNodes), parameters: texts{
			"pathPattern": "{{ .PVC.Namespace }}/{{ .PVC.Name }}/", "allowUnsafePathPattern": "true", "nodeAffinityKey": "disk/id"}},
			[]string{"dir=ns/data ", "keys=[disk/id]"}},
		"Rancher, local by class": {setup{provisioner: rancher, settings: config(twoNodes), annotations: texts{"defaultVolumeType": "local"}},
			[]string{"hostPath=false"}},
		"Rancher, hostPath by claim": {setup{provisioner: rancher, settings: config(twoNodes),
			annotations: texts{"defaultVolumeType": "local"}, claim: texts{"volumeType": "hostpath"}}, []string{"hostPath=true"}},
		"Rancher, owner from the claim": {setup{provisioner: rancher,
			settings:    scripts("mkdir -p -m $VOL_PERM $VOL_DIR\nchown $VOL_USER:$VOL_GROUP $VOL_DIR", "rm -fr $VOL_DIR"),
			parameters:  texts{"userPattern": "{{ .PVC.Annotations.uid }}", "permPattern": "2770"},
			annotations: texts{"userPattern": "5", "groupPattern": "7"}, claim: texts{"uid": " 1000 "}}, []string{"1000:7 2770"}},
		"Rancher, mode from the script": {setup{provisioner: rancher, settings: scripts(
			"# ours\r\nset -e -u\n\n  mkdir  -p -m 750 \"${VOL_DIR}\"\r\nchmod 0701 $VOL_DIR/..", "set -x\npath=\"$1\"\nrm -fr \"$path\"")},
			[]string{"0:0 750"}},
		"Rancher, owner from the script": {setup{provisioner: rancher, parameters: texts{"groupPattern": "7"},
			settings: scripts("mkdir -p $VOL_DIR\nchmod 0770 $VOL_DIR\nchown 26:26 $VOL_DIR", "rm -rf -- $VOL_DIR")}, []string{"26:7 770"}},

		"OpenEBS, stock":       {setup{provisioner: openEBS}, []string{"z=[/var/openebs/local]", "dir=pv ", "hostPath=false", "quota=false"}},
		"OpenEBS, environment": {setup{provisioner: openEBS, settings: dialect.Settings{BasePath: "/env"}}, []string{"z=[/env]"}},
		"OpenEBS, every entry": {setup{provisioner: openEBS, annotations: texts{casConfig: `[{name: StorageType, value: hostpath},
			{name: BasePath, value: /mnt/e/}, {name: NodeAffinityLabels, list: [rack, slot]}, {name: FilePermissions, data: {mode: 0770}},
			{name: XFSQuota, enabled: true, data: {softLimitGrace: 0%, hardLimitGrace: 0%}}, {name: EXT4Quota, enabled: "false"}]`}},
			[]string{"z=[/mnt/e]", "keys=[rack slot]", "0:0 770", "quota=true"}},
		"OpenEBS, mode from the claim": {setup{provisioner: openEBS, claim: texts{casConfig: "[{name: FilePermissions, data: {mode: '0700'}}]"}},
			[]string{"0:0 700"}},
		"OpenEBS, the class's mode before the claim's": {setup{provisioner: openEBS,
			annotations: texts{casConfig: "[{name: FilePermissions, data: {mode: '0750'}}]"},
			claim:       texts{casConfig: "[{name: FilePermissions, data: {mode: '0777'}}]"}}, []string{"0:0 750"}},
	} {
		t.Run(name, func(t *testing.T) {
			c, claim, err := test.read(t)
			if err != nil {
				t.Fatal(err)
			}
			dir, err := c.Dir("pv", claim)
			got := fmt.Sprintf("a=%v b=%v z=%v dir=%s hostPath=%t %d:%d %o keys=%v quota=%t", c.PathsOn(node("a", nil)), c.PathsOn(node("b", nil)),
				c.PathsOn(node("z", nil)), dir, c.HostPath, c.Owner, c.Group, c.Mode, c.NodeAffinityKeys, c.Quota)
			for _, want := range test.want {
				if err != nil || !strings.Contains(got, want) {
					t.Errorf("got %s (%v), want %s", got, err, want)
				}
			}
		})
	}
}

func TestSettingsThatCannotBeHonouredAreRefusedByName(t *testing.T) {
	const mkdir, rm = "mkdir -p -m 777 $VOL_DIR", "rm -fr $VOL_DIR"
	ofRancher := func(settings dialect.Settings, parameters texts) setup {
		return setup{provisioner: rancher, settings: settings, parameters: parameters}
	}
	ofOpenEBS := func(entry string) setup {
		return setup{provisioner: openEBS, annotations: texts{casConfig: "[" + entry + "]"}}
	}
	for want, s := range map[string]setup{
		`pvDir "/etc" is a system path`:                                             {provisioner: microk8s, parameters: texts{"pvDir": "/etc"}},
		`PV_RECLAIM_POLICY "Recycle"`:                                               {provisioner: microk8s, settings: dialect.Settings{ReclaimPolicy: "Recycle"}},
		"the settings could not be found":                                           {provisioner: microk8s, settings: dialect.Settings{Problem: "the settings could not be found"}},
		"base paths are not known":                                                  ofRancher(dialect.Settings{}, nil),
		`setup script, which anynode does not run (it has the line "xfs_quota -x"`:  ofRancher(scripts(mkdir+"\nxfs_quota -x", rm), nil),
		`the line "mount x`:                                                         ofRancher(scripts(mkdir+"; mount x $VOL_DIR", rm), nil),
		"it does not make the directory":                                            ofRancher(scripts("", rm), nil),
		`teardown script, which anynode does not run (it has the line "mv $VOL_DIR`: ofRancher(scripts(mkdir, "mv $VOL_DIR /archive"), nil),
		"keepDeleted=7d). Putting the stock teardown back deletes":                  ofRancher(scripts(mkdir, "tar cf /archive $VOL_DIR\n"+rm), nil),
		"it keeps the directory":                                                    ofRancher(scripts(mkdir, "# "+rm), nil),
		"setupCommand":                                                              ofRancher(config(twoNodes+`, "setupCommand": "/x"`), nil),
		"teardownCommand":                                                           ofRancher(config(twoNodes+`, "teardownCommand": "/x"`), nil),
		"both sharedFileSystemPath and nodePathMap":                                 ofRancher(config(twoNodes+`, "sharedFileSystemPath": "/nfs"`), nil),
		"storageClassConfigs":                                                       ofRancher(config(twoNodes+`, "storageClassConfigs": {"other": {}}`), nil),
		`nodePath "/nvme" is no node's`:                                             ofRancher(config(twoNodes), texts{"nodePath": "/nvme"}),
		"gives no node a usable path":                                               ofRancher(config(""), nil),
		`nodePathMap, "data" must be`:                                               ofRancher(config(`"nodePathMap": [{"node": "a", "paths": ["data", "/x"]}]`), nil),
		`pathPattern "{{ .Claim }}"`:                                                ofRancher(config(twoNodes), texts{"pathPattern": "{{ .Claim }}"}),
		`it gives "postgres", which must`:                                           ofRancher(config(twoNodes), texts{"userPattern": "postgres"}),
		`claim's annotation volumeType "x"`:                                         {provisioner: rancher, settings: config(twoNodes), claim: texts{"volumeType": "x"}},
		`StorageType "device"`:                                                      ofOpenEBS("{name: StorageType, value: device}"),
		`XFSQuota hardLimitGrace "10%"`:                                             ofOpenEBS("{name: XFSQuota, enabled: 'true', data: {hardLimitGrace: 10%}}"),
		`BasePath "" must be`:                                                       ofOpenEBS("{name: BasePath}"),
		"must be a YAML list":                                                       ofOpenEBS("{name: "),
		`a claim cannot set "BasePath"`:                                             {provisioner: openEBS, claim: texts{casConfig: "[{name: BasePath, value: /mine}]"}},
	} {
		if _, _, err := s.read(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}

func TestLongClaimNameKeepsThePVsNameInItsMicroK8sDirectory(t *testing.T) {
	c, claim, _ := setup{provisioner: microk8s}.read(t)
	claim.Name = strings.Repeat("n", 253)
	pv := "pvc-" + strings.Repeat("0", 36)
	if dir, err := c.Dir(pv, claim); err != nil || !strings.HasSuffix(dir, "-"+pv) {
		t.Errorf("got %q, %v", dir, err)
	}
}

func TestOtherProvisionersAreNotReplaced(t *testing.T) {
	for _, name := range []string{"local-path", "microk8s-hostpath", "local.anynode.io", "cluster.local/nfs-provisioner"} {
		if _, err := dialect.For(name); err == nil || !strings.Contains(err.Error(), rancher) {
			t.Errorf("%s: got %v, want an error that lists the names", name, err)
		}
	}
}
