// Package selftest holds the two steps of `helm test`. They are part of the provisioner's program because
// the chart has one image, and that image has no shell.
package selftest

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const (
	// deleteTimeout ends before Helm's five minutes do, so that the step can say what it waited for.
	deleteTimeout = 3 * time.Minute
	pollInterval  = 250 * time.Millisecond
)

// Run carries out one step and reports it on out.
//
//	write DIRECTORY             writes a file into a new volume
//	delete NAMESPACE POD CLAIM  deletes the pod that owns the claim, and waits for the claim's PV to go
func Run(ctx context.Context, args []string, out io.Writer) error {
	switch {
	case len(args) == 2 && args[0] == "write":
		return write(args[1], out)
	case len(args) == 4 && args[0] == "delete":
		config, err := rest.InClusterConfig()
		if err != nil {
			return err
		}
		client, err := corev1client.NewForConfig(config)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
		defer cancel()
		return deleteVolume(ctx, client, args[1], args[2], args[3], out)
	default:
		return fmt.Errorf("selftest takes `write DIRECTORY` or `delete NAMESPACE POD CLAIM`, not %q; run it with `helm test`", args)
	}
}

func write(directory string, out io.Writer) error {
	entries, err := os.ReadDir(directory)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		return fmt.Errorf("a new volume must be empty, but %s holds %s", directory, entries[0].Name())
	}
	file := filepath.Join(directory, "selftest")
	if err := os.WriteFile(file, []byte("written by helm test\n"), 0o600); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "wrote", file)
	return err
}

// deleteVolume takes the PV's end as proof: its finalizer stays until a helper has removed the directory.
func deleteVolume(ctx context.Context, client corev1client.CoreV1Interface, namespace, pod, claimName string, out io.Writer) error {
	claim, err := client.PersistentVolumeClaims(namespace).Get(ctx, claimName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	name := claim.Spec.VolumeName
	if name == "" {
		return fmt.Errorf("claim %s/%s has no volume; its events say why", namespace, claimName)
	}
	if err := client.Pods(namespace).Delete(ctx, pod, metav1.DeleteOptions{}); err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		_, err := client.PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	})
	if err != nil {
		return fmt.Errorf("volume %s was not seen to go: %w; see `kubectl describe pv %s`", name, err, name)
	}
	_, err = fmt.Fprintln(out, "deleted volume", name)
	return err
}
