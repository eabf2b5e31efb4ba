package class

import (
	"strings"
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func TestKeyThatMayBeAMisspeltKeepDeletedIsAnError(t *testing.T) {
	for key, isMistake := range map[string]bool{
		"parameters.anynode.io/keepDelete": true, "parameters.anynode.io/retention": true, "parameter.anynode.io/keepDeleted": true,
		"parameters.anynod.io/keepDeleted": true, "anynode.io/keep-deleted": true, "local.anynode.io/paths": true,
		"parameters.anynode.io.keepDeleted": true, "keepDeleted": true,
		"Parameters.Anynode.io/KeepDeleted": false, names.TakeoverVerdict: false, "owner": false, "example.com/mode": false,
		"storageclass.kubernetes.io/is-default-class": false, "meta.helm.sh/release-name": false,
	} {
		storageClass := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: "7d"}}}
		if _, _, err := KeepDeleted(storageClass); (err != nil) != isMistake {
			t.Errorf("the annotation %s gives %v", key, err)
		}
	}
	typo := map[string]string{"keepDelete": "7d"}
	for name, storageClass := range map[string]*storagev1.StorageClass{
		"parameter": {Provisioner: names.Provisioner, Parameters: typo},
		"label":     {ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"parameters.anynode.io/keepDeleted": "7d"}}},
	} {
		if _, _, err := KeepDeleted(storageClass); err == nil {
			t.Errorf("the %s is overlooked", name)
		}
	}
	if err := CheckKeys(&storagev1.StorageClass{Provisioner: "microk8s.io/hostpath", Parameters: map[string]string{"pvDir": "/a"}}); err != nil {
		t.Errorf("another provisioner's parameter gives %v", err)
	}
}

func TestKeepDeletedIsReadWhateverElseIsWrongWithTheClass(t *testing.T) {
	storageClass := &storagev1.StorageClass{Parameters: map[string]string{"paths": "relative", "keepdeleted": " 1d "}}
	if period, set, err := KeepDeleted(storageClass); period != 24*time.Hour || !set || err != nil {
		t.Errorf("got %s, %t, %v", period, set, err)
	}
	metav1.SetMetaDataAnnotation(&storageClass.ObjectMeta, "parameters.anynode.io/keepDeleted", "a week")
	if _, _, err := KeepDeleted(storageClass); err == nil || !strings.Contains(err.Error(), `"a week"`) {
		t.Errorf("the annotation's value gives %v", err)
	}
}
