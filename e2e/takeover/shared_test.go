//go:build e2e

package takeover_test

import (
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestTakeoverOfRanchersSharedFilesystem(t *testing.T) {
	takeOverShare(t, func(class, setting string) string { return `{"storageClassConfigs":{"` + class + `":` + setting + `}}` })
}

func TestTakeoverOfRanchersShareForAllClasses(t *testing.T) {
	harness.Slow(t)
	takeOverShare(t, func(_, setting string) string { return setting })
}

func takeOverShare(t *testing.T, config func(class, setting string) string) {
	o, maker, reader := newOldInstall(t, "rancher.io/local-path"), harness.NoSchedule, harness.NoExecute
	share := o.Share("share", maker, reader)
	class := o.class(nil, nil)
	o.kubectl("create", "configmap", "local-path-config",
		"--from-literal=config.json="+config(class, `{"sharedFileSystemPath":"`+share.Path+`"}`))
	old := o.volume("old", class, maker, oldShape{path: share.Path + "/PV_ns_old"})
	o.takeOver()
	o.AwaitSeenBound(old)

	t.Log("The old volume names no node, and the first two that are tried lack the share.")
	o.deleteAll(old)
	made := o.Provision("new", class, maker)
	o.WriteFile(maker, made.Path+"/file", "hello")
	if data := o.RunPod("reader", "cat /data/file", harness.Mount("new", "/data"), o.ScheduleTo(reader)); data != "hello" {
		t.Errorf("on another node, the volume holds %q", data)
	}
	if o.Exists(harness.Untainted, share.Path) {
		t.Error("the path was made on a node without the share")
	}
	o.Delete(made)
}
