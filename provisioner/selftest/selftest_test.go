package selftest

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestWriteFailsOnAVolumeThatWasUsedBefore(t *testing.T) {
	directory := t.TempDir()
	if err := Run(t.Context(), []string{"write", directory}, io.Discard); err != nil {
		t.Fatal(err)
	}
	if content, err := os.ReadFile(filepath.Join(directory, "selftest")); len(content) == 0 {
		t.Fatalf("nothing was written: %v", err)
	}
	err := Run(t.Context(), []string{"write", directory}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "must be empty") {
		t.Fatalf("second write: %v", err)
	}
}

func TestAnUnknownStepDoesNotPass(t *testing.T) {
	for _, args := range [][]string{nil, {"write"}, {"read", "/data"}, {"delete", "namespace"}} {
		if err := Run(t.Context(), args, io.Discard); err == nil || !strings.Contains(err.Error(), "helm test") {
			t.Errorf("%q: %v", args, err)
		}
	}
}

func TestDeleteDoesNotPassWhileTheVolumeRemainsOrNeverWas(t *testing.T) {
	for volume, want := range map[string]string{"pv": "kubectl describe pv pv", "": "has no volume"} {
		named := metav1.ObjectMeta{Namespace: "test", Name: "writer"}
		client := fake.NewClientset(
			&corev1.Pod{ObjectMeta: named},
			&corev1.PersistentVolumeClaim{ObjectMeta: named, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: volume}},
			&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}},
		)
		ctx, cancel := context.WithTimeout(t.Context(), 2*pollInterval)
		err := deleteVolume(ctx, client.CoreV1(), "test", "writer", "writer", io.Discard)
		cancel()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("volume %q: got %v, want an error with %q", volume, err, want)
		}
	}
}
