package dialect_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/provisioner/internal/dialect"
)

// Each case has the shape of a configuration that somebody has published. The guide to migrating gives their count.
func TestPublishedSetUpsGetTheirVerdict(t *testing.T) {
	const (
		mkdir, rm = "set -eu\nmkdir -m 0777 -p \"$VOL_DIR\"\n", "set -eu\nrm -rf \"$VOL_DIR\"\n"
		options   = "while getopts \"m:s:p:\" o\ndo\ncase $o in\np)\ndir=$OPTARG\n;;\ns)\nsize=$OPTARG\n;;\nm)\nmode=$OPTARG\n;;\nesac\ndone\n"
		byClaim   = "{{ .PVC.Namespace }}/{{ .PVC.Name }}"
	)
	everywhere := func(path string) string {
		return fmt.Sprintf(`"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [%q]}]`, path)
	}
	configMap := func(members, setup, teardown string) dialect.Settings {
		s := config(members)
		s.Setup, s.Teardown = &setup, &teardown
		return s
	}
	byClass := `"storageClassConfigs": {"old": {` + everywhere("/mnt/one") + `}, "other": {` + everywhere("/mnt/two") + `}}`
	ofRancher := func(settings dialect.Settings, parameters texts) setup {
		return setup{provisioner: rancher, settings: settings, parameters: parameters}
	}
	ofOpenEBS := func(entries string) setup { return setup{provisioner: openEBS, annotations: texts{casConfig: entries}} }
	quota := func(soft, hard string) setup {
		return ofOpenEBS(fmt.Sprintf(`[{name: BasePath, value: /mnt/xfs}, {name: XFSQuota, enabled: "true", data: {softLimitGrace: %q, hardLimitGrace: %q}}]`, soft, hard))
	}

	for name, test := range map[string]struct {
		setup
		refusal string
	}{
		"Rancher, the directory as an argument": {ofRancher(scripts("d=$1\nmkdir -m 0777 -p ${d}", "d=$1\nrm -rf ${d}"), nil), ""},
		"Rancher, mkdir and then chmod":         {ofRancher(scripts("set -eu\nmkdir -p \"$VOL_DIR\"\nchmod 0777 \"$VOL_DIR\"", rm), nil), ""},
		"Rancher, a chown that may fail":        {ofRancher(scripts(mkdir+"chown 1000:1000 \"$VOL_DIR\" || true\nchmod 0777 \"$VOL_DIR\" || true", rm), nil), ""},
		"Rancher, on Talos":                     {ofRancher(configMap(everywhere("/var/mnt/volumes"), mkdir, rm), nil), ""},
		"Rancher, older k3s": {ofRancher(configMap(everywhere("/var/lib/rancher/k3s/storage"),
			options+"mkdir -m 0777 -p ${dir}\nchmod 700 ${dir}/..", options+"rm -rf ${dir}"), nil), ""},
		"Rancher, k3s with a disk on one node": {ofRancher(scripts(mkdir+`chmod 700 "${VOL_DIR}/.."`, rm), nil), ""},
		"Rancher, k3s with local volumes": {setup{provisioner: rancher, annotations: texts{"defaultVolumeType": "local"},
			settings: configMap(everywhere("/var/volumes"), mkdir+`chmod 700 "${VOL_DIR}/.."`, rm)}, ""},
		"Rancher, a disk for each class":       {ofRancher(configMap(`"nodePathMap": [], `+byClass, mkdir, rm), nil), ""},
		"Rancher, a pattern that ends in /":    {ofRancher(configMap(byClass, mkdir, rm), texts{"pathPattern": byClaim + "/"}), ""},
		"Rancher, nodePath and a pattern":      {ofRancher(scripts(mkdir, rm), texts{"nodePath": "/old", "pathPattern": byClaim}), ""},
		"Rancher, a shared filesystem":         {ofRancher(configMap(`"sharedFileSystemPath": "/nfs", "nodePathMap": []`, mkdir, rm), nil), ""},
		"Rancher, a teardown that only prints": {ofRancher(scripts(mkdir, "set -eu\necho \"keeping ${VOL_DIR}\"\ntrue"), texts{"archiveOnDelete": "false"}), "keepDeleted"},

		"OpenEBS, no annotation":         {setup{provisioner: openEBS}, ""},
		"OpenEBS, comments and a path/":  {ofOpenEBS("# a directory\n- name: StorageType\n  value: \"hostpath\"\n#- name: Other\n- name: BasePath\n  value: \"/var/openebs/local/\"\n"), ""},
		"OpenEBS, a quota":               {quota("0%", "0%"), ""},
		"OpenEBS, a quota with grace":    {quota("80%", "85%"), "softLimitGrace"},
		"OpenEBS, a device":              {ofOpenEBS("[{name: StorageType, value: device}, {name: FSType, value: ext4}]"), `StorageType "device"`},
		"microk8s, no parameters":        {setup{provisioner: microk8s}, ""},
		"microk8s, pvDir":                {setup{provisioner: microk8s, parameters: texts{"pvDir": "/var/snap/microk8s/common/more"}}, ""},
		"microk8s, a cloud's parameters": {setup{provisioner: microk8s, parameters: texts{"type": "pd-standard"}}, ""},
	} {
		c, claim, err := test.read(t)
		if err == nil {
			_, err = c.Dir("pv", claim)
		}
		if (err != nil) != (test.refusal != "") || !strings.Contains(fmt.Sprint(err), test.refusal) {
			t.Errorf("%s: got %v, want a refusal of %q", name, err, test.refusal)
		}
	}
}
