package class_test

import (
	"strings"
	"testing"
)

func TestSharedClassRefusesWhatOnlyANodesOwnDiskCanDo(t *testing.T) {
	if !mustParse(t, parameters{"shared": "True", "paths": "/mnt/share", "requireMount": "true"}).Shared {
		t.Error("the class is not shared")
	}
	if _, err := parse(parameters{"shared": "true"}); err == nil || !strings.Contains(err.Error(), "name the share in paths") {
		t.Errorf("without paths: got %v", err)
	}
	for key, value := range (parameters{"nodePaths": "- nodeSelector: {disk: ssd}\n  paths: [/mnt/a]", "nodeAffinityKey": "rack", "requireMount": "false", "quota": "enforce"}) {
		mustParse(t, parameters{key: value})
		if _, err := parse(parameters{"shared": "true", "paths": "/mnt/share", key: value}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("with %s: got %v", key, err)
		}
	}
}
