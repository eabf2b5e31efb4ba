package snapshot

import (
	"context"
	"encoding/json"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Client reaches the three resources. Where the cluster lacks their CRDs, apierrors.IsNotFound holds for every error.
//
// Its changes are merge patches, since an update would drop the fields of newer CRDs.
// Each fails with a conflict if the object is no longer as the caller saw it.
type Client struct {
	snapshotclient.SnapshotV1Interface
}

// Contents lists those of every driver.
func (c Client) Contents(ctx context.Context) ([]*Content, error) {
	list, err := c.VolumeSnapshotContents().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	contents := make([]*Content, len(list.Items))
	for i := range list.Items {
		contents[i] = &list.Items[i]
	}
	return contents, nil
}

// Patch is a change to a content's metadata.
type Patch struct {
	// Annotations are removed where the value is nil.
	Annotations map[string]*string `json:"annotations,omitempty"`
	// Finalizers replaces them all, unless it is nil.
	Finalizers []string `json:"finalizers,omitzero"`
}

// PatchContent changes a content's metadata.
func (c Client) PatchContent(ctx context.Context, seen *Content, patch Patch) error {
	return send(ctx, c.VolumeSnapshotContents(), ContentKind, seen, mergePatch{Metadata: metadataPatch{Patch: patch}})
}

// SetStatus writes the fields that the status has, and clears the error if it has none.
func (c Client) SetStatus(ctx context.Context, seen *Content, status ContentStatus) error {
	patch := mergePatch{Status: &statusPatch{ContentStatus: status, Error: status.Error}}
	return send(ctx, c.VolumeSnapshotContents(), ContentKind, seen, patch, "status")
}

// SetUnready takes a snapshot's readiness back.
func (c Client) SetUnready(ctx context.Context, seen *Snapshot, failure *Failure) error {
	// A snapshot's status has these two fields under the same names as a content's.
	patch := mergePatch{Status: &statusPatch{ContentStatus: ContentStatus{ReadyToUse: new(false)}, Error: failure}}
	return send(ctx, c.VolumeSnapshots(seen.Namespace), Kind, seen, patch, "status")
}

// SetClass gives a snapshot its class.
func (c Client) SetClass(ctx context.Context, seen *Snapshot, class string) error {
	spec := &snapshotv1.VolumeSnapshotSpec{Source: seen.Spec.Source, VolumeSnapshotClassName: &class}
	return send(ctx, c.VolumeSnapshots(seen.Namespace), Kind, seen, mergePatch{Spec: spec})
}

type mergePatch struct {
	Metadata metadataPatch                  `json:"metadata"`
	Spec     *snapshotv1.VolumeSnapshotSpec `json:"spec,omitempty"`
	Status   *statusPatch                   `json:"status,omitempty"`
}

type metadataPatch struct {
	Patch
	ResourceVersion string `json:"resourceVersion"`
}

type statusPatch struct {
	ContentStatus
	// Error is null, and not left out, so that the patch clears it.
	Error *Failure `json:"error"`
}

type patcher[T metav1.Object] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

func send[T metav1.Object](ctx context.Context, resource patcher[T], kind string, seen T, patch mergePatch, subresources ...string) error {
	patch.Metadata.ResourceVersion = seen.GetResourceVersion()
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if _, err := resource.Patch(ctx, seen.GetName(), types.MergePatchType, data, metav1.PatchOptions{}, subresources...); err != nil {
		return fmt.Errorf("update %s %s: %w", kind, seen.GetName(), err)
	}
	return nil
}
